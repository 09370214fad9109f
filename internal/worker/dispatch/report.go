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

// report is a job's latest progress and checkpoint and its new attachments, while they are in the outbox.
type report struct {
	store.Report
	job     *Job
	waiters []chan<- error // callers of Checkpoint and Attach that wait for the store, oldest first

	inFlight            bool // the report is part of the exchange in flight
	waitersInFlight     int  // that exchange has the checkpoints of waiters[:waitersInFlight]
	attachmentsInFlight int  // it also has Attachments[:attachmentsInFlight]
	changed             bool // the report has changed since it was last sent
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
	if r := d.awaitReport(j, saved, now); r != nil {
		r.Checkpoint = checkpoint
	}
}

// Attach is like Checkpoint, for an attachment whose name the job does not have yet.
func (d *Dispatcher) Attach(j *Job, attachment store.Attachment, saved chan<- error, now time.Time) {
	if r := d.awaitReport(j, saved, now); r != nil {
		r.Attachments = append(r.Attachments, attachment)
	}
}

// awaitReport returns j's report for the caller to change, and has saved told once it is stored.
// If it never will be, awaitReport says so at once, and returns nil.
func (d *Dispatcher) awaitReport(j *Job, saved chan<- error, now time.Time) *report {
	switch {
	case j.Lost:
		saved <- ErrLeaseLost
		return nil
	case j.settled:
		saved <- errFinished
		return nil
	default:
		r := d.outbox.queueReport(j, now)
		r.waiters = append(r.waiters, saved)
		return r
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
		r.Attachments = r.Attachments[r.attachmentsInFlight:]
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
func (r *report) wireSize() int {
	size := itemBytes + len(r.Progress) + len(r.Checkpoint)
	for _, attachment := range r.Attachments {
		size += len(attachment.Name) + len(attachment.Value) + postSize(attachment.Post)
	}
	return size
}

func postSize(post *store.Post) int {
	if post == nil {
		return 0
	}
	return len(post.Data)
}

// answerWaiters tells the first n waiters what became of their updates.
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
