package storetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

type (
	job     = weir.Job[string]
	handler = func(context.Context, *job) error
)

var errCut = errors.New("the link to the store is cut")

// faultyLink stands between a worker and the store. It has faults that a case can switch on.
type faultyLink struct {
	store.Store

	// cut makes exchanges, requests for permits, sweeps, swaps and deliveries fail without reaching the store.
	cut atomic.Bool
	// forget is how many of the next exchanges succeed without reaching the store, as if a server had lost its writes.
	forget atomic.Int64
	// lag delays the next reply by this many nanoseconds.
	lag atomic.Int64
	// loseEvery, unless it is 0, loses the reply to one in this many exchanges,
	// requests for permits, swaps and deliveries.
	loseEvery int64
	// dropsNotices makes Watch report nothing, so that the worker has to poll.
	dropsNotices bool

	exchanges, permits, swaps, deliveries atomic.Int64 // the calls so far
}

func (l *faultyLink) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	l.exchanges.Add(1)
	if l.cut.Load() {
		return nil, errCut
	}
	if l.forget.Add(-1) >= 0 {
		return &store.Reply{Queues: make([]store.Status, len(req.Wants))}, nil
	}
	reply, err := l.Store.Exchange(ctx, req)
	time.Sleep(time.Duration(l.lag.Swap(0)))
	if l.loseEvery > 0 && req.Number%l.loseEvery == 0 {
		return nil, errCut
	}
	return reply, err
}

func (l *faultyLink) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	if l.cut.Load() {
		return nil, errCut
	}
	reply, err := l.Store.Permits(ctx, req)
	if calls := l.permits.Add(1); l.loseEvery > 0 && calls%l.loseEvery == 0 {
		return nil, errCut
	}
	return reply, err
}

func (l *faultyLink) Sweep(ctx context.Context, req store.SweepRequest) (store.Swept, error) {
	if l.cut.Load() {
		return store.Swept{}, errCut
	}
	return l.Store.Sweep(ctx, req)
}

func (l *faultyLink) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	if l.cut.Load() {
		return nil, errCut
	}
	receipts, err := l.Store.Swap(ctx, swaps, jobs)
	if l.loseEvery > 0 && l.swaps.Add(1)%l.loseEvery == 0 {
		return nil, errCut
	}
	return receipts, err
}

func (l *faultyLink) Deliver(ctx context.Context, deliveries []store.Delivery) ([]store.Delivered, error) {
	if l.cut.Load() {
		return nil, errCut
	}
	answers, err := l.Store.Deliver(ctx, deliveries)
	if l.loseEvery > 0 && l.deliveries.Add(1)%l.loseEvery == 0 {
		return nil, errCut
	}
	return answers, err
}

func (l *faultyLink) Watch(topic store.Topic, queues []string, notify func(string)) func() {
	if l.dropsNotices {
		return func() {}
	}
	return l.Store.Watch(topic, queues, notify)
}

// The link passes on what a store has beyond the contract.

func (l *faultyLink) PartitionOf(queue string) int { return store.PartitionOf(l.Store, queue) }

func (l *faultyLink) LastIDs(ctx context.Context) ([]int64, error) {
	return store.LastIDs(ctx, l.Store)
}

func (l *faultyLink) IsAdding(ctx context.Context, unless string) (bool, error) {
	return store.IsAdding(ctx, l.Store, unless)
}

func (l *faultyLink) Flows() flow.Service {
	if served, ok := l.Store.(flow.Served); ok {
		return served.Flows()
	}
	return nil
}

// worker is a real worker, with a link of its own to the store.
type worker struct {
	weir.Worker
	link   *faultyLink
	events recorder // the type of each event

	harness *harness
	halt    chan struct{}
	stop    func() error // stops the worker gracefully, and returns the error of Run
}

// worker returns a worker that has not been started.
func (h *harness) worker(concurrency int, f handler) *worker {
	w := &worker{link: &faultyLink{Store: h.direct}, harness: h, halt: make(chan struct{})}
	w.Worker = weir.Worker{
		Client: weir.New(store.NewHandle(w.link), &weir.Config{
			Logger:  quiet,
			OnEvent: func(e weir.Event) { w.events.record(string(e.Type)) },
		}),
		Handlers:    []weir.Handler{kind.Handle(f)},
		Concurrency: concurrency,
		Halt:        w.halt,
	}
	return w
}

// start runs the worker until the case ends. It returns once the worker has done all that it can without waiting.
func (w *worker) start() *worker {
	ctx, cancel := context.WithCancel(w.harness.ctx)
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	w.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	w.harness.Cleanup(func() { _ = w.stop() })
	synctest.Wait()
	return w
}

// kill ends the worker as a crash would, so that no further call of its reaches the store.
func (w *worker) kill() {
	if !w.link.cut.Swap(true) {
		close(w.halt)
	}
}

func (w *worker) drain() {
	w.harness.Helper()
	w.harness.ok(w.Drain(w.harness.ctx))
}

// sleep advances the fake clock by d, and then waits until every goroutine is blocked again.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// work stands in for a handler's work. It waits for d, or returns the cause if ctx ends first.
func work(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// nothing is a handler that succeeds at once.
func nothing(context.Context, *job) error { return nil }

// recorder collects words from any goroutine, in order.
type recorder struct {
	mu    sync.Mutex
	words []string
}

func (r *recorder) record(word string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.words = append(r.words, word)
}

// String returns the words, separated by spaces.
func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.words, " ")
}

func (r *recorder) count(word string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.words {
		if w == word {
			n++
		}
	}
	return n
}
