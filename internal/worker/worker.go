// Package worker runs jobs. It is what happens inside weir's Worker.Run and Worker.Drain.
//
// Package dispatch makes a worker's decisions, with no I/O. This package has the goroutines
// that carry them out:
//
//   - One exchanges with the store: it renews the lease, reports outcomes and claims jobs (exchange.go).
//   - One for each busy slot runs handlers (runner.go). It takes its next job from the
//     dispatcher itself, so a quick job costs no switch between goroutines.
//   - One looks for handlers that are stuck (stuck.go).
//   - One finds out whether the store serves several keys (keys.go).
//   - A few do the store's upkeep: they sweep, prune, fire schedules and empty the outbox (upkeep.go).
//
// A single lock guards the dispatcher.
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/gate"
	"github.com/weir/weir/internal/worker/tenancy"
)

// finalWait is how long a stopping worker waits for the handlers whose contexts it has
// ended. It then waits as long again for the store to record their outcomes.
const finalWait = 2 * time.Second

// Config describes a worker. It must be valid, and have its defaults filled in.
type Config struct {
	dispatch.Config
	Store  store.Store
	Events *event.Reporter
	Quotas *quota.Cache
	Flows  flow.Service

	// Handlers has the handler for each kind. The one under [AnyKind] takes the jobs of all other kinds.
	Handlers map[string]Handler
	// BatchHandlers has an entry for each kind whose handler calls [Attempt.JoinBatch].
	BatchHandlers map[string]*BatchHandler

	// Grace is how long running jobs may go on once the worker's context has ended.
	Grace time.Duration
	// Halt stops the worker with no more grace when it is closed. It may be nil.
	Halt <-chan struct{}
}

// worker is the state of one call of [Run].
type worker struct {
	config  Config
	store   store.Store
	events  *event.Reporter
	baseCtx context.Context // has the values of Run's context, but does not end with it

	mu         sync.Mutex
	dispatcher *dispatch.Dispatcher
	batcher    *batcher

	gate    *gate.Gate    // only the goroutine that exchanges uses it
	isGated bool          // the gate was active after the latest exchange
	endings []gate.Ending // those that the gate has yet to be told of

	stopListening func() // nil while the worker does not listen for hints

	changed notifier // says that the dispatcher has changed, and so may want an exchange
	runners sync.WaitGroup
	unknown unknownKinds

	keys    *tenancy.Tracker
	metKeys notifier // says that keys has something to check
}

// Run works until ctx ends, the store is of no more use, or a drain is complete. Then it stops gracefully.
func Run(ctx context.Context, config Config) error {
	w := &worker{
		config:     config,
		store:      config.Store,
		events:     config.Events,
		baseCtx:    context.WithoutCancel(ctx),
		dispatcher: dispatch.New(config.Config),
		changed:    newNotifier(),
		keys:       tenancy.NewTracker(config.Store),
		metKeys:    newNotifier(),
	}
	w.batcher = newBatcher(w)
	w.gate = gate.New(config.Quotas, w.runningJobs)
	for _, warning := range w.store.Warnings() {
		w.events.Log.Warn(warning)
	}
	w.listen(true)
	defer w.listen(false)
	return w.run(ctx)
}

func (w *worker) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The exchanges go on after ctx has ended, to keep the lease and record outcomes during the
	// grace. So they have a context of their own, which also ends when they end by themselves.
	exchanging, stopExchanging := context.WithCancel(w.baseCtx)

	var loops sync.WaitGroup
	var storeErr, migrationErr error
	duties := upkeep{store: w.store, events: w.events, flows: w.config.Flows}
	if w.config.Drain { // A drain that fired later ticks too might never finish.
		schedule.NewTicker(w.store, w.events).CatchUp(ctx)
	} else {
		loops.Go(func() { duties.fireSchedules(ctx, exchanging.Done()) })
	}
	if ctx.Err() == nil {
		loops.Go(func() { duties.sweepAndPrune(ctx, w.config.Lease, exchanging.Done()) })
		loops.Go(func() { duties.runFlows(exchanging) })
		loops.Go(func() { w.watchHandlers(exchanging) })
		loops.Go(func() { w.trackKeys(exchanging, duties) })
		loops.Go(func() { w.events.SaveActivity(exchanging, w.store) })
		loops.Go(func() {
			upgrade.Watch(exchanging, w.store, func(reason error) {
				migrationErr = fmt.Errorf("the worker has stopped: %w", reason)
				stop()
			})
		})
		loops.Go(func() {
			defer stopExchanging()
			storeErr = w.exchangeUntilDone(exchanging)
		})
	} else {
		stopExchanging()
	}

	select {
	case <-exchanging.Done():
	case <-ctx.Done():
	case <-w.config.Halt:
		stop()
	}
	var drainErr error
	if w.config.Drain {
		drainErr = ctx.Err()
	}
	handlerErr := w.shutDown(exchanging)
	stopExchanging()
	loops.Wait()
	hookErr := flushEvents(w.events, w.config.Grace, w.config.Halt)
	return errors.Join(migrationErr, storeErr, handlerErr, hookErr, drainErr)
}

// update lets f change the dispatcher, and wakes the goroutine that exchanges.
func (w *worker) update(f func(*dispatch.Dispatcher)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f(w.dispatcher)
	w.changed.notify()
}

// listen starts or stops the store's hints. The caller must not hold the lock, for which a hint may be waiting.
func (w *worker) listen(wanted bool) {
	switch {
	case wanted && w.stopListening == nil:
		w.stopListening = w.store.Watch(store.Work, w.config.Worker.Queues, w.hint)
	case !wanted && w.stopListening != nil:
		w.stopListening()
		w.stopListening = nil
	}
}

// hint passes on the store's notice that a queue may have work.
func (w *worker) hint(queue string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dispatcher.Hint(queue, time.Now()) {
		w.changed.notify()
	}
}
