package weir

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/bulk"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker"
	"github.com/weir/weir/internal/worker/dispatch"
)

// Errors for use with [errors.Is].
var (
	// ErrNotFound means that the job never existed, or has been deleted or pruned.
	ErrNotFound = store.ErrNotFound
	// ErrUncertain means that an enqueue was cut off after it had been sent.
	// After any other error, no job was added.
	ErrUncertain = store.ErrUncertain
	// ErrBacklogFull means that an enqueue would have passed a MaxBacklog. The error
	// is a [*BacklogError].
	ErrBacklogFull = store.ErrFull
	// ErrTooLarge means that a server, or a proxy in front of it, has refused a request
	// for its size. Nothing was changed, and fewer jobs at a time may go through.
	ErrTooLarge = store.ErrTooLarge
	// ErrNotHeld means that [Run.CompleteIn] came too late: the worker has lost
	// its lease, or the job has been deleted or has ended.
	ErrNotHeld = store.ErrNotHeld
	// ErrDenied means that a server does not know the token, or that it lacks a role or a queue.
	ErrDenied = store.ErrDenied
	// ErrWrongState means that the job's state does not allow the action.
	ErrWrongState = bulk.ErrWrongState
	// ErrNoGroup means that a group has never had a member and is not closed, or has been forgotten.
	ErrNoGroup = flow.ErrNoGroup
	// ErrGroupClosed means that jobs cannot join a group, or that it has been closed with other final jobs.
	ErrGroupClosed = store.ErrBarred
	// ErrGroupBusy means that a group cannot be deleted, because a member or a final job is unfinished.
	ErrGroupBusy = flow.ErrGroupBusy
	// ErrNoSchedule means that no schedule has the name.
	ErrNoSchedule = schedule.ErrNotFound
)

// The reasons for which a handler's context ends, as [context.Cause] gives them.
var (
	// ErrCancelled means that the job was cancelled or deleted.
	ErrCancelled = dispatch.ErrCancelled
	// ErrTimeout means that the run has passed its [Timeout].
	ErrTimeout = worker.ErrTimeout
	// ErrShutdown means that the worker is stopping and its grace is over.
	ErrShutdown = dispatch.ErrShutdown
	// ErrLeaseLost means that the worker was out of touch for too long. Another
	// may be running the job, and this run's outcome will be ignored.
	ErrLeaseLost = dispatch.ErrLeaseLost
)

// The errors of steps.
var (
	// ErrParked means that [Sleep], [Receive] or [Call] must wait. The handler is to return it, and may wrap it.
	ErrParked = steps.ErrParked
	// ErrNoSignal means that the timeout of [Receive] has passed. If the handler returns it, it is [Permanent].
	ErrNoSignal = steps.ErrNoSignal
)

// InvalidError reports a value that weir refuses. Nothing was changed. It has two strings:
// Field, such as "kind", "payload" or "weight", and Reason.
type InvalidError = valid.Error

// BacklogError reports an enqueue that was refused because a backlog is too full
// for it. It is [ErrBacklogFull].
type BacklogError struct {
	Queue string // empty if the limit is a tenant's, over all queues
	Key   string
	OfKey bool // the limit is the key's, not the queue's

	Limit   int
	Waiting int // jobs in the backlog
	Adding  int // jobs that the enqueue had for it
}

func (e *BacklogError) Error() string {
	whose := fmt.Sprintf("queue %q", e.Queue)
	if e.Queue == "" {
		whose = fmt.Sprintf("tenant %q", e.Key)
	} else if e.OfKey {
		whose = fmt.Sprintf("key %q of %s", e.Key, whose)
	}
	text := fmt.Sprintf("%v: %s has %d waiting, and its limit is %d", ErrBacklogFull, whose, e.Waiting, e.Limit)
	switch {
	case e.Adding > e.Limit:
		return fmt.Sprintf("%s, so %d at once will never fit; split them", text, e.Adding)
	case e.Adding > 1:
		return fmt.Sprintf("%s, so %d more do not fit", text, e.Adding)
	default:
		return text
	}
}

// Unwrap returns [ErrBacklogFull].
func (e *BacklogError) Unwrap() error { return ErrBacklogFull }

// explainRefusal turns a store's refusal into a [*BacklogError], and returns any other error as it is.
func explainRefusal(err error) error {
	full, isFull := errors.AsType[store.FullError](err)
	if !isFull {
		return err
	}
	first := full[0]
	refusal := &BacklogError{Queue: first.Queue, Limit: first.Limit, Waiting: first.Waiting, Adding: first.Adding}
	if first.Key != nil {
		refusal.OfKey = true
		refusal.Key = *first.Key
	}
	if errors.Is(err, ErrUncertain) {
		return fmt.Errorf("%w: %w", ErrUncertain, refusal)
	}
	return refusal
}

// JobError reports a job that ended without succeeding. From [Call], its Job has only an ID, a State and an Error.
type JobError struct {
	Job *JobInfo
}

func (e *JobError) Error() string {
	if e.Job.Error == "" {
		return fmt.Sprintf("job %d %s", e.Job.ID, e.Job.State)
	}
	return fmt.Sprintf("job %d %s: %s", e.Job.ID, e.Job.State, e.Job.Error)
}
