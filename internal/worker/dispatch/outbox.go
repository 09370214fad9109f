package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// The start of a prefetched job is reported only if the job is still running after
	// its queue's start lag, and then within minStartLag. Reporting every start would double the writes.
	minStartLag = 40 * time.Millisecond
	// While the settled jobs take maxOutboxBytes of memory, no new job starts.
	maxOutboxBytes = 16 << 20
)

// outbox holds the updates that the store has yet to confirm. Nothing leaves it until a
// reply arrives, so after a failed exchange the same updates are simply sent again.
type outbox struct {
	settled      []*Job // jobs that have outcomes, oldest first
	settledBytes int    // the memory that those jobs keep alive

	reports      []*report
	reportsDueAt time.Time // when the reports must be sent; zero if none is waiting

	checkStartsAt time.Time // when to look for starts to report; zero if there can be none

	// These fields describe the exchange in flight.
	sentOutcomes int // it has the outcomes of settled[:sentOutcomes]
	sentStarts   []*Job
}

func (o *outbox) full() bool { return o.settledBytes >= maxOutboxBytes }

// settle gives a job its outcome, and queues the outcome unless the job has been lost.
func (o *outbox) settle(j *Job, outcome store.Outcome) {
	outcome.ClaimRef = j.ref()
	j.Outcome = outcome
	j.settled = true
	if !j.Lost {
		o.settled = append(o.settled, j)
		o.settledBytes += j.memorySize()
	}
}

// release returns a job that has no slot to the store.
func (o *outbox) release(j *Job) { o.settle(j, store.Outcome{Verdict: store.Release}) }

// memorySize returns about how much memory a settled job keeps alive.
func (j *Job) memorySize() int { return j.Size() + j.outputSize() }

// outcomeSize returns about how many bytes a settled job's outcome takes in a request.
func (j *Job) outcomeSize() int { return itemBytes + j.outputSize() }

func (j *Job) outputSize() int {
	return len(j.Outcome.Result) + len(j.Outcome.Error) + postSize(j.Outcome.Post)
}

// wireSize is like outcomeSize, but includes the job's report, which is sent with the outcome.
func (j *Job) wireSize() int {
	if j.report == nil {
		return j.outcomeSize()
	}
	return j.outcomeSize() + j.report.wireSize()
}

// startLag returns how long a prefetched job runs before its start is reported. The usual one ends sooner.
func (q *queue) startLag() time.Duration { return max(minStartLag, 2*q.quickRunTime) }

// lateStarts returns the jobs that have run for their start lag without the store knowing. It also
// sets the time of the next check.
func (d *Dispatcher) lateStarts(now time.Time) (late []*Job) {
	if d.outbox.checkStartsAt.IsZero() || now.Before(d.outbox.checkStartsAt) {
		return nil
	}
	d.outbox.checkStartsAt = time.Time{}
	for _, j := range d.running {
		if j.Started || j.Lost {
			continue
		}
		d.outbox.checkStartsAt = now.Add(minStartLag)
		if now.Sub(j.began) >= j.queue.startLag() {
			late = append(late, j)
		}
	}
	return late
}

// pack copies updates into req: the starts, the given number of outcomes, and the reports
// that fit. It returns the size of the outcomes and reports.
func (o *outbox) pack(req *store.Request, starts []*Job, outcomes int, b *budget, now time.Time) (size int) {
	o.sentStarts = starts
	for _, j := range starts {
		req.Starts = append(req.Starts, j.ref())
	}

	fitting := countFitting(o.reports, b)
	for i, r := range o.reports {
		r.inFlight = i < fitting
	}

	o.sentOutcomes = outcomes
	req.Outcomes = make([]store.Outcome, outcomes)
	for i, j := range o.settled[:outcomes] {
		req.Outcomes[i] = j.Outcome
		size += j.outcomeSize()
		if j.report != nil {
			// The outcome ends the claim, so the store would ignore a report that came later.
			j.report.inFlight = true
		}
	}

	o.reportsDueAt = time.Time{}
	for _, r := range o.reports {
		if !r.inFlight {
			o.reportsDueAt = now
			continue
		}
		req.Reports = append(req.Reports, r.Report)
		r.waitersInFlight = len(r.waiters)
		r.attachmentsInFlight = len(r.Attachments)
		r.changed = false
		size += r.wireSize()
	}
	return size
}

// confirm drops the updates of the exchange in flight, which the store has now recorded.
// It returns the jobs whose outcomes were among them.
func (o *outbox) confirm() []*Job {
	for _, j := range o.sentStarts {
		j.Started = true
	}
	o.sentStarts = nil

	o.confirmReports()

	confirmed := o.settled[:o.sentOutcomes]
	o.settled = slices.Clone(o.settled[o.sentOutcomes:])
	for _, j := range confirmed {
		o.settledBytes -= j.memorySize()
	}
	return confirmed
}

// discard empties the outbox after the lease is lost. It returns the jobs whose outcomes it drops.
func (o *outbox) discard() []*Job {
	for _, r := range o.reports {
		r.failWaiters()
	}
	lost := o.settled
	for _, j := range lost {
		j.Lost = true
	}
	*o = outbox{}
	return lost
}
