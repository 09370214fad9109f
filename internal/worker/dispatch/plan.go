package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

// A worker with no free slot follows up hints no more often than hintEvery.
const hintEvery = 50 * time.Millisecond

// Plan returns the exchange to make now. The owner must pass the result to Receive or
// Fail before it calls Plan again.
//
// If no exchange is needed yet, Plan returns nil and the latest time at which to call it
// again. Call it sooner after any other change to the dispatcher, except by Next.
func (d *Dispatcher) Plan(now time.Time) (*store.Request, time.Time) {
	if now.Before(d.lease.retryAt) {
		return nil, d.lease.retryAt
	}
	if len(d.batches.ending) > 0 && now.Before(d.batches.endingBy) {
		return nil, d.batches.endingBy
	}
	d.tick(now)

	starts := slices.Concat(d.announcing, d.lateStarts(now))
	if until := d.gatherUntil(now); len(starts) == 0 && now.Before(until) {
		d.gatherer.waited = d.gatherer.waited || d.hasNews()
		return nil, until
	}
	outcomes := countFitting(d.outbox.settled, &d.budget)
	// If some outcomes do not fit, nothing is claimed. New jobs could overtake jobs that
	// are waiting to be released.
	allOutcomesFit := outcomes == len(d.outbox.settled)
	wants, maxClaims := d.planWants(now, d.takesJobs() && allOutcomesFit)
	claiming := slices.ContainsFunc(wants, func(w store.Want) bool { return w.Count > 0 })
	closing := d.readyToClose() && allOutcomesFit

	hasUpdates := len(starts) > 0 || len(d.outbox.settled) > 0
	urgent := claiming || d.polls.due || closing || hasUpdates || !d.connected()
	if exchangeAt := d.nextExchangeAt(now); !urgent && now.Before(exchangeAt) {
		return nil, timing.Earliest(exchangeAt, d.nextTickAt())
	}

	previousAt := d.lease.sentAt
	req := d.lease.nextRequest(&d.config, d.budget.ttl(), now)
	d.steer(wants, now)
	req.Wants = wants
	req.MaxClaims = maxClaims
	req.Survey = d.polls.due && d.surveys()
	req.Close = closing
	d.budget.sentBytes = d.outbox.pack(req, starts, outcomes, &d.budget, now)
	d.budget.claiming = claiming
	clear(d.batches.ending)
	d.endGathering(previousAt, now)
	d.markAsked(wants, allOutcomesFit, previousAt, now)
	return req, time.Time{}
}

// hasNews reports whether the worker has outcomes to send, or hints to follow.
func (d *Dispatcher) hasNews() bool {
	return len(d.outbox.settled) > 0 || slices.ContainsFunc(d.active, func(q *queue) bool { return q.stale })
}

// markAsked records that the request which is about to be sent will refresh the wants' queues.
func (d *Dispatcher) markAsked(wants []store.Want, allOutcomesFit bool, previousAt, now time.Time) {
	if d.polls.due || len(wants) == len(d.queues) {
		d.lease.polledAt = now
	}
	d.polls.due = false
	for _, want := range wants {
		q := d.byName[want.Queue]
		q.heldWhenAsked = q.held()
		q.beginRace(&want, previousAt, now)
		q.stale = false
		q.askedIn = d.lease.lastRequest
		if allOutcomesFit {
			// The store takes back released jobs and frees permits before it claims.
			q.releasing = false
			q.permitFreedBy = nil
		}
	}
}

// tick makes the transitions that are due to the passing of time.
func (d *Dispatcher) tick(now time.Time) {
	pollDue := !now.Before(d.nextPollAt())
	mayBeDrained := d.config.Drain && d.idle() && len(d.outbox.settled) > 0 && !d.anyQueueReady()
	ceilingRose := d.ceiling.raise(d.config.Worker.Concurrency, now)
	d.planner.Restrict(d.ceiling.limit(d.config.Worker.Concurrency))
	if pollDue || mayBeDrained || ceilingRose {
		d.beginPoll()
	}
	d.followLateHints(now)
	if d.mute.isDue(now) {
		for _, q := range d.queues {
			d.markStale(q)
		}
	}
	for _, q := range d.active {
		d.releaseIfOverdue(q, now)
		if q.releasing || q.dueBy(now) {
			q.stale = true
		}
	}
	d.maybeAdmitSolo(now)
}

// nextExchangeAt returns when the store must be called, even if nothing is urgent.
func (d *Dispatcher) nextExchangeAt(now time.Time) time.Time {
	at := timing.Earliest(d.nextPollAt(), d.outbox.reportsDueAt)
	at = timing.Earliest(at, d.mute.askAt)
	for _, q := range d.active {
		at = timing.Earliest(at, q.dueAt)
		if !q.stale {
			continue
		}
		if d.freeSlots() > 0 {
			return now
		}
		at = timing.Earliest(at, d.lease.sentAt.Add(hintEvery))
	}
	return at
}

// nextTickAt returns when the worker must next look at its own jobs, its ceiling and its
// hints. It returns the zero time if there is no need to.
func (d *Dispatcher) nextTickAt() time.Time {
	at := timing.Earliest(d.outbox.checkStartsAt, d.ceiling.raiseAt)
	at = timing.Earliest(at, d.lateHintsAt)
	for _, q := range d.active {
		if q.buffered > 0 {
			at = timing.Earliest(at, q.checkAt)
		}
	}
	return at
}
