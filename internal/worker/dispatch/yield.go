package dispatch

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// When jobs come too slowly to be gathered, every worker would call the store for each of them, and all but
// one would find nothing. So a worker that loses such a race yields the queue to the winner for a while: it
// follows the queue's hints late, and several at a time, only in case the winner has no slot or has gone.
const (
	// A worker yields for yieldFor, unless it finds a job meanwhile. Then it races again, so the winners change.
	yieldFor = 5 * time.Second
	// It follows hints after lateRoundTrips times as long as an exchange takes, up to maxGather.
	lateRoundTrips = 50
	// It does not yield a queue that has more than maxYieldedJobs running, or they could pile up on one worker.
	maxYieldedJobs = 4
)

// yielding is what a worker knows about its races for the jobs of one queue.
type yielding struct {
	isRacing    bool // the exchange in flight follows a hint, and the worker has no job of the queue
	yieldsUntil time.Time
	hasLateHint bool
}

// deferHint keeps a hint for later if the worker yields the queue, and reports whether it has done so.
func (d *Dispatcher) deferHint(q *queue, now time.Time) bool {
	if !now.Before(q.yieldsUntil) || d.isBusy(now) {
		return false
	}
	q.hasLateHint = true
	if d.lateHintsAt.IsZero() {
		d.lateHintsAt = now.Add(min(lateRoundTrips*d.lease.roundTrip, maxGather))
	}
	return true
}

// followLateHints marks the queues of the deferred hints as stale, once those are due.
func (d *Dispatcher) followLateHints(now time.Time) {
	if d.lateHintsAt.IsZero() || now.Before(d.lateHintsAt) {
		return
	}
	d.lateHintsAt = time.Time{}
	for _, q := range d.queues {
		if q.hasLateHint {
			q.hasLateHint = false
			d.markStale(q)
		}
	}
}

// beginRace is called for each want of a request. previousAt is when the previous request was sent.
func (q *queue) beginRace(want *store.Want, previousAt, now time.Time) {
	followsHint := want.Slots > 0 && !q.hintedAt.Before(previousAt) && !now.Before(q.yieldsUntil)
	q.isRacing = followsHint && q.held() == 0
}

// endRace learns from the answer to a want.
func (y *yielding) endRace(status *store.Status, now time.Time) {
	hadJobs := len(status.Claims) > 0 || status.Ready > 0 || status.Behind > 0
	switch {
	case hadJobs || status.Running > maxYieldedJobs:
		y.yieldsUntil = time.Time{}
	case y.isRacing && status.Running > 0:
		y.yieldsUntil = now.Add(yieldFor)
	}
}
