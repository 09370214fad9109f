// Package runs keeps the state of "weir run" in a store, so that a run can be resumed and joined.
//
// A run is a queue with a job for each record of the input, and an internal record that says which process owns the
// run. The owner reads the input and prints the output. Any worker can run the jobs. A command is never stored, only
// its hash: a worker runs what its own user has typed.
//
// What carries over from one owner to the next is the jobs that have succeeded. The next owner deletes the others,
// and adds a job for each record of its own input that has no success. So only today's input is ever run, with
// today's options.
package runs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// keepFor is how long a run that has not finished can be resumed.
const keepFor = 30 * 24 * time.Hour

// kindPrefix begins the kind of every job that belongs to a run.
const kindPrefix = "run:"

// Kind returns the kind of the jobs that are meant for a command line.
func Kind(command []string) string { return kindPrefix + hash(command) }

// DefaultName returns the name for a run that has been given none, from all that identifies it.
func DefaultName(identity ...string) string { return "run-" + hash(identity) }

func hash(words []string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", words)))
}

// CheckName refuses a name that a run cannot have.
func CheckName(name string) error {
	return cmp.Or(valid.Name("name", name), valid.Size("name", []byte(name), valid.MaxName-len(outputSuffix)))
}

// Config describes a run.
type Config struct {
	Store  store.Store
	Client *weir.Client

	// Name is also the name of the run's queue.
	Name string
	// OrNext says what to do if a live process owns the run: to take the name with a number after it, or to fail.
	OrNext bool
	// Kind is what [Kind] returns for the command.
	Kind string
	// Worker is the name of this process's worker.
	Worker string
	// Fresh discards what an earlier owner has done.
	Fresh bool
	// Rate limits how often jobs start, unless it is zero.
	Rate weir.Rate
	// Say tells the user of a wait.
	Say func(format string, args ...any)
}

// A Run is a run that this process owns. It must be ended with [Run.Release] or [Run.Remove].
type Run struct {
	Config
	// Resumed is nil unless the run goes on from an earlier owner's work.
	Resumed *Resumed

	owner   int64
	earlier map[digest][]int64 // the ids of the earlier jobs that no record has matched yet

	added      atomic.Int64
	isRetained atomic.Bool
}

// Begin makes this process the owner of a run, which it creates or resumes.
func Begin(ctx context.Context, config Config) (*Run, error) {
	r := &Run{Config: config, owner: store.RandomID()}
	previous, err := r.acquire(ctx)
	if err != nil {
		return nil, err
	}
	// Taking over a large run takes longer than its owner may be silent.
	stopRenewing := r.KeepOwning(ctx, func(error) {})
	err = r.prepare(ctx, previous)
	stopRenewing()
	if err != nil {
		return nil, errors.Join(err, r.disown(context.WithoutCancel(ctx)))
	}
	return r, nil
}

// prepare makes the run's queue ready for this owner's jobs.
func (r *Run) prepare(ctx context.Context, previous state) error {
	var err error
	if r.Fresh || !previous.Resumable || previous.Kind != r.Kind {
		err = r.deleteAll(ctx)
	} else {
		err = r.resume(ctx, previous)
	}
	if err != nil {
		return err
	}

	hasRate := r.Rate.Count > 0
	err = r.update(ctx, func(s *state) {
		s.Kind = r.Kind
		s.Resumable = true
		s.HasRate = s.HasRate || hasRate
	})
	switch {
	case err != nil:
		return err
	case hasRate:
		return r.Client.SetQueue(ctx, r.Name, weir.QueueSettings{Rate: r.Rate})
	}
	return r.liftRate(ctx, previous)
}

// liftRate removes the queue's rate, if it was an owner that set it.
func (r *Run) liftRate(ctx context.Context, s state) error {
	if !s.HasRate {
		return nil
	}
	return r.Client.SetQueue(ctx, r.Name, weir.QueueSettings{Rate: weir.Rate{Count: weir.NoLimit}})
}

// retain keeps the queue's successes from being pruned while the run can be resumed. A store remembers that setting
// for good, so a run that finishes quickly does without it.
func (r *Run) retain(ctx context.Context) error {
	if r.isRetained.Load() {
		return nil
	}
	err := r.Client.SetQueue(ctx, r.Name, weir.QueueSettings{Keep: keepFor, KeepCount: weir.NoLimit})
	r.isRetained.Store(err == nil)
	return err
}

// Withdraw deletes the jobs that are waiting, so that no worker starts another.
func (r *Run) Withdraw(ctx context.Context) error {
	if err := r.checkOwner(ctx); err != nil {
		return err
	}
	return r.deleteJobs(ctx, r.Name, store.Scheduled, store.Ready)
}

// Release leaves the run in the store, for the next owner to resume.
func (r *Run) Release(ctx context.Context) error {
	return cmp.Or(r.Withdraw(ctx), r.retain(ctx), r.disown(ctx))
}

// Remove deletes the run, so that the next one of its name starts afresh.
func (r *Run) Remove(ctx context.Context) error {
	var last state
	err := r.update(ctx, func(s *state) {
		s.Resumable = false // If this process dies now, the next owner must not resume from half of the jobs.
		last = *s
	})
	if err != nil {
		return err
	}
	stopRenewing := r.KeepOwning(ctx, func(error) {})
	err = cmp.Or(r.deleteAll(ctx), r.liftRate(ctx, last))
	stopRenewing()
	if err != nil {
		return err
	}
	return r.deleteRecord(ctx)
}

func (r *Run) deleteAll(ctx context.Context) error {
	if err := r.deleteJobs(ctx, r.Name); err != nil {
		return err
	}
	return r.deleteJobs(ctx, r.Name+outputSuffix)
}

// deleteJobs deletes a queue's jobs that are in some states, or in any state. It leaves those that belong to no run.
func (r *Run) deleteJobs(ctx context.Context, queue string, states ...store.State) error {
	for jobs, err := range store.Pages(ctx, r.Store, store.Filter{Queues: []string{queue}, States: states, Brief: true}) {
		if err != nil {
			return err
		}
		var ids []int64
		for i := range jobs {
			if belongsToRun(&jobs[i]) {
				ids = append(ids, jobs[i].ID)
			}
		}
		if err := r.delete(ctx, ids, states...); err != nil {
			return err
		}
	}
	return nil
}

// delete deletes up to a page of jobs, if they are still in one of the states.
func (r *Run) delete(ctx context.Context, ids []int64, states ...store.State) error {
	if len(ids) == 0 {
		return nil
	}
	if _, err := r.Store.Apply(ctx, store.DeleteJob, ids, states); err != nil {
		return fmt.Errorf("delete the jobs of run %s: %w", r.Name, err)
	}
	return nil
}

func belongsToRun(job *store.Job) bool { return strings.HasPrefix(job.Kind, kindPrefix) }

// persist calls f until it succeeds, so that a run outlasts a short outage of its store.
func persist(ctx context.Context, f func() error) error {
	const (
		pause    = 500 * time.Millisecond
		patience = time.Minute
	)
	for began := time.Now(); ; {
		err := f()
		if err == nil || isRefusal(err) || time.Since(began) > patience || !sleep(ctx, pause) {
			return err
		}
	}
}

// isRefusal reports whether the store has answered, and would answer the same again.
func isRefusal(err error) bool {
	_, isInvalid := errors.AsType[*weir.InvalidError](err)
	return isInvalid || store.Cause(err) != nil || errors.Is(err, store.ErrDenied) ||
		errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrClosed)
}

// sleep reports false if ctx has ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
