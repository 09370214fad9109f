package dispatch

import "time"

// A prefetched job that has not started after MaxPrefetchWait is released, so that it does not sit behind slow
// jobs while another worker is idle. But a worker that is merely short of a processor would spend more on
// releasing quick jobs than on running them. So a buffer is kept while its oldest jobs keep ending, if most
// of them take next to no time.
const (
	MaxPrefetchWait = 250 * time.Millisecond
	// An old buffer is checked every overdueCheckEvery, and released once it fails maxFailedChecks in a row. A
	// check that it passes counts as the first of those.
	overdueCheckEvery = 25 * time.Millisecond
	maxFailedChecks   = 3
	firstCheckAfter   = MaxPrefetchWait - (maxFailedChecks-1)*overdueCheckEvery
	maxTinyRun        = 200 * time.Microsecond
)

// overdue is what a worker knows about the age of a queue's prefetched jobs.
type overdue struct {
	checkAt      time.Time // when to look at their age next
	failedChecks int

	oldestArrival time.Time // of the jobs that were in the buffer at the last check
	ended         int       // how many jobs that were at least as old have ended since then
	tiny          int       // how many of those took under maxTinyRun
}

func (o *overdue) recordEnd(arrived time.Time, ran time.Duration) {
	if arrived.After(o.oldestArrival) {
		return // Newer jobs can keep passing one that is stuck, such as one that the reserve bars.
	}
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
	oldestArrival := q.earliestArrival(now)
	if at := oldestArrival.Add(firstCheckAfter); now.Before(at) {
		q.overdue = overdue{checkAt: at}
		return
	}
	failedChecks := q.failedChecks + 1
	if 2*q.tiny > q.ended {
		failedChecks = 1
	}
	q.overdue = overdue{checkAt: now.Add(overdueCheckEvery), failedChecks: failedChecks, oldestArrival: oldestArrival}
	if failedChecks < maxFailedChecks {
		return
	}

	d.releasePrefetched(q, anyJob)
	q.pace = 0
	q.quickJobs = 0
	d.manyKinds.pace = 0
	q.releasing = true
}
