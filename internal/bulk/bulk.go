// Package bulk retries, cancels, deletes or urges all the jobs that a filter or a unique name selects.
// A store acts only on lists of ids, so this package finds the jobs and passes them on in batches.
package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
)

// ErrWrongState means that a job's state does not allow an action.
var ErrWrongState = errors.New("wrong state")

// Request asks for one action on many jobs.
type Request struct {
	Action store.Action
	// Verb names the action in errors.
	Verb string
	// Filter selects the jobs. It must be valid, and list the states to look in.
	// Its Limit counts only the jobs that are acted on.
	Filter store.Filter
	// Meta has entries that a job's metadata must have as well.
	Meta map[string]string
	// Expected has ids that are to be reported as missing if the filter does not find them.
	Expected []int64
	// DryRun changes nothing, but counts and passes over the same jobs as the action would.
	DryRun bool
	// Progress is called with the count so far. It may be nil.
	Progress func(done int)
	// PassedOver is called for each selected job that is left as it is. It may be nil.
	PassedOver func(id int64, reason error)
}

// Apply carries out a request, and returns how many jobs it acted on, also with an error.
// It leaves alone the jobs that are added meanwhile.
func Apply(ctx context.Context, s store.Store, request Request) (done int, err error) {
	op := &operation{
		Request: request,
		store:   s,
		limit:   cmp.Or(request.Filter.Limit, math.MaxInt),
		unseen:  map[int64]bool{},
	}
	for _, id := range request.Expected {
		op.unseen[id] = true
	}
	err = op.applyToAll(ctx)
	return op.done, err
}

// operation is the state of one call of [Apply].
type operation struct {
	Request
	store  store.Store
	limit  int
	unseen map[int64]bool // the expected ids that have not been listed yet
	done   int
}

func (op *operation) applyToAll(ctx context.Context) error {
	horizon, err := store.LastIDs(ctx, op.store)
	if err != nil {
		return err
	}
	filter := op.Filter
	filter.Limit = 0
	filter.Brief = len(op.Meta) == 0 // A brief job has no metadata.
	for jobs, err := range store.Pages(ctx, op.store, filter) {
		if err != nil {
			return err
		}
		onlyNewJobsFollow := !filter.Newest && jobs[len(jobs)-1].ID >= slices.Max(horizon)
		jobs = slices.DeleteFunc(jobs, func(j store.Job) bool {
			return !horizon.Has(j.ID) || !enqueue.HasMeta(j.Meta, op.Meta)
		})
		if err := op.applyToPage(ctx, jobs); err != nil {
			return fmt.Errorf("%s jobs: %w", op.Verb, err)
		}
		if op.Progress != nil {
			op.Progress(op.done)
		}
		if op.done == op.limit {
			return nil
		}
		if onlyNewJobsFollow {
			break
		}
	}
	op.reportMissing()
	return nil
}

// applyToPage acts on the jobs in order, until the limit is reached.
func (op *operation) applyToPage(ctx context.Context, jobs []store.Job) error {
	for len(jobs) > 0 && op.done < op.limit {
		batch := jobs[:min(len(jobs), op.limit-op.done)]
		jobs = jobs[len(batch):]
		done, err := op.act(ctx, batch)
		if err != nil {
			return err
		}
		op.done += len(done)

		slices.Sort(done)
		var passedOver []int64
		for i := range batch {
			id := batch[i].ID
			delete(op.unseen, id)
			if _, isDone := slices.BinarySearch(done, id); !isDone {
				passedOver = append(passedOver, id)
			}
		}
		if err := op.reportPassedOver(ctx, passedOver); err != nil {
			return err
		}
	}
	return nil
}

// act returns the ids of the jobs that it has acted on or, in a dry run, would have.
func (op *operation) act(ctx context.Context, jobs []store.Job) ([]int64, error) {
	var ids []int64
	var anyHasName bool
	for i := range jobs {
		if op.Action.Accepts(jobs[i].State, op.Filter.States) {
			ids = append(ids, jobs[i].ID)
			anyHasName = anyHasName || jobs[i].Unique.Name != ""
		}
	}
	switch {
	case len(ids) == 0:
		return nil, nil
	case !op.DryRun:
		return op.store.Apply(ctx, op.Action, ids, op.Filter.States)
	case op.Action.IsRetry() && anyHasName: // Only the store knows whether a name is still free.
		return op.store.Retryable(ctx, ids)
	default:
		return ids, nil
	}
}

// reportPassedOver reads the jobs again for the reasons, since a job may have changed since it was listed.
func (op *operation) reportPassedOver(ctx context.Context, ids []int64) error {
	if op.PassedOver == nil || len(ids) == 0 {
		return nil
	}
	reasons := map[int64]error{}
	for jobs, err := range store.Pages(ctx, op.store, store.Filter{IDs: ids, Brief: true}) {
		if err != nil {
			return err
		}
		for i := range jobs {
			reasons[jobs[i].ID] = op.whyPassedOver(&jobs[i])
		}
	}
	for _, id := range ids {
		op.PassedOver(id, cmp.Or(reasons[id], errMissing))
	}
	return nil
}

func (op *operation) reportMissing() {
	if op.PassedOver == nil {
		return
	}
	for _, id := range op.Expected {
		if op.unseen[id] {
			delete(op.unseen, id)
			op.PassedOver(id, errMissing)
		}
	}
}

// whyPassedOver explains why the store did not act on a job.
func (op *operation) whyPassedOver(job *store.Job) error {
	retryOfNamedJob := op.Action.IsRetry() && job.State.Final() && job.Unique.Name != ""
	if retryOfNamedJob && op.Action.Accepts(job.State, op.Filter.States) {
		return refusal{reason: "its unique name has passed to another job", cause: ErrWrongState}
	}
	return refusal{reason: "its state is " + string(job.State), cause: ErrWrongState}
}

// refusal says why an action has left a job as it is.
type refusal struct {
	reason string
	cause  error
}

func (r refusal) Error() string { return r.reason }
func (r refusal) Unwrap() error { return r.cause }

var errMissing error = refusal{reason: "there is no such job", cause: store.ErrNotFound}
