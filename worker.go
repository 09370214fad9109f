package weir

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/share"
)

const (
	defaultConcurrency = 10
	defaultGrace       = 25 * time.Second
	defaultWindow      = 8192
)

// Worker runs jobs. Set its fields and call [Worker.Run] or [Worker.Drain]. Any
// number of workers, in any number of processes, can share a store.
type Worker struct {
	// Client gives the store, the log, the middleware and the event hook. It is required.
	Client *Client

	// Handlers run the jobs, one handler for a kind. A job of another kind is
	// handed back with a delay, and no attempt spent.
	Handlers []Handler

	// Queues lists queues to serve beside each handler's own: the one that its
	// kind is defined with, and those named after the kind and its former names.
	Queues []string

	// Concurrency is the most jobs that run at once. The default is 10, or twice
	// the size of the largest [Batch] if that is more.
	Concurrency int

	// Reserve is how many slots any one key must leave to the others, so that a key whose jobs
	// hang cannot stop them. Any two keys must leave half as many, and so on. The default is a
	// fifth of Concurrency and at least 1, and a negative value is none. There is no reserve in a
	// store that serves only one key, in a worker with one slot, or in [Worker.Drain].
	Reserve int

	// Lease is how long the worker may be out of touch before others take its
	// jobs. It has nothing to do with how long a job may run. The default is 15 s.
	Lease time.Duration

	// Grace is how long running jobs may go on once the worker's context has
	// ended. The default is 25 s, and a negative value is none.
	Grace time.Duration

	// Halt, when it is closed, stops the worker with no more grace. It may be nil.
	Halt <-chan struct{}

	// Window is the size of the prefetch buffer: the most jobs that the worker claims
	// ahead of its free slots. It claims only what it expects to start within a few tens
	// of milliseconds, so this matters only for very quick jobs. The default is 8192,
	// and a negative value is none.
	Window int

	// Ahead lets the worker start delayed jobs up to this long before they are due, to pass
	// them on to something that delays them further: see [Run.DueIn]. It does not apply to a
	// retry. No worker starts a job earlier than it has asked to.
	Ahead time.Duration

	// Name identifies the worker to people. The default is "host:pid".
	Name string
}

// Run works until ctx ends, and then stops gracefully: it starts nothing new,
// gives running jobs their grace, and ends the contexts of those that are left.
// They are free for other workers as soon as they return, with no attempt spent.
//
// It also fires the store's schedules: see [Schedule].
//
// Run outlasts outages of the store. It returns nil after a clean stop, and an
// error if the worker is not valid, the store has been closed, outcomes could
// not be recorded, or a handler ignored the end of its context for 2 s. Before it
// returns it waits for [Config.OnEvent] to take its events. If one call of that outlasts
// the grace, it returns an error that counts the rest.
func (w *Worker) Run(ctx context.Context) error { return w.work(ctx, false) }

// Drain is [Worker.Run], but returns nil once the worker's queues hold nothing
// that is ready and not paused, running in any worker, or due within a minute.
// In an ordered queue, a job behind a retry is due when that is. It also runs
// the jobs of its queues that follow from those, such as a group's final jobs.
// Of the schedules' ticks it fires those that are due as it begins.
// If ctx ends first, it stops gracefully and returns ctx's error.
func (w *Worker) Drain(ctx context.Context) error { return w.work(ctx, true) }

// Upkeep does what every running [Worker] does beside its jobs, until ctx ends: it fires
// schedules, takes back the jobs of dead workers, expires jobs, adds or lets go the jobs that
// follow from others, and prunes finished ones. It is for a process that is up when no worker
// may be, and runs no job.
func (c *Client) Upkeep(ctx context.Context) {
	worker.Upkeep(ctx, c.store, c.events, c.flows)
}

func (w *Worker) work(ctx context.Context, drain bool) error {
	config, err := w.resolve()
	if err != nil {
		return fmt.Errorf("start a worker: %w", err)
	}
	config.Drain = drain
	if drain {
		config.Reserve = 0
	}
	return worker.Run(ctx, config)
}

// resolve checks the worker, and fills in its defaults.
func (w *Worker) resolve() (worker.Config, error) {
	if w.Client == nil {
		return worker.Config{}, valid.Errorf("client", "it is nil")
	}
	config := worker.Config{
		Config: dispatch.Config{
			Lease:    cmp.Or(w.Lease, dispatch.DefaultLease),
			Ahead:    w.Ahead.Truncate(time.Microsecond),
			Prefetch: max(0, cmp.Or(w.Window, defaultWindow)),
			NewLease: store.RandomID,
		},
		Store:  w.Client.store,
		Events: w.Client.events,
		Quotas: w.Client.quotas,
		Flows:  w.Client.flows,
		Grace:  cmp.Or(w.Grace, defaultGrace),
		Halt:   w.Halt,
	}
	if config.Lease < store.MinTTL {
		return config, valid.Errorf("lease", "%v is shorter than %v", config.Lease, store.MinTTL)
	}
	if err := w.addHandlers(&config); err != nil {
		return config, err
	}
	queues, err := w.allQueues()
	if err != nil {
		return config, err
	}
	concurrency, err := w.concurrency()
	if err != nil {
		return config, err
	}
	config.Reserve, err = w.reserve(concurrency)
	if err != nil {
		return config, err
	}
	config.Worker = store.Worker{Name: cmp.Or(w.Name, defaultWorkerName()), Queues: queues, Concurrency: concurrency}
	planBatches(&config.Config, w.Handlers)

	return config, cmp.Or(
		valid.Range("concurrency", concurrency, 1, valid.MaxCount),
		valid.Range("window", config.Prefetch, 0, valid.MaxCount),
		valid.Duration("ahead", w.Ahead),
		valid.Duration("lease", config.Lease),
		valid.Name("worker name", config.Worker.Name),
	)
}

func defaultWorkerName() string {
	host, _ := os.Hostname() // A name without it will do.
	return valid.Text(fmt.Sprintf("%s:%d", host, os.Getpid()), valid.MaxName)
}

// concurrency returns the number of slots, which must be enough for the largest batch.
func (w *Worker) concurrency() (int, error) {
	largestBatch := w.largestBatch()
	if w.Concurrency == 0 {
		return min(max(defaultConcurrency, 2*largestBatch), valid.MaxCount), nil
	}
	if 0 < w.Concurrency && w.Concurrency < largestBatch {
		return 0, valid.Errorf("concurrency",
			"%d is less than a batch of %d; it counts jobs, not calls", w.Concurrency, largestBatch)
	}
	return w.Concurrency, nil
}

// reserve returns the slots that any one key must leave. The default leaves room for the largest batch.
func (w *Worker) reserve(concurrency int) (int, error) {
	switch {
	case w.Reserve < 0:
		return 0, nil
	case w.Reserve == 0:
		return min(share.DefaultReserve(concurrency), concurrency-w.largestBatch()), nil
	case w.Reserve >= concurrency:
		return 0, valid.Errorf("reserve", "%d is not less than the concurrency of %d", w.Reserve, concurrency)
	default:
		return w.Reserve, nil
	}
}

// largestBatch returns the size of the handlers' largest batch, or 0 if none takes batches.
func (w *Worker) largestBatch() (size int) {
	for _, h := range w.Handlers {
		if h.batches != nil {
			size = max(size, h.batches.Size)
		}
	}
	return size
}

// allQueues returns the queues that the worker serves, sorted and without repeats.
func (w *Worker) allQueues() ([]string, error) {
	for _, queue := range w.Queues {
		if err := valid.Name("queue", queue); err != nil {
			return nil, err
		}
	}
	if len(w.Handlers) == 0 {
		return nil, valid.Errorf("handlers", "there are none")
	}
	queues := slices.Clone(w.Queues)
	for _, h := range w.Handlers {
		if h.kind != worker.AnyKind {
			queues = append(queues, h.queues()...)
		}
	}
	if len(queues) == 0 {
		return nil, valid.Errorf("queues", "there are none; HandleAny needs Worker.Queues")
	}
	slices.Sort(queues)
	return slices.Compact(queues), nil
}

// Handler runs jobs for a [Worker]. [Kind.Handle], [Kind.HandleBatch] and [HandleAny] make one.
type Handler struct {
	kind    string
	former  []string // the kind's former names
	queue   string
	run     RunFunc
	batches *worker.BatchHandler // nil unless it takes batches
	err     error                // reported when a worker starts
}

// HandleAny returns a handler for the jobs that no other handler of its worker
// takes. It adds no queue, so list those in [Worker.Queues].
func HandleAny(f func(ctx context.Context, run *Run) error) Handler {
	return Handler{kind: worker.AnyKind, run: f}
}

// addHandlers checks the worker's handlers, and enters them in config.
func (w *Worker) addHandlers(config *worker.Config) error {
	config.Handlers = map[string]worker.Handler{}
	config.BatchHandlers = map[string]*worker.BatchHandler{}
	for i, h := range w.Handlers {
		switch {
		case h.err != nil:
			return fmt.Errorf("handler %d: %w", i+1, h.err)
		case h.run == nil:
			return valid.Errorf("handlers", "handler %d has no function", i+1)
		}
		for _, kind := range h.kinds() {
			_, isTaken := config.Handlers[kind]
			switch {
			case isTaken && kind == worker.AnyKind:
				return valid.Errorf("handlers", "two are for any kind")
			case isTaken:
				return valid.Errorf("handlers", "two are for the kind %q", kind)
			}
			config.Handlers[kind] = w.Client.adaptHandler(h.run)
			if h.batches != nil {
				config.BatchHandlers[kind] = h.batches
			}
		}
	}
	return nil
}

// adaptHandler puts a handler inside the client's middleware, and returns it as package worker calls it.
func (c *Client) adaptHandler(handle RunFunc) worker.Handler {
	if len(c.middleware) > 0 {
		handle = c.wrapRun(withOutcome(handle))
	}
	var cache metaCache
	return func(ctx context.Context, attempt worker.Attempt) (worker.Success, error) {
		run := c.newRun(ctx, attempt, &cache)
		err := run.openInputs()
		if err == nil {
			err = handle(&run.context, run)
		}
		return run.conclude(ctx, err)
	}
}

// withOutcome makes a handler return an error that it has ignored, such as that of [Run.SetResult] or [Sleep].
// That error counts all the same, so the middleware must be shown it too.
func withOutcome(handle RunFunc) RunFunc {
	return func(ctx context.Context, run *Run) error {
		_, err := run.outcome(handle(ctx, run))
		return err
	}
}
