package worker

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
)

// Handler runs a job. It returns what the job's success leaves behind, or else an error: see [judge].
type Handler func(ctx context.Context, attempt Attempt) (Success, error)

// Success is what is recorded along with a job's success. Either field may be nil.
type Success struct {
	Result []byte
	Post   *store.Post
}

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
func (a Attempt) CompleteIn(ctx context.Context, tx store.Tx, success Success) error {
	lease, outcome := a.claim()
	outcome.Result = success.Result
	outcome.Post = success.Post
	return a.worker.store.Complete(ctx, tx, lease, &outcome)
}

// Attach has an attachment stored, as SaveCheckpoint does a checkpoint.
func (a Attempt) Attach(attachment store.Attachment) <-chan error {
	saved := make(chan error, 1)
	a.worker.update(func(d *dispatch.Dispatcher) { d.Attach(a.Job, attachment, saved, time.Now()) })
	return saved
}

// AttachIn makes an attachment part of the application's transaction.
func (a Attempt) AttachIn(ctx context.Context, tx store.Tx, attachment *store.Attachment) error {
	lease, outcome := a.claim()
	return a.worker.store.Attach(ctx, tx, lease, outcome.ClaimRef, attachment)
}

// claim returns the lease that holds the job, and the outcome that it would have if it succeeded now.
func (a Attempt) claim() (lease int64, success store.Outcome) {
	a.worker.update(func(d *dispatch.Dispatcher) { lease, success = d.Success(a.Job, time.Now()) })
	return lease, success
}

// FailsForGood reports whether the job would fail with no further attempt, if its handler returned err under ctx.
func (a Attempt) FailsForGood(ctx context.Context, err error) bool {
	return judge(&a.Job.Claim, err, context.Cause(ctx)).outcome.Verdict == store.Fail
}

// JoinBatch waits for other jobs to form a batch with, and returns the error of the batch's call.
// value is passed on to that call. If ctx ends before the call begins, JoinBatch returns its cause.
func (a Attempt) JoinBatch(ctx context.Context, handler *BatchHandler, value any) error {
	return a.worker.batcher.join(handler, BatchMember{Context: ctx, Value: value, job: a.Job})
}
