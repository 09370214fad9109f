package upgrade

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/store"
)

// orderFormat is the first format that has sequences and urgent jobs.
const orderFormat = 2

// OrderFeature names what an [OrderCheck] is for, in errors.
const OrderFeature = "a sequence or an urgent job"

const (
	// patienceInTx is how long a caller that has a transaction open waits for a check.
	patienceInTx = 2 * time.Second
	// backgroundTimeout bounds a check that its caller may have stopped waiting for.
	backgroundTimeout = 10 * time.Minute
)

// HasOrder reports whether any of the jobs is in a sequence or urgent.
func HasOrder(jobs []store.Spec) bool {
	for i := range jobs {
		if jobs[i].Sequence != "" || jobs[i].Urgent {
			return true
		}
	}
	return false
}

// HasArchivedOrder is [HasOrder] for jobs that are to be restored.
func HasArchivedOrder(jobs []store.ArchivedJob) bool {
	return slices.ContainsFunc(jobs, func(j store.ArchivedJob) bool { return j.Sequence != "" || j.Urgent })
}

// OrderChecker is a store that makes the check of [RequireOrder] itself, for all of its clients.
type OrderChecker interface {
	RequireOrder(ctx context.Context) error
}

// RequireOrder returns an error unless the store and all its live workers know of sequences and urgent jobs.
func RequireOrder(ctx context.Context, s store.Store) error {
	if checker, ok := s.(OrderChecker); ok {
		return checker.RequireOrder(ctx)
	}
	err := RequireAll(ctx, s, orderFormat, OrderFeature)
	if errors.Is(err, store.ErrDenied) { // The token may not list workers. Its server checks them when a job is added.
		return nil
	}
	return err
}

// OrderCheck calls [RequireOrder] until it has succeeded once. It is safe for concurrent use.
type OrderCheck struct {
	store  store.Store
	passed atomic.Bool

	mu      sync.Mutex
	pending *pendingCheck // nil unless a check is running in the background
}

type pendingCheck struct {
	waitUntil time.Time
	done      chan struct{}
	err       error // set before done is closed
}

// NewOrderCheck returns a check of s.
func NewOrderCheck(s store.Store) *OrderCheck { return &OrderCheck{store: s} }

// Require is [RequireOrder], but calls the store no more after a success.
func (c *OrderCheck) Require(ctx context.Context) error {
	if c.passed.Load() {
		return nil
	}
	if err := RequireOrder(ctx, c.store); err != nil {
		return err
	}
	c.passed.Store(true)
	return nil
}

// RequireFor is [OrderCheck.Require] for jobs that are about to be added in tx. It does nothing for plain jobs.
//
// The check needs a connection of its own, and an open transaction may hold the last one. So such a
// caller waits only briefly, and then goes ahead. The check goes on, for the sake of later callers.
func (c *OrderCheck) RequireFor(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	if c.passed.Load() || !HasOrder(jobs) {
		return nil
	}
	if tx == (store.Tx{}) {
		return c.Require(ctx)
	}
	check := c.inBackground(ctx)
	select {
	case <-check.done:
		return check.err
	case <-time.After(time.Until(check.waitUntil)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// inBackground returns the check that is running, and starts one if none is.
func (c *OrderCheck) inBackground(ctx context.Context) *pendingCheck {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending != nil {
		return c.pending
	}
	check := &pendingCheck{waitUntil: time.Now().Add(patienceInTx), done: make(chan struct{})}
	c.pending = check
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backgroundTimeout)
		defer cancel()
		check.err = c.Require(ctx)
		c.mu.Lock()
		c.pending = nil
		c.mu.Unlock()
		close(check.done)
	}()
	return check
}
