package weir

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker"
	"github.com/weir/weir/internal/worker/dispatch"
)

const (
	defaultBatchSize = 100
	defaultBatchWait = 100 * time.Millisecond
)

// Batch says how [Kind.HandleBatch] forms batches.
type Batch struct {
	// Size is the most jobs in one call. The default is 100. Each job has a slot of
	// its own, so a worker's Concurrency must be at least this.
	Size int
	// Wait is how long the first job of a call waits for others. The default is 100 ms.
	// It does not wait for jobs that a limit keeps from coming, or at the end of a drain.
	Wait time.Duration
	// SameKey gives each call the jobs of one key. Keys then take turns a call at a time.
	SameKey bool
}

// BatchJob is one job of a batch.
type BatchJob[T any] struct {
	Job[T]
	ctx     context.Context
	outcome atomic.Pointer[error]
}

// Context returns the job's own context, which has what middleware has put in it. It
// ends if this job is cancelled or times out, while the batch's goes on.
func (j *BatchJob[T]) Context() context.Context { return j.ctx }

// SetOutcome makes err the job's outcome, as if a handler of its own had returned it,
// whatever the batch's handler returns.
func (j *BatchJob[T]) SetOutcome(err error) { j.outcome.Store(&err) }

// HandleBatch returns a handler that runs many of this kind's jobs in each call of f, in order
// of id. What f returns, or its panic, is the outcome of every job that has not been given its
// own with [BatchJob.SetOutcome]. ctx ends once the contexts of all the jobs have.
//
// In all else each job is on its own: it has a slot, counts against limits, and passes through
// middleware. It counts as started while it waits for the others, but its [Timeout] starts
// with the call of f.
func (k Kind[T]) HandleBatch(b Batch, f func(ctx context.Context, jobs []*BatchJob[T]) error) Handler {
	batches := &worker.BatchHandler{
		Size:    cmp.Or(b.Size, defaultBatchSize),
		Wait:    cmp.Or(b.Wait, defaultBatchWait),
		SameKey: b.SameKey,
		Call: func(ctx context.Context, members []worker.BatchMember) error {
			jobs := make([]*BatchJob[T], len(members))
			for i, member := range members {
				jobs[i] = member.Value.(*BatchJob[T])
				jobs[i].ctx = member.Context
			}
			return f(ctx, jobs)
		},
	}

	// To the worker and to middleware, this is an ordinary handler that happens to wait.
	h := k.Handle(func(ctx context.Context, job *Job[T]) error {
		member := &BatchJob[T]{Job: *job}
		batchErr := job.attempt.JoinBatch(ctx, batches, member)
		if own := member.outcome.Load(); own != nil {
			return *own
		}
		return batchErr
	})
	h.batches = batches
	h.err = cmp.Or(
		h.err,
		valid.Range("batch size", batches.Size, 1, valid.MaxCount),
		valid.Duration("batch wait", batches.Wait),
	)
	if f == nil {
		h.run = nil // The worker refuses a handler that has no function.
	}
	return h
}

// planBatches tells the dispatcher how many jobs of one key each kind and queue needs in a row.
// Until it has seen a queue's jobs, it assumes that they are for the handlers whose own
// queue that is. A queue that is no handler's own may have jobs for any of them.
func planBatches(config *dispatch.Config, handlers []Handler) {
	config.Batches = map[string]int{}
	config.Runs = map[string]int{}
	longest := 0
	for _, h := range handlers {
		inARow := 1
		if h.batches != nil {
			if h.batches.SameKey {
				inARow = h.batches.Size
			}
			for _, kind := range h.kinds() {
				config.Batches[kind] = inARow
			}
		}
		longest = max(longest, inARow)
		for _, queue := range h.queues() {
			config.Runs[queue] = max(config.Runs[queue], inARow)
		}
	}
	for _, queue := range config.Worker.Queues {
		config.Runs[queue] = cmp.Or(config.Runs[queue], longest)
	}
}
