package weir

import (
	"context"
	"slices"
)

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

func (c *Client) wrapEnqueue(f EnqueueFunc) EnqueueFunc {
	for _, m := range slices.Backward(c.config.Middleware) {
		if next := f; m.Enqueue != nil {
			f = func(ctx context.Context, specs []Spec) ([]Receipt, error) { return m.Enqueue(ctx, specs, next) }
		}
	}
	return f
}

func (c *Client) wrapRun(f RunFunc) RunFunc {
	for _, m := range slices.Backward(c.config.Middleware) {
		if next := f; m.Run != nil {
			f = func(ctx context.Context, run *Run) error { return m.Run(ctx, run, next) }
		}
	}
	return f
}
