package weir

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/worker/retention"
)

// Store is where jobs are kept. Open one with a package under store/, pass it
// to [New], and close it last. Only those packages can implement it.
type Store interface {
	store.Opened
	Close() error
}

// Config adjusts a [Client] and its workers. The zero value is the default.
type Config struct {
	// Logger is told of failed jobs, stalls and trouble with the store. The
	// default is [slog.Default]. Its handler is called from a goroutine of its own,
	// so it holds up nothing. If it falls 16 MiB behind, records are dropped, and one
	// in their place says how many.
	Logger *slog.Logger

	// Middleware wraps enqueues and runs. The first is outermost.
	Middleware []Middleware

	// OnEvent is called for each [Event] in this process, from several
	// goroutines at once. An enqueue calls it before it returns, and a run before its
	// handler. All other events are queued, and reach it in order. While thousands are
	// queued, the client's workers start no new job. A panic is logged.
	OnEvent func(Event)

	// MaxPayload is the largest payload accepted, in bytes. The default is
	// [DefaultMaxPayload].
	MaxPayload int

	// Codec, unless it is nil, seals payloads, results, checkpoints, steps and signals before they reach the store.
	// Handlers, middleware and the client's methods see them plain. Values that were stored plain can still be read.
	// Errors, progress, metadata and names are not sealed.
	Codec Codec
}

// Middleware wraps the two places where a program's own concerns meet its jobs,
// for such things as traces, metrics and a tenant's context. Either field may be nil.
type Middleware struct {
	// Enqueue wraps each call of Enqueue, before its specs are checked. To
	// change a job, pass next a new slice that holds the result of [Spec.With].
	Enqueue func(ctx context.Context, specs []Spec, next EnqueueFunc) ([]Receipt, error)

	// Run wraps each run of a handler. What it returns is the outcome.
	Run func(ctx context.Context, run *Run, next RunFunc) error
}

// EnqueueFunc is the rest of an enqueue.
type EnqueueFunc func(ctx context.Context, specs []Spec) ([]Receipt, error)

// RunFunc is the rest of a run.
type RunFunc func(ctx context.Context, run *Run) error

// Client adds, inspects and manages jobs. It is safe for concurrent use, and
// needs no closing.
type Client struct {
	store      store.Store
	middleware []Middleware
	maxPayload int
	codec      Codec // or nil

	events    *event.Reporter
	enqueuer  *enqueue.Enqueuer
	schedules schedule.Schedules
	pins      *retention.Pins
	quotas    *quota.Cache
	order     *upgrade.OrderCheck
	flows     flow.Service
}

// New returns a client of s. A nil config means the defaults.
func New(s Store, config *Config) *Client {
	if config == nil {
		config = &Config{}
	}
	backend := store.Of(s)
	events := event.NewReporter(cmp.Or(config.Logger, slog.Default()), adaptHook(config.OnEvent))
	quotas := quota.NewCache(backend)
	return &Client{
		store:      backend,
		middleware: slices.Concat(tenantMiddleware(backend), config.Middleware),
		maxPayload: cmp.Or(max(0, config.MaxPayload), DefaultMaxPayload),
		codec:      config.Codec,
		events:     events,
		enqueuer:   enqueue.New(backend, quotas),
		schedules:  schedule.Schedules{Store: backend, Events: events, Quotas: quotas},
		pins:       retention.NewPins(backend),
		quotas:     quotas,
		order:      upgrade.NewOrderCheck(backend),
		flows:      flow.ServiceOf(backend, events),
	}
}

// wrapEnqueue puts an enqueue inside the client's middleware.
func (c *Client) wrapEnqueue(f EnqueueFunc) EnqueueFunc {
	for _, m := range slices.Backward(c.middleware) {
		if m.Enqueue != nil {
			next := f
			f = func(ctx context.Context, specs []Spec) ([]Receipt, error) { return m.Enqueue(ctx, specs, next) }
		}
	}
	return f
}

// wrapRun puts a run inside the client's middleware.
func (c *Client) wrapRun(f RunFunc) RunFunc {
	for _, m := range slices.Backward(c.middleware) {
		if m.Run != nil {
			next := f
			f = func(ctx context.Context, run *Run) error { return m.Run(ctx, run, next) }
		}
	}
	return f
}
