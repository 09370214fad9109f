package memory

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// claim records that a lease holds a job.
type claim struct {
	store.ClaimRef
	lease  *lease
	job    *job          // nil once the job has been deleted
	permit *store.Permit // nil if the job is under no limit
	woken  bool          // see store.Wake
}

// mustStop reports whether the claim's job has been cancelled or deleted.
func (c *claim) mustStop() bool { return c.job == nil || c.job.Cancelling }

// answerWant claims jobs of one queue for a lease, and describes what is left in the queue.
func (e *engine) answerWant(l *lease, want store.Want) store.Status {
	q := e.queues[want.Queue]
	if q == nil {
		return store.Status{}
	}
	e.promoteDueJobs(q, want.Ahead)
	e.recomputeDirtyKeys()
	e.unblockDueLanes(q)
	e.chargeLanes(q, want.Charges)

	status := e.selectJobs(q, l, want)
	e.describeQueue(q, want.Ahead, &status)
	if want.Peek > 0 && q.nextBand() != nil {
		q.listLanes(&want.Steering, &status)
	}
	if want.Run > 0 {
		e.describeBlocks(q, &status)
	}
	return status
}

// promoteDueJobs moves the scheduled jobs that are due into their lanes.
func (e *engine) promoteDueJobs(q *queue, ahead time.Duration) {
	for range store.MaxPromote {
		j := e.firstDueJob(q, ahead)
		if j == nil {
			return
		}
		e.move(j, j.Promote)
	}
}

// firstDueJob returns the earliest scheduled job that is due, or nil. A fresh job counts as due sooner by ahead.
func (e *engine) firstDueJob(q *queue, ahead time.Duration) *job {
	fresh := firstDueBy(q.fresh, e.now.Add(ahead))
	rescheduled := firstDueBy(q.rescheduled, e.now)
	switch {
	case fresh == nil:
		return rescheduled
	case rescheduled != nil && byRunAt(rescheduled, fresh) < 0:
		return rescheduled
	default:
		return fresh
	}
}

// firstDueBy returns the first job of a set if it is due by the deadline, and otherwise nil.
func firstDueBy(scheduled *set[*job], deadline time.Time) *job {
	j := first(scheduled)
	if j == nil || j.RunAt.After(deadline) {
		return nil
	}
	return j
}

// beginClaim gives a lease a job that has just left its lane. started says that the job has a slot and runs at once.
func (e *engine) beginClaim(q *queue, j *job, l *lease, started bool) {
	q.counts.Ready--
	if j.canExpire() {
		e.expiring.Delete(j)
	}
	j.State = store.Running
	j.Worker = l.worker.Name
	j.UpdatedAt = e.now
	if started {
		j.StartedAt = e.now
	}
	j.claim = &claim{
		ClaimRef: store.ClaimRef{ID: j.ID, Queue: j.Queue, Token: l.lastExchange},
		lease:    l,
		job:      j,
	}
	e.index(j)
}

// endClaim takes a claim from its lease, and frees what waited for it: the job's successor,
// the name and the sequence of a deleted job, and the permit. The caller moves the job itself.
func (e *engine) endClaim(c *claim) {
	delete(c.lease.claims, c.ID)
	e.queueTakeOver(c.ID)
	e.releaseDeletedName(c.ID)
	if c.job == nil {
		e.sequences.leave(c.ID)
	}
	if c.permit != nil {
		e.releasePermit(e.queue(c.Queue), c.permit)
	}
}

// claimsOn returns the claims on a queue's jobs, without those whose jobs have been deleted.
func (e *engine) claimsOn(q *queue) []*claim {
	var claims []*claim
	for _, l := range e.leases {
		claims = append(claims, l.claimsWhere(func(c *claim) bool { return c.Queue == q.name && c.job != nil })...)
	}
	return claims
}

// describeQueue tells a worker what the queue has left, and when it will have more.
func (e *engine) describeQueue(q *queue, ahead time.Duration, status *store.Status) {
	now := e.nowMicros()
	next := q.nextBand()
	if capacity := q.Capacity(q.settings.Limits, now); next != nil && capacity > 0 {
		status.Ready = min(next.Ready, capacity)
		status.Priority = next.priority
	}
	status.Behind = q.counts.Ready - status.Ready
	status.Running = max(q.counts.Running, q.Permits)

	if j := first(q.fresh); j != nil {
		status.Await(j.RunAt, ahead, e.now)
	}
	if j := first(q.rescheduled); j != nil {
		status.Await(j.RunAt, 0, e.now)
	}

	queueOpensAt := q.Opens(q.settings.Limits.Rate, now)
	timedLane := first(q.timedLanes)
	switch {
	case next != nil && queueOpensAt != 0:
		status.Throttle(queueOpensAt, now)
	case timedLane != nil && !q.settings.Paused:
		status.Throttle(timedLane.Until, now)
	}
}

// describeBlocks says for how long limits block the queue, and the keys of the jobs just claimed.
func (e *engine) describeBlocks(q *queue, status *store.Status) {
	now := e.nowMicros()
	status.BlockQueue(q.BlockedUntil(q.settings.Limits, now), now)
	for _, name := range status.KeysWithPermits() {
		hasBacklog := q.readyJobsOfKey(name) > 0
		status.BlockKey(name, q.key(name).Until, hasBacklog, now)
	}
}
