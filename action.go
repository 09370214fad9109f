package weir

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/bulk"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Retry makes a job ready now. A finished job gets all its attempts and stalls
// back, and no longer expires; a scheduled one is only brought forward. A job in a
// [Sequence] still waits for its turn, and a finished one joins its sequence at the back.
// A finished job that had to wait for others waits for them again. A job with steps goes on from
// the one that failed, unless it had succeeded.
//
// It returns [ErrWrongState] for a job that is ready, running, or waiting for others. It also does for a finished job
// with a [Unique] name, unless the name is free and this job is the latest to have had it.
func (c *Client) Retry(ctx context.Context, id int64) error { return c.applyOne(ctx, ActionRetry, id) }

// Restart is [Client.Retry] for a finished job that is to run from the start. It drops the job's steps,
// signals, checkpoint and progress.
func (c *Client) Restart(ctx context.Context, id int64) error {
	return c.applyOne(ctx, ActionRestart, id)
}

// Cancel ends a waiting job. A running job, in any process, has its context
// ended, and is cancelled when its handler returns, unless that returns nil. For
// a job that has finished it returns [ErrWrongState].
func (c *Client) Cancel(ctx context.Context, id int64) error {
	return c.applyOne(ctx, ActionCancel, id)
}

// Delete removes a job and its history. If it is running, its context is ended.
func (c *Client) Delete(ctx context.Context, id int64) error {
	return c.applyOne(ctx, ActionDelete, id)
}

// Urge makes a waiting job [Urgent]. It does not make a scheduled job due, as [Client.Retry] does.
// For a job that is running or has finished it returns [ErrWrongState].
func (c *Client) Urge(ctx context.Context, id int64) error {
	if err := c.order.Require(ctx); err != nil {
		return fmt.Errorf("urge job %d: %w", id, err)
	}
	return c.applyOne(ctx, ActionUrge, id)
}

// Action is what [Client.Apply] does to each job.
type Action string

// The actions do what the methods of the same names do.
const (
	ActionRetry   Action = "retry"
	ActionCancel  Action = "cancel"
	ActionDelete  Action = "delete"
	ActionUrge    Action = "urge"
	ActionRestart Action = "restart"
)

func (a Action) inStore() (store.Action, error) {
	switch a {
	case ActionRetry:
		return store.RetryJob, nil
	case ActionCancel:
		return store.CancelJob, nil
	case ActionDelete:
		return store.DeleteJob, nil
	case ActionUrge:
		return store.UrgeJob, nil
	case ActionRestart:
		return store.RestartJob, nil
	}
	return 0, valid.Errorf("action", "%q is not retry, restart, cancel, delete or urge", a)
}

func (c *Client) applyOne(ctx context.Context, a Action, id int64) error {
	action, _ := a.inStore() // The callers pass constants.
	done, err := c.store.Apply(ctx, action, []int64{id}, nil)
	if err != nil {
		return fmt.Errorf("%s job %d: %w", a, id, err)
	}
	if len(done) == 1 {
		c.flows.Nudge(ctx)
		return nil
	}

	// The store has passed over the job. Find out why.
	job, err := c.Get(ctx, id)
	if err != nil {
		return err
	}
	if a == ActionRetry && job.Held {
		return fmt.Errorf("cannot retry job %d: %w: it waits for other jobs", id, ErrWrongState)
	}
	if action.IsRetry() && job.State.Final() && job.Unique != "" {
		return fmt.Errorf("cannot retry job %d: %w: its unique name has passed to another job", id, ErrWrongState)
	}
	return fmt.Errorf("cannot %s job %d: %w: it is %s", a, id, ErrWrongState, job.State)
}

// Bulk asks for one action on many jobs.
type Bulk struct {
	Action Action
	// Filter selects the jobs, among those that the action applies to. A retry
	// leaves out scheduled and succeeded jobs, unless it names their ids or states.
	// Its Limit counts only the jobs that are acted on.
	Filter Filter
	// All must be set for a filter that selects every job, so that a filter
	// that was left unset cannot empty the store.
	All bool
	// DryRun changes nothing. It counts and passes over the same jobs as the action would.
	DryRun bool
	// Progress, if set, is called with the count so far.
	Progress func(done int)
	// PassedOver, if set, is called for each selected job that is left as it is: one whose
	// unique name prevents a retry, one that has changed meanwhile, or one in Filter.IDs that
	// is missing or in the wrong state. The reason wraps [ErrWrongState] or [ErrNotFound].
	PassedOver func(id int64, reason error)
}

// Apply carries out b and returns how many jobs it acted on, also with an error.
// It works in small atomic batches, and leaves alone the jobs added meanwhile.
func (c *Client) Apply(ctx context.Context, b Bulk) (done int, err error) {
	action, err := b.Action.inStore()
	if err != nil {
		return 0, err
	}
	filter, err := b.Filter.inStore()
	if err != nil {
		return 0, err
	}
	if filter.HasEmptyList() {
		return 0, nil
	}
	if !b.All && len(filter.IDs) == 0 && !filter.Sifts() && len(b.Filter.entries()) == 0 {
		return 0, valid.Errorf("filter", "it selects every job; set All if that is meant")
	}
	if action == store.UrgeJob {
		if err := c.order.Require(ctx); err != nil {
			return 0, fmt.Errorf("urge jobs: %w", err)
		}
	}

	request := bulk.Request{
		Action:     action,
		Verb:       string(b.Action),
		Filter:     filter,
		Meta:       b.Filter.entries(),
		DryRun:     b.DryRun,
		Progress:   b.Progress,
		PassedOver: b.PassedOver,
	}
	if len(request.Meta) == 0 {
		request.Expected = expectedIDs(filter)
	}
	request.Filter.States = statesToSearch(action, filter)
	if len(request.Filter.States) == 0 {
		return 0, nil
	}
	if !b.DryRun {
		defer c.flows.Nudge(ctx)
	}
	return bulk.Apply(ctx, c.store, request)
}

// statesToSearch returns the states in which a bulk action looks for jobs.
func statesToSearch(action store.Action, filter store.Filter) []store.State {
	byID := len(filter.IDs) > 0
	var states []store.State
	switch {
	case len(filter.States) > 0:
		states = slices.Clone(filter.States)
	case action.IsRetry() && !byID:
		states = []store.State{store.Failed, store.Cancelled, store.Expired}
	default:
		states = slices.Clone(store.States)
	}
	if byID { // A job that is named is read even in the wrong state, so that this can be reported.
		return states
	}
	return slices.DeleteFunc(states, func(s store.State) bool { return !action.Accepts(s, nil) })
}

// expectedIDs returns a filter's ids if it has no other condition.
// Such a job can fail to match only by being missing.
func expectedIDs(filter store.Filter) []int64 {
	ids := filter.IDs
	filter.IDs = nil
	if filter.Sifts() || filter.After != 0 {
		return nil
	}
	return ids
}

// CancelUnique cancels the waiting job that has a [Unique] name, and returns its id. If
// there is none it returns [ErrNotFound], or [ErrWrongState] if the name's job is running.
//
// If jobs of several kinds wait under the name, it cancels them all and returns the
// latest one's id. [Client.CancelUniqueOf] chooses among them.
func (c *Client) CancelUnique(ctx context.Context, queue, key, name string) (int64, error) {
	ids, err := c.CancelUniqueOf(ctx, queue, key, name)
	if err != nil {
		return 0, err
	}
	return ids[len(ids)-1], nil
}

// CancelUniqueOf is [Client.CancelUnique] for the jobs of some kinds, or of every kind if none
// is given. As in a [Filter], a slice of kinds that is empty and not nil matches no job.
// It returns the ids of all that it has cancelled, in order, also with an error.
func (c *Client) CancelUniqueOf(ctx context.Context, queue, key, name string, kinds ...string) ([]int64, error) {
	err := cmp.Or(
		valid.Name("queue", queue),
		valid.Key("key", key),
		valid.Name("unique name", name),
		valid.Each(kinds, func(kind *string) error { return valid.Name("kind", *kind) }),
	)
	if err != nil || store.IsEmpty(kinds) {
		return nil, err
	}
	cancelled, err := bulk.CancelUnique(ctx, c.store, store.Path{Queue: queue, Key: key, Name: name}, kinds)
	slices.Sort(cancelled)
	if err != nil {
		return cancelled, fmt.Errorf("cancel %q of key %q in queue %q: %w", name, key, queue, err)
	}
	return cancelled, nil
}
