package store

import "time"

// Request carries all that a worker has to tell the store since its last exchange,
// and asks for more jobs. The store acts on it in this order:
//
//  1. It renews or opens the lease.
//  2. It releases the jobs claimed by exchanges after LastReply. The worker never
//     received those claims, so the jobs count as not started.
//  3. It records Starts, Reports, and the successes among Outcomes.
//  4. It records the other Outcomes.
//  5. For each of Wants, it moves due jobs into their lanes, unblocks the keys
//     whose wait is over, applies the charges, and then claims.
//  6. It closes the lease, if Close is set.
//
// A step that frees or takes a permit ends with a [Key.Recompute] of the keys
// concerned. A step that ends claims then lets those jobs' successors take over:
// see [Unique].
//
// A start, report or outcome changes nothing unless the lease still holds the job
// with the same token. So a worker can safely send it again.
type Request struct {
	// Lease identifies the worker's lease. The worker draws it with [RandomID].
	Lease int64
	// TTL is how long the lease is to last from now. It is at least [MinTTL].
	TTL time.Duration
	// Worker is set until the lease's first reply arrives. If the store does not know
	// the lease, it opens it when Worker is set, and otherwise reports it lost.
	Worker *Worker

	// Number starts at 1, and rises with every request of a lease. It becomes the
	// token of the claims that the request makes.
	Number int64
	// LastReply is the Number of the latest request whose reply arrived, or 0.
	LastReply int64 `cbor:"Heard"`

	Starts   []ClaimRef // jobs that have started since they were claimed
	Reports  []Report
	Outcomes []Outcome // at most one for each claim
	Wants    []Want    // at most one for each queue

	// MaxClaims, unless it is 0, bounds the claims of all Wants together. Each want gets what the earlier ones have
	// left. A store with partitions applies it to each partition, and a server of the first release ignores it.
	MaxClaims int `cbor:",omitempty"`

	// Survey asks for [Reply.Occupied]. That costs much less than a want for each of many queues.
	Survey bool `cbor:",omitempty"`

	// Record, unless it is empty, asks for [Reply.RecordVersion]. It names a record whose Queue is "".
	Record string `cbor:",omitempty"`

	// Close ends the lease. Jobs that it still holds are treated as lost.
	Close bool
}

// WantAfter returns the want with an index as MaxClaims leaves it, once the earlier wants have claimed some jobs.
func (r *Request) WantAfter(index, claimed int) Want {
	want := r.Wants[index]
	if r.MaxClaims > 0 {
		want.Count = min(want.Count, r.MaxClaims-claimed)
		want.Slots = min(want.Slots, want.Count)
	}
	return want
}

// MinTTL is the shortest lease.
const MinTTL = 100 * time.Millisecond

// Worker describes the owner of a lease, for operators and for migrations.
type Worker struct {
	Name        string
	Queues      []string
	Concurrency int
	Format      int // the [CurrentFormat] of the worker's program
}

// Report is an update from a running job. A nil field leaves the stored value as it is.
type Report struct {
	ClaimRef
	Progress   []byte
	Checkpoint []byte
	// Attachments are added to the job. They have distinct names.
	Attachments []Attachment `cbor:",omitempty"`
}

// Outcome ends a claim. [Job.Settle] defines what each verdict does.
type Outcome struct {
	ClaimRef
	Verdict Verdict
	Ran     time.Duration // how long the handler took
	Delay   time.Duration // for Retry, Snooze, SnoozeKey, Release and Park
	Error   string        // valid UTF-8 with no NUL
	Result  []byte        // for Succeed; either nil or not empty
	// LosePlace applies to Snooze in an ordered queue. The job then does not block
	// its key while it waits, and it returns to the back of its lane.
	LosePlace bool
	// Post applies to Succeed. Unless it is nil, it is written if and when the success is recorded.
	Post *Post `cbor:",omitempty"`
}

// Took returns Ran as a store keeps it: in whole milliseconds, so that quick jobs
// can be recorded together.
func (o *Outcome) Took() time.Duration { return o.Ran.Truncate(time.Millisecond) }

// BlocksKey reports whether the outcome blocks its job's key for its Delay.
func (o *Outcome) BlocksKey() bool {
	return o.Verdict == SnoozeKey || (o.Verdict == Release && o.Delay > 0)
}

// Verdict is what a worker has decided about a job that it held.
type Verdict int

// The verdicts.
const (
	// Succeed spends an attempt, and ends the job as succeeded.
	Succeed Verdict = iota + 1
	// Fail spends an attempt, and ends the job as failed.
	Fail
	// Retry spends an attempt, and makes the job due again after [Outcome.Delay].
	Retry
	// Snooze makes the job due again after [Outcome.Delay], and spends no attempt.
	Snooze
	// SnoozeKey returns the job to its old place, and blocks its key for [Outcome.Delay].
	SnoozeKey
	// Interrupt returns a job to its old place after a shutdown has stopped its run.
	Interrupt
	// Release returns a job that never started to its old place. A job that is not
	// due yet is scheduled again. With an [Outcome.Delay] it also blocks the key, as SnoozeKey does.
	Release
	// Expire ends a job that was too late to start.
	Expire
	// Park is Snooze for a job that a [Delivery] can wake before its time: see wait.go.
	Park
)

// Reply answers a [Request].
type Reply struct {
	// LeaseLost says that a sweep has ended the lease. Nothing in the request
	// took effect, and the worker holds no job.
	LeaseLost bool
	// Queues has a status for each of the request's Wants, in the same order.
	Queues []Status
	// Surveyed says that the request had a Survey. A server of the first release ignores that.
	Surveyed bool `cbor:",omitempty"`
	// Occupied then lists the queues that have scheduled, ready or running jobs after the exchange, in order
	// of name. It leaves out none of the worker's queues, but it may leave out any other.
	Occupied []string `cbor:",omitempty"`
	// RecordVersion is the version of the request's Record at some moment of the call, or 0 if there is no such record.
	RecordVersion int64 `cbor:",omitempty"`
	// Posted says that the exchange has written to the outbox. It is a hint, which a store may also give needlessly.
	Posted bool `cbor:",omitempty"`
	// Stops lists the ids of the lease's jobs that have been cancelled or deleted, in
	// rising order. Every reply repeats an id until the job's outcome arrives.
	Stops []int64

	// Gap says that the last exchange which the store knows of was not the request's
	// LastReply. Either a reply was lost, or the store has lost its latest writes, as
	// it can in a failover.
	Gap bool
	// Held is set only with Gap. It lists the claims that the lease holds from before
	// this request, in order of id, so that the worker can reconcile its own list.
	Held []ClaimRef
}
