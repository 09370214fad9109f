package relay

import (
	"encoding/json"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// NewLease describes a worker that asks for a lease.
type NewLease struct {
	Queues      []string `json:"queues" doc:"Up to 100."`
	Concurrency int      `json:"concurrency,omitempty" doc:"The most jobs that it runs at once, up to 1000. The default is 1."`
	Reserve     *int     `json:"reserve,omitempty" doc:"How many slots any one key must leave to the others, or 0 for none. The default is a fifth."`
	Name        string   `json:"name,omitempty" doc:"For people. The default is its address."`
	Seconds     float64  `json:"lease_seconds,omitempty" doc:"How long it may be out of touch, from 1 to 3600. The default is 15."`
	Prefetch    int      `json:"prefetch,omitempty" doc:"The most quick jobs that it holds before they have slots, up to 4000."`
	Text        bool     `json:"text,omitempty" doc:"Payloads, checkpoints, results and new jobs travel as strings of their JSON, in both directions."`
}

// Request is what a worker sends in each exchange: its lease, and the state of every job that it has.
type Request struct {
	Lease string      `json:"lease" doc:"From the latest answer that the worker has acted on."`
	Seq   int64       `json:"seq" doc:"From 1, and higher in each request, also in one that is sent again."`
	Jobs  []JobUpdate `json:"jobs,omitempty" doc:"Every job that it has been given, until an answer has come to a request with that job's outcome."`
	Want  *int        `json:"want,omitempty" doc:"The most new jobs that it takes, so 0 while it stops. The default is as many as it has room for."`
	Close bool        `json:"close,omitempty" doc:"End the lease. A job that is still running then stalls."`
}

// JobUpdate is the state of one of a worker's jobs.
type JobUpdate struct {
	Claim      string           `json:"claim"`
	Status     string           `json:"status" enum:"waiting,running,succeeded,failed,snoozed,parked,interrupted,unstarted"`
	Ran        *float64         `json:"ran_seconds,omitempty" doc:"How long its handler has run. The default is the time since the claim."`
	Progress   *weir.Progress   `json:"progress,omitempty"`
	Checkpoint json.RawMessage  `json:"checkpoint,omitempty"`
	Result     json.RawMessage  `json:"result,omitempty" doc:"If it has succeeded."`
	Error      string           `json:"error,omitempty" doc:"If it has failed."`
	Permanent  bool             `json:"permanent,omitempty" doc:"The failure is not to be retried."`
	Delay      *float64         `json:"delay_seconds,omitempty" doc:"Until the next run, after a snooze or in place of the backoff."`
	WholeKey   bool             `json:"whole_key,omitempty" doc:"The snooze holds back all jobs of the key."`
	Limit      string           `json:"limit,omitempty" doc:"The snooze holds back every user of this named limit."`
	Costs      map[string]int64 `json:"costs,omitempty" doc:"With an outcome: what the run has really cost in some named limits."`
	Then       NewJobs          `json:"then,omitzero" doc:"If it has succeeded: jobs to add along with that."`
	Steps      StepList         `json:"steps,omitzero" doc:"The steps that have had no answer, in the order in which the handler came to them."`
	Journal    string           `json:"journal,omitempty" doc:"From the latest answer to the run's steps. It goes with later steps, and with the outcome."`

	// Fault is set if some field of the update could not be decoded.
	Fault error `json:"-"`
}

// Reply answers a [Request] or a [NewLease].
type Reply struct {
	Lease         string        `json:"lease" doc:"For the next request."`
	Jobs          []Job         `json:"jobs" doc:"To start now, except for those that are prefetched."`
	Stop          []Stop        `json:"stop"`
	Steps         []StepAnswers `json:"steps,omitempty"`
	PrefetchSlots int           `json:"prefetch_slots,omitempty" doc:"A prefetched job may start only while fewer jobs than this are running."`
}

// Job is a job for the worker to start.
type Job struct {
	Claim       string           `json:"claim" doc:"Names this run."`
	ID          int64            `json:"id,string"`
	Kind        string           `json:"kind"`
	Queue       string           `json:"queue"`
	Key         string           `json:"key"`
	Priority    int16            `json:"priority"`
	Payload     json.RawMessage  `json:"payload"`
	Meta        json.RawMessage  `json:"meta,omitempty"`
	Checkpoint  json.RawMessage  `json:"checkpoint,omitempty"`
	Attempt     int              `json:"attempt" doc:"From 1."`
	MaxAttempts int              `json:"max_attempts"`
	Timeout     float64          `json:"timeout_seconds,omitempty"`
	Stalls      int              `json:"stalls,omitempty"`
	CreatedAt   time.Time        `json:"created_at"`
	Costs       map[string]int64 `json:"costs,omitempty"`

	StartWithin float64 `json:"start_within_seconds,omitempty" doc:"Only a prefetched job has it. One that has no slot by then must be handed back."`

	Group      string          `json:"group,omitempty" doc:"The group that it is a member of."`
	FinalOf    *weir.GroupInfo `json:"final_of,omitempty" doc:"For a final job: its group, as it was when the last member had ended."`
	Failure    *weir.Ending    `json:"failure,omitempty" doc:"For a job of on_failure: how the other job has ended."`
	HasHistory bool            `json:"has_history,omitempty" doc:"An earlier run may have recorded steps."`
}

// Stop tells a worker to end a run. It is repeated until the run has an outcome.
type Stop struct {
	Claim  string `json:"claim"`
	Reason string `json:"reason" enum:"cancelled,timeout,lost"`
}

// The values of [Stop.Reason].
const (
	stopCancelled = "cancelled"
	stopTimeout   = "timeout"
	stopLost      = "lost"
)

// openLease returns the request's lease, if it is valid and the request is newer than it.
func (r *Request) openLease() (lease, error) {
	var l lease
	if err := unseal("lease", r.Lease, &l); err != nil {
		return l, err
	}
	if err := l.check(); err != nil {
		return l, err
	}
	return l, valid.Range("seq", r.Seq, max(1, l.lastSeq()+1), store.MaxExact/exchangesPerRequest)
}
