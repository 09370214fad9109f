// Package check reads the journal of a run under faults, and reports which of weir's promises the run broke.
// It imports nothing from weir, and knows only what the docs say.
//
// A process can be delayed anywhere, so the time of an entry is only a bound: a job was added between its [Send]
// and its [Answer], and was claimed some time before its [Start]. Except for the [Timed] checks, no check
// concludes anything that a slow machine could make false.
package check

import "time"

// Time is the time since 1970, by the clock that the processes and the store share.
type Time = time.Duration

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// Entry is one line of the journal, encoded as JSON. Exactly one of the fields after Life is set.
// The entries of one process are in order.
type Entry struct {
	At   Time
	By   string `json:",omitzero"` // the name of the process, which stays the same when it is restarted
	Life int    `json:",omitzero"` // identifies one start of a process, and is unique in the run

	// From producers.
	Send   *Send   `json:",omitzero"`
	Answer *Answer `json:",omitzero"`
	Cancel *Cancel `json:",omitzero"`

	// From workers.
	Start *Start `json:",omitzero"`
	End   *End   `json:",omitzero"`
	Told  *Told  `json:",omitzero"`

	// From the parent process, which controls the run.
	Plan  *Plan  `json:",omitzero"`
	Fault *Fault `json:",omitzero"`
	Exit  *Exit  `json:",omitzero"`

	// From the store, once all is over.
	Stored *Stored `json:",omitzero"`
	Count  *Count  `json:",omitzero"`
	Row    *Row    `json:",omitzero"`

	Sample map[string]int64 `json:",omitzero"` // quantities that must stop growing, by name
	Log    string           `json:",omitzero"` // a line of a process's log, which is not checked
}

// Plan is how the run is set up.
type Plan struct {
	Lease  time.Duration
	Queues map[string]Rules
	Soak   bool // finished jobs are soon pruned in every queue, and samples must level off
}

// Rules are a queue's settings. A limit of zero means no limit.
type Rules struct {
	Concurrency, KeyConcurrency int
	KeyRate                     int // starts per second, with a burst of 1
	KeyBacklog                  int
	Ordered, ShareJobs          bool
	Weights                     map[string]float64
	KeepCount                   int
}

// Job is a job's options, and what its handler is to do.
type Job struct {
	N        int64 // identifies the job in the journal; for a schedule's tick, it is the negated Unix time
	Queue    string
	Key      string        `json:",omitzero"`
	Priority int           `json:",omitzero"`
	Delay    time.Duration `json:",omitzero"`
	Expire   time.Duration `json:",omitzero"`
	Timeout  time.Duration `json:",omitzero"`
	Wait     time.Duration `json:",omitzero"` // the least wait after a failure or a snooze
	Attempts int           `json:",omitzero"` // 0 means more than it will need
	Once     bool          `json:",omitzero"` // it has one attempt, and may not stall

	Unique      string `json:",omitzero"`
	OnDuplicate string `json:",omitzero"`

	Work      time.Duration `json:",omitzero"` // how long its first attempt takes
	Fails     int           `json:",omitzero"` // how many attempts fail before one succeeds
	Permanent bool          `json:",omitzero"` // it fails with a permanent error
	Snooze    string        `json:",omitzero"` // "job" or "key", to snooze one of them once
	Result    bool          `json:",omitzero"` // its result is the number of the run that succeeded
	Ledger    bool          `json:",omitzero"` // it is added, and completed, in a transaction that writes a [Row]
	Padding   int           `json:",omitzero"` // extra bytes in its payload

	Sum uint32 `json:",omitzero"` // a checksum of its queue, key, priority and payload
}

// Send comes before an enqueue.
type Send struct{ Jobs []Job }

// Answer follows an enqueue.
type Answer struct {
	First     int64     // the N of its first job
	Receipts  []Receipt `json:",omitzero"`
	Error     string    `json:",omitzero"`
	Uncertain bool      `json:",omitzero"`
}

// Receipt is what an enqueue did with one job.
type Receipt struct {
	ID      int64
	Skipped bool `json:",omitzero"`
}

// Cancel comes before a job is cancelled, and again if that has succeeded.
type Cancel struct {
	N    int64
	Done bool `json:",omitzero"`
}

// Start comes before a handler is called.
type Start struct {
	Run   int64 // identifies the run in the journal
	N, ID int64
	Sum   uint32
}

// End follows a handler's return.
type End struct {
	Run    int64
	OK     bool `json:",omitzero"`
	Unsure bool `json:",omitzero"` // the commit of its transaction returned an error, and may have succeeded
}

// Told records the event with which a worker reports how a run ended.
type Told struct {
	ID    int64
	Event string
}

// Fault follows a fault.
type Fault struct {
	Kind    string
	From    Time
	Victims []string // the processes that may have lost their leases because of it
}

// Exit follows the end of a process.
type Exit struct {
	Asked bool   // it ended because it was sent a signal
	Error string `json:",omitzero"`
}

// Stored is a job as the store lists it.
type Stored struct {
	N, ID      int64
	Queue, Key string
	State      string
	Sum        uint32
	Spent      int
	Stalls     int   `json:",omitzero"`
	Result     int64 `json:",omitzero"`
	Finished   Time
}

// Count is one of the store's counters.
type Count struct {
	Counter
	Jobs int
}

// Counter identifies the count of a queue's jobs in one state or, if OfKey is set, of one key's jobs.
type Counter struct {
	Queue, State string
	OfKey        bool
	Key          string
}

// Row is a row of the application's own table, written in a job's transaction.
type Row struct {
	N         int64
	Completed bool // it was written by the handler; otherwise by the producer
}
