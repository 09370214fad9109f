package weir

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/valid"
)

// Unique gives the job a name within its queue and key. The name is taken while a job
// that has it is unfinished, and [OnDuplicate] says what then becomes of another. Two
// jobs with one name never run at once.
func Unique(name string) Option {
	return Option{func(s store.Spec) (store.Spec, error) {
		s.Unique.Name = name
		return s, valid.Name("unique name", name)
	}}
}

// UniqueFor keeps the job's name taken for d after it has succeeded, even if the job
// is pruned sooner. Any job with that name is then skipped. The default is 0.
func UniqueFor(d time.Duration) Option {
	return Option{func(s store.Spec) (store.Spec, error) {
		s.Unique.Period = d.Truncate(time.Microsecond)
		return s, nil
	}}
}

// Duplicate is what to do with a job whose name an unfinished job has.
type Duplicate string

// With Replace and Throttle, a waiting job is cancelled and the new one has a new id. A
// running job goes on and the new one waits for it, and replaces it if it would run again.
const (
	Skip     Duplicate = "skip"     // keep the earlier job
	Replace  Duplicate = "replace"  // take the new job, and its time
	Throttle Duplicate = "throttle" // take the new job, at the time of the one that it replaces
)

var duplicates = []Duplicate{store.Skip: Skip, store.Replace: Replace, store.Throttle: Throttle}

// OnDuplicate says what to do if the job's [Unique] name is taken. The default is [Skip].
func OnDuplicate(d Duplicate) Option {
	return Option{func(s store.Spec) (store.Spec, error) {
		if s.OnDuplicate = store.OnDuplicate(slices.Index(duplicates, d)); s.OnDuplicate < 0 {
			return s, valid.Errorf("on-duplicate", "%.40q is not skip, replace or throttle", d)
		}
		return s, nil
	}}
}

// MaxWait bounds how long jobs that [Replace] each other put off the work. The job is
// due no later than d after the first of them was added. The default, 0, is no bound.
func MaxWait(d time.Duration) Option {
	return Option{func(s store.Spec) (store.Spec, error) {
		s.MaxWait = d.Truncate(time.Microsecond)
		return s, nil
	}}
}

// Outcome says what an enqueue did with a job.
type Outcome string

// The outcomes. A job with no [Unique] name is always added.
const (
	Added    Outcome = "added"
	Skipped  Outcome = "skipped"  // the receipt has the id of the job that has the name
	Replaced Outcome = "replaced" // it was added in place of a waiting job
)

// CancelUnique cancels the waiting job that has a [Unique] name, and returns its id. If
// there is none it returns [ErrNotFound], or [ErrWrongState] if the name's job is running.
func (c *Client) CancelUnique(ctx context.Context, queue, key, name string) (int64, error) {
	if err := cmp.Or(valid.Name("queue", queue), valid.Key("key", key), valid.Name("unique name", name)); err != nil {
		return 0, err
	}
	for tried := int64(0); ; { // the job can be replaced between the two calls
		id, err := c.store.Holder(ctx, queue, key, name)
		var done []int64
		switch {
		case err != nil:
		case id == 0:
			err = ErrNotFound
		case id == tried:
			err = fmt.Errorf("%w: job %d is running", ErrWrongState, id)
		default:
			done, err = c.store.Apply(ctx, store.CancelJob, []int64{id}, []store.State{store.Scheduled, store.Ready})
		}
		if err != nil {
			return 0, fmt.Errorf("cancel %q of key %q in queue %q: %w", name, key, queue, err)
		}
		if tried = id; len(done) == 1 {
			return id, nil
		}
	}
}
