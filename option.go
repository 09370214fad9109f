package weir

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Option sets something about a job: for all of a kind in [Define], or for one
// in [Kind.Enqueue] and [Kind.Spec]. The last one of a sort wins. Options are
// stored with the job, so every worker treats it alike. The zero Option does nothing.
type Option struct {
	apply func(store.Spec) (store.Spec, error)
	link  func(*flow.Links) error // see link.go
}

// Queue puts the job in the named queue, in place of the one named after its
// kind. Kinds that should share their fairness and settings name the same queue.
func Queue(name string) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Queue = name
		return s, nil
	}}
}

// Key names the tenant that the job belongs to. A queue's keys share its
// workers in proportion to their weights. The default is "", a key like any other.
func Key(key string) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Key = key
		return s, nil
	}}
}

// Priority makes the job start before all jobs with a higher number. It ranges
// from -32768 to 32767, and the default is 0.
func Priority(n int) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Priority = int16(n)
		return s, valid.Range("priority", n, math.MinInt16, math.MaxInt16)
	}}
}

// Urgent puts the job ahead of the waiting jobs that have its queue, key and priority, and behind earlier
// urgent ones. Its key gets no more than its share, so other keys lose nothing. The job stays urgent when it
// is retried. It does not start before it is due, nor before its turn in a [Sequence].
func Urgent() Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Urgent = true
		return s, nil
	}}
}

// Sequence puts the job in the named sequence of its queue and key. The jobs of a sequence run one at a
// time, in the order in which they were added. Each waits until the one before it has finished, in whatever
// state, so a job that waits to retry holds back its sequence. The key's other jobs and sequences go on.
//
// A job in a sequence cannot [Replace] or [Throttle] its duplicates.
func Sequence(name string) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Sequence = name
		return s, valid.Name("sequence", name)
	}}
}

// Cost says how much of a named limit a run of the job uses, in such units as tokens or bytes: see [LimitSettings].
// It ranges from 0 to 10^12, and the default is 1. A job can have a cost for each limit that its queue uses.
// A cost that is more than the limit ever allows is refused. A handler can correct it with [Run.SetCost].
func Cost(limit string, n int) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		err := enqueue.SetCost(&s, limit, int64(n))
		return s, err
	}}
}

// Delay makes the job due d after it is added, by the store's clock. A negative
// d means now. It replaces [At].
func Delay(d time.Duration) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Delay = max(0, d)
		s.At = time.Time{}
		return s, nil
	}}
}

// At makes the job due at t, by the store's clock. A t in the past means now.
// It replaces [Delay].
func At(t time.Time) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Delay = 0
		s.At = t
		return s, nil
	}}
}

// Expire ends the job as expired, in place of any start or retry that would come
// more than d after it was first due. It does not stop a run. The default, 0, is never.
func Expire(d time.Duration) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Expire = d
		return s, nil
	}}
}

// Attempts is how many runs may fail before the job does. The default is 25.
// Snoozes, shutdowns and stalls spend none.
func Attempts(n int) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Policy.Attempts = n
		return s, nil
	}}
}

// Backoff is the wait after the first failure. It doubles with each further one,
// up to 6 hours or d, whichever is longer, and up to a quarter is added at random.
// The default is 1 second.
func Backoff(d time.Duration) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Policy.Backoff = d
		return s, nil
	}}
}

// Timeout ends the handler's context d after each start. The default, 0, is never.
func Timeout(d time.Duration) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Policy.Timeout = d
		return s, nil
	}}
}

// MaxStalls is how many times the job may start and then be lost with its worker.
// One more fails it. The default is 3. With Attempts(1), MaxStalls(0) means that
// the job runs at most once.
func MaxStalls(n int) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Policy.MaxStalls = n
		return s, nil
	}}
}

// Meta adds an entry to the job's metadata, for such things as a trace's
// context. All entries together may take 16 KiB.
func Meta(name, value string) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		err := enqueue.SetMeta(&s, name, value)
		return s, err
	}}
}

// Unique gives the job a name within its kind, queue and key. The name is taken while a job
// that has it is unfinished, and [OnDuplicate] says what then becomes of another. Two
// jobs with one name never run at once. Jobs of different kinds do not affect each other.
func Unique(name string) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Unique.Name = name
		return s, valid.Name("unique name", name)
	}}
}

// UniqueFor keeps the job's name taken for d after it has succeeded, even if the job
// is pruned sooner. Any job with that name is then skipped. The default is 0.
func UniqueFor(d time.Duration) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.Unique.Period = d.Truncate(time.Microsecond)
		return s, nil
	}}
}

// Duplicate is what to do with a job whose name an unfinished job has.
type Duplicate string

// With Replace and Throttle, an earlier job that is waiting is cancelled, and the new job has a new
// id. An earlier job that is running goes on, and the new job waits for it. If the earlier job would
// then run again, the new job replaces it.
const (
	// Skip keeps the earlier job, and does not add the new one.
	Skip Duplicate = "skip"
	// Replace adds the new job, which is due at its own time.
	Replace Duplicate = "replace"
	// Throttle adds the new job, which is due when the one that it replaces was.
	// It does not take over a backoff or a snooze.
	Throttle Duplicate = "throttle"
)

var duplicates = []Duplicate{store.Skip: Skip, store.Replace: Replace, store.Throttle: Throttle}

// OnDuplicate says what to do if the job's [Unique] name is taken. The default is [Skip].
func OnDuplicate(d Duplicate) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.OnDuplicate = store.OnDuplicate(slices.Index(duplicates, d))
		if s.OnDuplicate < 0 {
			return s, valid.Errorf("on-duplicate", "%.40q is not skip, replace or throttle", d)
		}
		return s, nil
	}}
}

// MaxWait bounds how long jobs that [Replace] each other put off the work. The job is
// due no later than d after the first of them was added. The default, 0, is no bound.
func MaxWait(d time.Duration) Option {
	return Option{apply: func(s store.Spec) (store.Spec, error) {
		s.MaxWait = d.Truncate(time.Microsecond)
		return s, nil
	}}
}
