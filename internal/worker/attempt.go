package worker

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
)

// Handler runs a job. It returns the job's result, which may be nil, or else an error: see [judge].
type Handler func(ctx context.Context, attempt Attempt) (result []byte, err error)

// AnyKind is the key in [Config.Handlers] of the handler for the kinds that have none of their own.
const AnyKind = ""

// Attempt is a running job as its handler sees it. Its methods are safe for concurrent use.
type Attempt struct {
	// Job must not be changed.
	Job    *dispatch.Job
	worker *worker
}

// ReportProgress has the job's progress stored with one of the next exchanges.
func (a Attempt) ReportProgress(progress []byte) {
	a.worker.update(func(d *dispatch.Dispatcher) { d.Progress(a.Job, progress, time.Now()) })
}

// SaveCheckpoint has a checkpoint stored. The channel receives nil once it is durable, or else an error.
func (a Attempt) SaveCheckpoint(checkpoint []byte) <-chan error {
	saved := make(chan error, 1)
	a.worker.update(func(d *dispatch.Dispatcher) { d.Checkpoint(a.Job, checkpoint, saved, time.Now()) })
	return saved
}

// CorrectCost says what the job has really cost in a named limit. That counts once the run has ended.
func (a Attempt) CorrectCost(limit string, cost int64) {
	a.worker.update(func(*dispatch.Dispatcher) { a.Job.CorrectCost(limit, cost) })
}

// CompleteIn makes the job's success part of the application's transaction.
func (a Attempt) CompleteIn(ctx context.Context, tx store.Tx, result []byte) error {
	var lease int64
	var success store.Outcome
	a.worker.update(func(d *dispatch.Dispatcher) { lease, success = d.Success(a.Job, time.Now()) })
	success.Result = result
	return a.worker.store.Complete(ctx, tx, lease, &success)
}

// JoinBatch waits for other jobs to form a batch with, and returns the error of the batch's call.
// value is passed on to that call. If ctx ends before the call begins, JoinBatch returns its cause.
func (a Attempt) JoinBatch(ctx context.Context, handler *BatchHandler, value any) error {
	return a.worker.batcher.join(handler, BatchMember{Context: ctx, Value: value, job: a.Job})
}
