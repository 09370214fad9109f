package upgrade

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/internal/store"
)

// orderFormat is the first format that has sequences and urgent jobs.
const orderFormat = 2

// OrderFeature names what an [OrderCheck] is for, in errors.
const OrderFeature = "a sequence or an urgent job"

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
type OrderCheck struct{ *Check }

// NewOrderCheck returns a check of s.
func NewOrderCheck(s store.Store) *OrderCheck {
	const forever = math.MaxInt64
	return &OrderCheck{NewCheck(forever, func(ctx context.Context) error { return RequireOrder(ctx, s) })}
}

// RequireFor is [Check.Require] for jobs that are about to be added in tx. It does nothing for plain jobs.
func (c *OrderCheck) RequireFor(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	if !HasOrder(jobs) {
		return nil
	}
	return c.Require(store.ApartFrom(ctx, tx))
}
