// Package relay lets a program in any language be a worker, by repeating one HTTP request.
//
// It makes the decisions that package dispatch makes for a worker in Go. Both divide the slots
// with package share, and take steps with package steps.
//
// A server needs no state for a worker between requests: the worker receives its lease, its claims and their
// journals as opaque text, and sends them back. Any server can therefore answer any request.
package relay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/tenancy"
)

// maxBusyWait bounds the wait of a worker that is running jobs. It then learns of a
// cancellation as soon as a worker in Go does without notices.
const maxBusyWait = time.Second

// Relay serves the remote workers of one server.
type Relay struct {
	store     store.Store
	longPolls *longPolls
	sessions  sessions
	keys      *tenancy.Tracker
	quotas    *quota.Cache
	onEvent   func(weir.Event)
}

// New returns a relay that tells onEvent when its workers start and end jobs. All waits end with ctx.
func New(ctx context.Context, s store.Store, quotas *quota.Cache, onEvent func(weir.Event)) *Relay {
	return &Relay{store: s, longPolls: newLongPolls(ctx, s), keys: tenancy.NewTracker(s), quotas: quotas, onEvent: onEvent}
}

// Open takes a lease for a new worker. The store s must enforce the rights of the worker's token.
func (r *Relay) Open(ctx context.Context, s store.Store, w *NewLease) (*Reply, error) {
	const overflowGuard = 1e6 // seconds: too long for a lease, and short enough for a Duration
	ttl := time.Duration(min(w.Seconds, overflowGuard) * float64(time.Second))
	l := lease{
		ID:       store.RandomID(),
		TTL:      cmp.Or(ttl, dispatch.DefaultLease),
		Reserve:  w.Reserve,
		Text:     w.Text,
		Prefetch: w.Prefetch,
		Worker: store.Worker{
			Name:        w.Name,
			Queues:      slices.Compact(slices.Sorted(slices.Values(w.Queues))),
			Concurrency: cmp.Or(w.Concurrency, 1),
			Format:      store.CurrentFormat,
		},
	}
	if err := l.check(); err != nil {
		return nil, err
	}

	c := r.newCall(s, l)
	c.pending.Worker = &c.lease.Worker
	if err := c.exchange(ctx, l.TTL); err != nil {
		return nil, err
	}
	return c.reply(), nil
}

// Options say how the server wants one request of a worker to be handled.
type Options struct {
	// Host serves the steps and the follow-up jobs of the request.
	Host Host
	// Wait is how long to wait for jobs if there are none.
	Wait time.Duration
	// BeginWait is called before the wait, and can refuse it. Its done function is called after the wait.
	BeginWait func() (done func(), err error)
	// PeekFirst makes the first exchange with the store claim nothing. Another follows only if jobs are ready.
	PeekFirst bool
}

// Exchange renews a worker's lease, records its updates, and gives it jobs for its free
// slots. The store s must enforce the rights of the worker's token.
func (r *Relay) Exchange(ctx context.Context, s store.Store, req *Request, options Options) (*Reply, error) {
	var c *call
	err := onOwnStack(func() (err error) {
		c, err = r.handleWithoutWaiting(ctx, s, req, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer c.keepGate()
	if len(c.newJobs) > 0 || c.hasSteps || options.Wait == 0 || req.Close {
		return c.reply(), nil
	}

	done, err := options.BeginWait()
	if err != nil {
		return nil, err
	}
	defer done()
	wait := options.Wait
	if len(c.running) > 0 || c.lease.Solo != nil {
		wait = min(wait, maxBusyWait, c.lease.TTL/3)
	}
	if err := c.awaitJobs(ctx, wait); err != nil {
		return nil, err
	}
	return c.reply(), nil
}

// handleWithoutWaiting sends the request's updates to the store, and claims the jobs that are ready now.
func (r *Relay) handleWithoutWaiting(ctx context.Context, s store.Store, req *Request, options Options) (*call, error) {
	l, err := req.openLease()
	if err != nil {
		return nil, err
	}
	c := r.newCall(s, l)
	c.host = options.Host
	if err := c.readRequest(ctx, req); err != nil {
		return nil, err
	}
	c.chargeEnded()
	if len(c.corrections) > 0 && c.lostReplies > 0 {
		if err := c.dropRepeatedCorrections(ctx); err != nil {
			return nil, err
		}
	}
	c.peekOnly = options.PeekFirst || len(c.corrections) > 0 // No job may start before the corrections have counted.
	if req.Close {
		return c, c.exchange(ctx, l.TTL)
	}
	return c, c.fillSlots(ctx)
}

// onOwnStack runs f in another goroutine and waits for it. Calls to a store grow their goroutine's
// stack, and thousands of requests may be waiting, so the stacks of the requests must stay small.
func onOwnStack(f func() error) error {
	done := make(chan error)
	go func() { done <- f() }()
	return <-done
}
