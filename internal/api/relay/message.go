package relay

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/dispatch"
)

// NewLease describes a worker that asks for a lease.
type NewLease struct {
	Queues      []string `json:"queues" doc:"Up to 100."`
	Concurrency int      `json:"concurrency,omitempty" doc:"The most jobs that it runs at once, up to 1000. The default is 1."`
	Reserve     *int     `json:"reserve,omitempty" doc:"How many slots any one key must leave to the others, or 0 for none. The default is a fifth."`
	Name        string   `json:"name,omitempty" doc:"For people. The default is its address."`
	Seconds     float64  `json:"lease_seconds,omitempty" doc:"How long it may be out of touch, from 1 to 3600. The default is 15."`
}

// Request is what a worker sends in each exchange: its lease, and the state of every job that it has.
type Request struct {
	Lease string      `json:"lease" doc:"From the latest answer that the worker has acted on."`
	Seq   int64       `json:"seq" doc:"From 1, and higher in each request, also in one that is sent again."`
	Jobs  []JobUpdate `json:"jobs,omitempty" doc:"Every job that it has been given, until an answer has come to a request with that job's outcome."`
	Close bool        `json:"close,omitempty" doc:"End the lease. A job that is still running then stalls."`
}

// JobUpdate is the state of one of a worker's jobs.
type JobUpdate struct {
	Claim      string           `json:"claim"`
	Status     string           `json:"status" enum:"running,succeeded,failed,snoozed,interrupted"`
	Progress   *weir.Progress   `json:"progress,omitempty"`
	Checkpoint json.RawMessage  `json:"checkpoint,omitempty"`
	Result     json.RawMessage  `json:"result,omitempty" doc:"If it has succeeded."`
	Error      string           `json:"error,omitempty" doc:"If it has failed."`
	Permanent  bool             `json:"permanent,omitempty" doc:"The failure is not to be retried."`
	Delay      *float64         `json:"delay_seconds,omitempty" doc:"Until the next run, after a snooze or in place of the backoff."`
	WholeKey   bool             `json:"whole_key,omitempty" doc:"The snooze holds back all jobs of the key."`
	Limit      string           `json:"limit,omitempty" doc:"The snooze holds back every user of this named limit."`
	Costs      map[string]int64 `json:"costs,omitempty" doc:"With an outcome: what the run has really cost in some named limits."`
}

// Reply answers a [Request] or a [NewLease].
type Reply struct {
	Lease string `json:"lease" doc:"For the next request."`
	Jobs  []Job  `json:"jobs" doc:"To start now."`
	Stop  []Stop `json:"stop"`
}

// Job is a job for the worker to start.
type Job struct {
	Claim       string          `json:"claim" doc:"Names this run."`
	ID          int64           `json:"id,string"`
	Kind        string          `json:"kind"`
	Queue       string          `json:"queue"`
	Key         string          `json:"key"`
	Priority    int16           `json:"priority"`
	Payload     json.RawMessage `json:"payload"`
	Meta        json.RawMessage `json:"meta,omitempty"`
	Checkpoint  json.RawMessage `json:"checkpoint,omitempty"`
	Attempt     int             `json:"attempt" doc:"From 1."`
	MaxAttempts int             `json:"max_attempts"`
	Timeout     float64         `json:"timeout_seconds,omitempty"`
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

// checkLimits checks what the update says about named limits.
func (u *JobUpdate) checkLimits() error {
	return cmp.Or(checkCosts("costs", u.Costs), valid.Key("limit", u.Limit))
}

// outcome returns how the run has ended, or the zero Outcome if it is still running.
func (u *JobUpdate) outcome(c *claim) (store.Outcome, error) {
	var outcome store.Outcome
	switch u.Status {
	case "running":
		return outcome, nil
	case "succeeded":
		outcome = u.success()
	case "failed":
		outcome = u.failure(c.retryState())
	case "snoozed":
		outcome = store.Outcome{Verdict: store.Snooze, Delay: u.delay()}
		if u.WholeKey {
			outcome.Verdict = store.SnoozeKey
		}
	case "interrupted":
		outcome = dispatch.Interruption(c.retryState())
	default:
		return outcome, valid.Errorf("status",
			"%.40q is not running, succeeded, failed, snoozed or interrupted", u.Status)
	}
	outcome.ClaimRef = c.ref()
	outcome.Ran = c.age()
	return outcome, nil
}

// success fails the job if its result cannot be stored. Refusing the request would hurt the worker's other jobs.
func (u *JobUpdate) success() store.Outcome {
	result := unlessNull(u.Result)
	if err := valid.NewOutput("result", result); err != nil {
		return store.Outcome{Verdict: store.Fail, Error: valid.ErrorText(err.Error())}
	}
	return store.Outcome{Verdict: store.Succeed, Result: result}
}

func (u *JobUpdate) failure(job *store.Claim) store.Outcome {
	text := valid.ErrorText(cmp.Or(u.Error, "the worker gave no reason"))
	switch {
	case u.Permanent || job.LastAttempt():
		return store.Outcome{Verdict: store.Fail, Error: text}
	case u.Delay != nil:
		return store.Outcome{Verdict: store.Retry, Error: text, Delay: u.delay()}
	default:
		return store.Outcome{Verdict: store.Retry, Error: text, Delay: min(dispatch.Backoff(job), valid.MaxDuration)}
	}
}

// delay returns the delay that the worker has asked for, within the range that a store accepts, or else 0.
func (u *JobUpdate) delay() time.Duration {
	if u.Delay == nil {
		return 0
	}
	seconds := min(max(0, *u.Delay), valid.MaxDuration.Seconds())
	return time.Duration(seconds * float64(time.Second))
}

// failedAttempt returns the outcome of a run that the relay itself ends, as if the worker had reported err.
func failedAttempt(c *claim, err error) store.Outcome {
	update := JobUpdate{Status: "failed", Error: err.Error()}
	outcome, _ := update.outcome(c) // The status is valid.
	return outcome
}

// report returns the job's progress and checkpoint, if it has either.
func (u *JobUpdate) report(c *claim) (report store.Report, ok bool) {
	report = store.Report{ClaimRef: c.ref(), Checkpoint: unlessNull(u.Checkpoint)}
	if u.Progress != nil {
		u.Progress.Note = valid.Text(u.Progress.Note, valid.MaxNote)
		report.Progress, _ = json.Marshal(u.Progress) // Encoding numbers and text cannot fail.
	}
	return report, report.Progress != nil || report.Checkpoint != nil
}

// unlessNull treats null as a missing field, because many languages write one that way.
func unlessNull(value json.RawMessage) []byte {
	if string(value) == "null" {
		return nil
	}
	return value
}
