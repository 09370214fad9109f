package dispatch

import (
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

// progressLag is how long progress waits for an exchange that would be made anyway.
const progressLag = 100 * time.Millisecond

var errFinished = errors.New("the job is no longer running")

// report is a job's latest progress and checkpoint, while they are in the outbox.
type report struct {
	store.Report
	job     *Job
	waiters []chan<- error // callers of Checkpoint that wait for the store, oldest first

	inFlight        bool // the report is part of the exchange in flight
	waitersInFlight int  // that exchange has the checkpoints of waiters[:waitersInFlight]
	changed         bool // the report has changed since it was last sent
}

// Progress queues a running job's progress, in place of any progress that is still queued.
// The dispatcher keeps the slice.
func (d *Dispatcher) Progress(j *Job, progress []byte, now time.Time) {
	if j.settled || j.Lost {
		return
	}
	r := d.outbox.queueReport(j, now.Add(progressLag))
	r.Progress = progress
}

// Checkpoint queues a running job's checkpoint, and keeps the slice. saved must have room
// for one value. It receives nil once the checkpoint is stored, or an error if it never will be.
func (d *Dispatcher) Checkpoint(j *Job, checkpoint []byte, saved chan<- error, now time.Time) {
	switch {
	case j.Lost:
		saved <- ErrLeaseLost
	case j.settled:
		saved <- errFinished
	default:
		r := d.outbox.queueReport(j, now)
		r.Checkpoint = checkpoint
		r.waiters = append(r.waiters, saved)
	}
}

// queueReport returns j's report for the caller to change, and has it sent by sendBy.
func (o *outbox) queueReport(j *Job, sendBy time.Time) *report {
	if j.report == nil {
		j.report = &report{Report: store.Report{ClaimRef: j.ref()}, job: j}
		o.reports = append(o.reports, j.report)
	}
	j.report.changed = true
	o.reportsDueAt = timing.Earliest(o.reportsDueAt, sendBy)
	return j.report
}

// confirmReports drops the reports that were in flight. A report that has changed meanwhile
// goes to the back instead, so that a busy job cannot keep the others waiting.
func (o *outbox) confirmReports() {
	var changed []*report
	o.reports = slices.DeleteFunc(o.reports, func(r *report) bool {
		if !r.inFlight {
			return false
		}
		r.answerWaiters(r.waitersInFlight, nil)
		if r.changed {
			changed = append(changed, r)
		} else {
			r.job.report = nil
		}
		return true
	})
	o.reports = append(o.reports, changed...)
}

// wireSize returns about how many bytes the report takes in a request.
func (r *report) wireSize() int { return itemBytes + len(r.Progress) + len(r.Checkpoint) }

// answerWaiters tells the first n waiters what became of their checkpoints.
func (r *report) answerWaiters(n int, err error) {
	for _, waiter := range r.waiters[:n] {
		waiter <- err
	}
	r.waiters = r.waiters[n:]
	r.waitersInFlight = 0
	if len(r.waiters) == 0 {
		r.Checkpoint = nil
	}
}

// failWaiters tells every waiter that the job has been lost.
func (r *report) failWaiters() { r.answerWaiters(len(r.waiters), ErrLeaseLost) }
