package store

import (
	"time"

	"github.com/weir/weir/internal/store/fair"
)

// Want asks for jobs from a queue, and for the queue's [Status].
type Want struct {
	Queue string
	// Count is the most jobs to claim. They come in order of priority, and then in the
	// order that package fair defines. A Count of 0 asks for the status alone.
	Count int
	// Slots, from 0 to Count, is how many of the jobs have a free slot waiting. The store
	// marks the first Slots jobs as started, except any that must run alone. The others
	// are prefetched, as far as [Meter.Prefetchable] allows.
	Slots int
	// SlotBytes stops the claiming once the jobs given slots add up to this size. So the
	// first job is claimed however large it is. A store that knows sizes only roughly
	// may stop sooner. 0 means no limit.
	SlotBytes int
	// Bytes bounds the total size of the prefetched jobs. A store may prefetch fewer
	// than would fit, to keep its call short.
	Bytes int
	// Ahead makes jobs that are [Job.Fresh] count as due this much sooner. They join
	// their lanes, where any worker can claim them. A worker that gets a job earlier
	// than it asked for releases it.
	Ahead time.Duration
	// Run is for a worker that runs jobs in batches. The key that goes next gets a run of
	// up to this many jobs in a row. It is charged for each job, so shares do not change.
	// Claiming stops before a run that Count would cut short. If Run is above 1, no job that
	// needs a permit is prefetched.
	//
	// Unless Run is 0, the store also fills in [Status.BlockedFor] and [Status.KeyBlocks].
	Run int

	Steering
}

// Limit lowers the want to the capacity that its queue's limits leave.
func (w *Want) Limit(capacity int) {
	w.Count = min(w.Count, capacity)
	w.Run = min(w.Run, max(1, capacity))
}

// MaxPromote is the most due jobs that one [Want] moves into their lanes, in order of
// due time and then of id. It is also the most lanes that one Want unblocks. A store
// may use a lower number, but not one below the want's Slots.
const MaxPromote = 1000

// Status answers a [Want]. It has the claims, and describes the queue as the exchange left it.
type Status struct {
	Claims []Claim
	// Weights has the weights of the claims' keys, except for those that are [fair.One].
	Weights map[string]fair.Weight `cbor:",omitempty"`

	// Ready and Priority take no account of the want's steering.
	Ready    int   // how many jobs of Priority could be claimed now
	Priority int16 // the most urgent priority that has such jobs
	Running  int   // the queue's running jobs, across all workers
	// Behind counts the ready jobs that Ready leaves out, because they are less urgent or a limit holds them back.
	Behind int `cbor:",omitempty"`

	Scheduled bool          // some job is waiting for its time; successors do not count
	DueIn     time.Duration // how long until the want would find the first one due; 0 if it is overdue

	Throttled bool          // some ready jobs are waiting for a rate, or for a snoozed key
	OpensIn   time.Duration // how long until the first of them may be claimed
	StoreFull bool          // ready jobs are waiting for the store to have space for their results

	TookPermits bool          `cbor:"Seated"` // some of the claims took permits
	NeedsSlot   bool          // claiming stopped at a job that its limits do not let be prefetched
	Spacing     time.Duration // the shortest [Rate.Spacing] that applies to the claims, or 0

	// These three fields are set only if the want has a Peek, and the queue has a runnable lane and is
	// not paused. Its own limits make no difference.
	//
	// Lanes has the first runnable lanes of all priorities, in the order in which they would be served.
	// It ends with the Peek-th lane of a key that is not skipped. A skipped key has only its first lane listed.
	Lanes      []LaneStatus `cbor:",omitempty"`
	BandWeight fair.Weight  `cbor:",omitempty"` // the [fair.Band.Weight] at the priority of the last of Lanes
	ShareJobs  bool         `cbor:",omitempty"` // the queue's setting

	// These two fields are set only if the want has a Run.
	BlockedFor time.Duration // for how long the queue's own limits let no job start
	KeyBlocks  []KeyBlock    // the blocked keys among the claims' keys, in order of key
}

// Await records that a job is scheduled for runAt, and that the want would find it due
// sooner by ahead. The status keeps the earliest such job. A zero runAt is ignored.
func (s *Status) Await(runAt time.Time, ahead time.Duration, now time.Time) {
	if runAt.IsZero() {
		return
	}
	dueIn := max(0, runAt.Sub(now)-ahead)
	if !s.Scheduled || dueIn < s.DueIn {
		s.Scheduled = true
		s.DueIn = dueIn
	}
}

// Throttle records that ready jobs must wait until a time, in Unix microseconds.
// An until of 0 is ignored.
func (s *Status) Throttle(until, now int64) {
	if until != 0 {
		s.Throttled = true
		s.OpensIn = time.Duration(max(0, until-now)) * time.Microsecond
	}
}

// ClaimRef identifies one claim of one job.
type ClaimRef struct {
	ID    int64
	Queue string
	Token int64 // the [Request.Number] of the exchange that made the claim
}

// Claim is a job as the worker that has claimed it sees it. Fields that [Job] also has
// mean the same here. Durations are measured from the moment of the claim.
type Claim struct {
	ID int64
	Body
	Started    bool // the store has recorded the job's start
	Spent      int
	Stalls     int
	Suspect    bool
	Checkpoint []byte
	Attached   bool `cbor:",omitempty"`
	CreatedAt  time.Time
	Waited     time.Duration // how long ago the job fell due
	DueIn      time.Duration // how long until it is due, if it was claimed early
	Expires    bool          // the job has an expiry time
	ExpiresIn  time.Duration // zero or negative once it has expired

	// StartWithin, unless it is 0, is how soon the job must start. Package gate sets it, and no store does.
	StartWithin time.Duration `cbor:"-"`
}

// Size returns how much the claim counts against [Want.Bytes] or [Want.SlotBytes].
func (c *Claim) Size() int { return len(c.Payload) + len(c.Meta) + len(c.Checkpoint) }

// LastAttempt reports whether a failure would end the job.
func (c *Claim) LastAttempt() bool { return c.Spent+1 >= c.Policy.Attempts }

// Alone reports whether the job must run alone, because it has stalled before and one
// more stall would fail it. It may be what kills its workers.
func (c *Claim) Alone() bool { return c.Stalls > 0 && c.Stalls >= c.Policy.MaxStalls }

// Watched reports whether the store must know of the job's start before it
// runs, because a stall that went unseen would matter.
func (c *Claim) Watched() bool { return c.Suspect || c.Stalls >= c.Policy.MaxStalls }
