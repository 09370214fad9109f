package weir

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/dispatch"
	"github.com/weir/weir/internal/store"
)

// Errors for use with [errors.Is].
var (
	// ErrNotFound means that the job never existed, or has been deleted or pruned.
	ErrNotFound = store.ErrNotFound
	// ErrUncertain means that an enqueue was cut off after it had been sent.
	// After any other error, no job was added.
	ErrUncertain = store.ErrUncertain
	// ErrNotHeld means that [Run.CompleteIn] came too late: the worker has lost
	// its lease, or the job has been deleted or has ended.
	ErrNotHeld = store.ErrNotHeld
	// ErrWrongState means that the job's state does not allow the action.
	ErrWrongState = errors.New("wrong state")
)

// The reasons for which a handler's context ends, as [context.Cause] gives them.
var (
	// ErrCancelled means that the job was cancelled or deleted.
	ErrCancelled = dispatch.ErrCancelled
	// ErrTimeout means that the run has passed its [Timeout].
	ErrTimeout = errors.New("the job timed out")
	// ErrShutdown means that the worker is stopping and its grace is over.
	ErrShutdown = dispatch.ErrShutdown
	// ErrLeaseLost means that the worker was out of touch for too long. Another
	// may be running the job, and this run's outcome will be ignored.
	ErrLeaseLost = dispatch.ErrLeaseLost
)

// InvalidError reports a value that weir refuses. Nothing was changed.
type InvalidError struct {
	Field  string // such as "kind", "payload" or "weight"
	Reason string
}

func (e *InvalidError) Error() string { return "invalid " + e.Field + ": " + e.Reason }

func invalid(field, format string, args ...any) error {
	return &InvalidError{Field: field, Reason: fmt.Sprintf(format, args...)}
}
