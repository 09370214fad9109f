package dispatch

import "time"

// A prefetched job that has not started after maxPrefetchWait is released, so that it does not sit behind slow
// jobs while another worker is idle. But a worker that is merely short of a processor would spend more on
// releasing quick jobs than on running them. So a buffer is kept while its jobs keep ending, if most of
// them take next to no time.
const (
	maxPrefetchWait = 250 * time.Millisecond
	// An old buffer is checked every overdueCheckEvery, and released once it fails maxFailedChecks in a row. The first
	// of those always fails.
	overdueCheckEvery = 25 * time.Millisecond
	maxFailedChecks   = 3
	firstCheckAfter   = maxPrefetchWait - (maxFailedChecks-1)*overdueCheckEvery
	maxTinyRun        = 200 * time.Microsecond
)

// overdue is what a worker knows about the age of a queue's prefetched jobs.
type overdue struct {
	checkAt      time.Time // when to look at their age next
	failedChecks int

	// Since the last check, ended jobs have ended, of which tiny took under maxTinyRun.
	ended int
	tiny  int
}

func (o *overdue) recordEnd(ran time.Duration) {
	o.ended++
	if ran < maxTinyRun {
		o.tiny++
	}
}

// releaseIfOverdue releases q's whole buffer if any job has waited there for too long. If it
// released only that job, newer jobs would overtake it.
func (d *Dispatcher) releaseIfOverdue(q *queue, now time.Time) {
	if q.buffered == 0 || now.Before(q.checkAt) {
		return
	}
	// The job that set the time of the check may have started.
	if at := q.earliestArrival(now).Add(firstCheckAfter); now.Before(at) {
		q.overdue = overdue{checkAt: at}
		return
	}
	failedChecks := q.failedChecks + 1
	if 2*q.tiny > q.ended && q.failedChecks > 0 {
		failedChecks = 1
	}
	q.overdue = overdue{checkAt: now.Add(overdueCheckEvery), failedChecks: failedChecks}
	if failedChecks < maxFailedChecks {
		return
	}

	d.releasePrefetched(q, anyJob)
	q.pace = 0
	q.quickJobs = 0
	d.manyKinds.pace = 0
	q.releasing = true
}
