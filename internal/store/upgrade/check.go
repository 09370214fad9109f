package upgrade

import (
	"context"
	"sync/atomic"
	"time"
)

// Check saves calls of the store, by relying for a while on a requirement that has been met.
// It is safe for concurrent use.
type Check struct {
	require  func(context.Context) error
	trustFor time.Duration
	passedAt atomic.Pointer[time.Time]
}

// NewCheck returns a check of a requirement such as [RequireAll].
func NewCheck(trustFor time.Duration, require func(context.Context) error) *Check {
	return &Check{require: require, trustFor: trustFor}
}

// Require returns an error unless the requirement is met, or has been lately.
func (c *Check) Require(ctx context.Context) error {
	if at := c.passedAt.Load(); at != nil && time.Since(*at) < c.trustFor {
		return nil
	}
	if err := c.require(ctx); err != nil {
		return err
	}
	c.passedAt.Store(new(time.Now()))
	return nil
}
