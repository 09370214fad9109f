package dispatch

import (
	"errors"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/share"
)

// The causes with which a dispatcher calls [Job.Stop].
var (
	ErrCancelled = errors.New("the job was cancelled")
	ErrShutdown  = errors.New("the worker is shutting down")
	ErrLeaseLost = errors.New("the worker lost its lease")
)

// The errors with which weir's own handlers say that a run went wrong because of the
// worker, not the job. The job goes back to its old place, with no attempt spent.
var (
	// ErrNotStarted means that no part of the job was done. The worker runs fewer jobs for a while.
	ErrNotStarted = errors.New("the worker could not start the job")
	// ErrInterrupted means that whatever is stopping the worker has also ended the run.
	ErrInterrupted = errors.New("the run was ended along with its worker")
)

// Job is a claimed job on its way through a worker.
type Job struct {
	store.Claim
	// Arrived is when the claim reached the worker.
	Arrived time.Time
	// Stop tells the handler to end. The owner must set it as soon as Next has returned
	// the job, before any other call of the dispatcher.
	Stop func(cause error)
	// Outcome is set by Finish.
	Outcome store.Outcome
	// Lost says that the worker no longer holds the job, so its outcome will not be recorded.
	Lost bool
	// UserData is for the owner. The dispatcher never touches it.
	UserData any

	queue        *queue
	hold         share.Hold // while it has a slot
	token        int64      // see store.ClaimRef
	began        time.Time  // when Next returned the job
	runningIndex int        // its index in Dispatcher.running
	hasPermit    bool       // it may count against a limit
	settled      bool       // it has an outcome
	report       *report    // its unconfirmed progress and checkpoint, or nil

	corrected map[string]int64 // see CorrectCost

	batched bool // its kind runs in batches
	// These two fields describe a batched job's key, as of the claim.
	keyOpensAt    time.Time // no other job of the key can be claimed before this
	keyHasBacklog bool      // other jobs of the key are ready
}

func (j *Job) ref() store.ClaimRef { return store.ClaimRef{ID: j.ID, Queue: j.Queue, Token: j.token} }

// lose stops a running job that the store may have given to another worker.
func (j *Job) lose() {
	j.Lost = true
	j.Stop(ErrLeaseLost)
}

// Interruption returns the outcome of a run that a shutdown has stopped. A job that allows
// no stall must not start twice, so it fails.
func Interruption(job *store.Claim) store.Outcome {
	if job.Policy.MaxStalls == 0 {
		return store.Outcome{
			Verdict: store.Fail,
			Error:   "its worker was shut down while it ran, and it allows no stall",
		}
	}
	return store.Outcome{Verdict: store.Interrupt}
}

// anyJob is the filter that matches every job.
func anyJob(*store.Claim) bool { return true }
