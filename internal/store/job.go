package store

import "time"

// State is where a job is in its life.
type State string

// The states. The last four are final.
const (
	Scheduled State = "scheduled" // waiting for a time, its predecessor or its turn
	Ready     State = "ready"     // waiting in its lane
	Running   State = "running"   // claimed by a worker, which may not have started it yet
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// States lists every state, in the order above.
var States = []State{Scheduled, Ready, Running, Succeeded, Failed, Cancelled, Expired}

// FinalStates lists the states that a job leaves only by a manual retry.
var FinalStates = []State{Succeeded, Failed, Cancelled, Expired}

// StateNames returns states as strings.
func StateNames(states []State) (names []string) {
	for _, s := range states {
		names = append(names, string(s))
	}
	return names
}

// Waiting reports whether the job has yet to be claimed.
func (s State) Waiting() bool { return s == Scheduled || s == Ready }

// Final reports whether the job has ended.
func (s State) Final() bool { return !s.Waiting() && s != Running }

// Policy says how to retry and time a job. It is stored with the job, so that
// every worker treats the job alike.
type Policy struct {
	Attempts  int           // the most attempts that the job may spend
	MaxStalls int           // how many stalls it survives
	Backoff   time.Duration // the wait after its first failure
	Timeout   time.Duration // the limit on one run; 0 means no limit
}

// DefaultPolicy is part of every stored format, because stores save space by
// leaving it out. It cannot change without a migration.
var DefaultPolicy = Policy{Attempts: 25, MaxStalls: 3, Backoff: time.Second}

// Body is the part of a job that never changes.
type Body struct {
	Kind     string
	Queue    string
	Key      string
	Priority int16 // lower is more urgent
	Policy   Policy
	Payload  []byte // opaque, never empty
	Meta     []byte // opaque, or nil
}

// Spec describes a job to be added. The job is due after Delay or at At, whichever is later.
type Spec struct {
	Body
	Delay  time.Duration
	At     time.Time
	Expire time.Duration // counted from when the job is due; 0 means never

	Unique      Unique
	OnDuplicate OnDuplicate
	// MaxWait bounds how long a series of replacements can put off the work: the job
	// is due no later than this after [Name.Since]. 0 means no limit.
	MaxWait time.Duration

	// Sequence names the job's sequence, or is empty: see sequence.go. A job that has one has no
	// OnDuplicate but Skip, and is never a successor.
	Sequence string `cbor:",omitempty"`
	Urgent   bool   `cbor:",omitempty"` // see urgent.go

	// These three fields follow from the job's metadata, and package flow sets them. They are not sent to a server.

	// Tags are the job's first tags: see outbox.go. No two are equal.
	Tags []Tag `cbor:"-"`
	// Unless, if it is not empty, names a record in the job's partition. The job is refused if that record exists.
	Unless string `cbor:"-"`
	// Uncapped says that no cap on a backlog refuses the job. Once it has been added, it counts as any job does.
	Uncapped bool `cbor:"-"`

	// ByMember says that a running member of the job's group adds it. Stores ignore this.
	ByMember bool `cbor:",omitempty"`
	// MemberID is the id of that member, by which a server checks that it is running.
	MemberID int64 `cbor:",omitempty"`
}

// Receipt says what became of one [Spec].
type Receipt struct {
	ID        int64
	Admission Admission
}

// Job is all that a store knows about a job. Times are whole microseconds, and a
// zero time means "not yet" or "never".
type Job struct {
	ID int64
	Body
	Unique   Unique
	Sequence string `cbor:",omitempty"`
	Urgent   bool   `cbor:",omitempty"`

	State      State
	Spent      int  // attempts that ended in a success or a failure
	Stalls     int  // times that the job started and was then lost
	Suspect    bool // the job has been held by a lease that was lost
	Error      string
	Result     []byte
	Progress   []byte
	Checkpoint []byte

	// Seq is the job's place in its lane. A transition sets it to 0 to send the job
	// to the back, and the store then draws the next number. In an ordered queue, a
	// scheduled job with a non-zero Seq blocks the other jobs of its key.
	Seq int64

	// Predecessor is the id of the job that this scheduled job waits for, or 0. See [Unique].
	// It is the job's own id while the job waits for its turn in its sequence.
	Predecessor int64 `cbor:"Behind"`
	// Fresh says that the job has been scheduled ever since it was added. [Want.Ahead]
	// applies only to fresh jobs.
	Fresh bool
	// Parked says that the job has been scheduled ever since its worker parked it: see wait.go.
	Parked bool `cbor:",omitempty"`
	// Attached says that the job has attachments.
	Attached bool `cbor:",omitempty"`

	// Worker is the name of the worker that holds the job, while it is running.
	Worker string
	// Cancelling says that the running job has been asked to stop.
	Cancelling bool

	CreatedAt  time.Time
	UpdatedAt  time.Time
	RunAt      time.Time // when the job is due, or last fell due
	StartedAt  time.Time // the start of the current or final run, if the store knows of it
	FinishedAt time.Time
	ExpiresAt  time.Time
}

// Event is an entry in a job's history. Being added and succeeding are not stored
// as events, since the job's own fields record them. So most jobs have no events.
type Event struct {
	At      time.Time
	Type    EventType
	Attempt int // counted from 1; 0 if the event is not about a run
	Error   string
	Worker  string
}

// EventType says what happened. Besides the constants below, the name of each
// final [State] is the type of the event that puts a job in that state.
type EventType string

// The types of event that are not named after a state.
const (
	Retrying    EventType = "retrying"    // an attempt failed, and another will follow
	Snoozed     EventType = "snoozed"     // the handler put off the job or its key
	Parked      EventType = "parked"      // the handler waits for a time, a signal or another job
	Interrupted EventType = "interrupted" // a shutdown stopped the run
	Stalled     EventType = "stalled"     // the lease was lost during the run
	Retried     EventType = "retried"     // an operator retried the job
	Superseded  EventType = "replaced"    // a successor cancelled the job
)

// MaxHistory is how many events a store keeps for a job. It drops the oldest first.
const MaxHistory = 50
