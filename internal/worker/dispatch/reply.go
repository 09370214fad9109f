package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/share"
)

// Receive applies the reply to the planned request. It returns the settled jobs that the
// worker is done with: their outcomes are now recorded or, if they are [Job.Lost], never will be.
func (d *Dispatcher) Receive(req *store.Request, reply *store.Reply, now time.Time) []*Job {
	d.cancelPlans()
	if req.Close {
		d.phase = phaseDone
	}
	if reply.LeaseLost {
		return d.loseLease()
	}

	d.budget.succeed(reply, now.Sub(d.lease.sentAt), now)
	lateBy := d.lease.succeed(now)
	if reply.Gap {
		d.reconcile(reply.Held)
	}
	recorded := d.outbox.confirm()
	d.promoteAnnounced()
	for i := range reply.Queues {
		d.receiveStatus(&req.Wants[i], &reply.Queues[i], lateBy, now)
	}
	var admission share.Admission
	for _, i := range admissionOrder(req, reply) {
		d.receiveClaims(d.byName[req.Wants[i].Queue], &reply.Queues[i], &admission, now)
	}
	d.receiveGathered(reply, now)
	if req.Survey {
		d.receiveSurvey(req, reply)
	}
	d.stopCancelled(reply.Stops)
	d.dropIdleQueues()

	switch {
	case d.phase != phaseWorking:
		d.releaseUnstarted(anyJob) // The request may have been planned before Stop.
	case d.config.Drain:
		d.advanceDrain(req, reply)
	}
	return recorded
}

// Fail records that the planned request got no reply. The worker starts no jobs until a
// later request does. Its running jobs go on, and their outcomes are kept.
func (d *Dispatcher) Fail(now time.Time) {
	d.budget.fail(now.Sub(d.lease.sentAt), now)
	d.lease.fail(d.config.Lease, now)
	d.reset()
	if d.readyToClose() && len(d.outbox.settled) == 0 {
		d.phase = phaseDone // Only closing the lease is left, and it will run out by itself.
	}
}

// reset releases every job that is not running, and forgets the queues' statuses.
func (d *Dispatcher) reset() {
	d.cancelPlans()
	d.releaseUnstarted(anyJob)
	for _, q := range d.queues {
		d.markStale(q)
		q.askedIn = 0
		q.share.Reset()
	}
}

// loseLease stops every job, since other workers may have them by now, and starts over
// under a new lease. It returns the jobs whose outcomes will never be recorded.
func (d *Dispatcher) loseLease() []*Job {
	d.reset()
	for _, j := range d.running {
		j.lose()
	}
	d.lease = lease{id: d.config.NewLease()}
	d.budget.startLease()
	return d.outbox.discard()
}

// reconcile makes the worker agree with a store that may have lost writes. held lists the
// claims that the store believes the worker to have.
//
// If the store has forgotten a claim, the job is lost. If it has forgotten an outcome, the
// job is released, or it would stay claimed for as long as the worker lives.
func (d *Dispatcher) reconcile(held []store.ClaimRef) {
	// unmatched ends up with the claims that only the store knows of.
	unmatched := make(map[int64]store.ClaimRef, len(held))
	for _, ref := range held {
		unmatched[ref.ID] = ref
	}
	match := func(j *Job) bool {
		ref, found := unmatched[j.ID]
		if !found || ref.Token != j.token {
			return false
		}
		delete(unmatched, j.ID)
		return true
	}

	for _, j := range d.running {
		if j.Lost || match(j) {
			continue
		}
		j.lose()
		if j.report != nil {
			j.report.failWaiters()
		}
	}
	d.releaseUnstarted(anyJob)
	for _, j := range d.outbox.settled {
		match(j)
	}
	for _, ref := range held {
		if _, found := unmatched[ref.ID]; found {
			forgotten := store.Claim{ID: ref.ID, Body: store.Body{Queue: ref.Queue}}
			d.outbox.release(&Job{Claim: forgotten, token: ref.Token})
		}
	}
}

// promoteAnnounced makes the announcing jobs startable if the store has recorded their starts.
func (d *Dispatcher) promoteAnnounced() {
	d.announcing = slices.DeleteFunc(d.announcing, func(j *Job) bool {
		if j.Started {
			d.becomeStartable(j)
		}
		return j.Started
	})
}

// receiveStatus applies the answer to one want, apart from its claims. lateBy is how late the reply was.
func (d *Dispatcher) receiveStatus(want *store.Want, status *store.Status, lateBy time.Duration, now time.Time) {
	q := d.byName[want.Queue]
	if want.Run > 0 {
		d.recordBatching(q, want, status, now)
	}
	q.setStatus(want, status, now)
	if q.permitFreedBy != nil { // That was while the exchange was on its way.
		q.share.FreePermit()
	}
	if tooLateForRate(status.Spacing, lateBy) {
		q.releasing = true
	}
	q.endRace(status, now)
	d.recordRefill(q, want, status, now)
}

// admissionOrder returns the indexes of the wants that have claimed jobs. Wants that share a pool can get more jobs
// than there are slots, so then the most urgent go first.
func admissionOrder(req *store.Request, reply *store.Reply) (indexes []int) {
	for i := range reply.Queues {
		if len(reply.Queues[i].Claims) > 0 {
			indexes = append(indexes, i)
		}
	}
	if req.MaxClaims > 0 {
		slices.SortStableFunc(indexes, func(a, b int) int {
			return cmp.Compare(reply.Queues[a].Claims[0].Priority, reply.Queues[b].Claims[0].Priority)
		})
	}
	return indexes
}

// receiveClaims takes in the jobs that one want has claimed.
func (d *Dispatcher) receiveClaims(q *queue, status *store.Status, admission *share.Admission, now time.Time) {
	var refused []string // the keys of jobs that the reserve has refused; their later jobs must not overtake those
	q.unsorted = slices.Grow(q.unsorted, len(status.Claims))
	for i := range status.Claims {
		c := claim{Claim: &status.Claims[i], token: d.lease.lastRequest, arrived: now, hasPermit: status.TookPermits}
		// A job can be too early for this worker if another worker has made it ready ahead of time.
		tooEarly := c.DueIn > d.config.Ahead
		switch {
		case q.releasing || tooEarly || slices.Contains(refused, c.Key):
			d.outbox.release(c.job(q))
		case c.Started && q.hasPrefetched(c.Key, c.Priority):
			// The slot was meant for another lane. This job must not overtake the older ones of its own.
			d.pushPrefetched(q, c)
		case c.Started:
			j := c.job(q)
			if !admission.Admit(q.share, &j.Claim, &j.hold, now) {
				refused = append(refused, j.Key)
				d.outbox.release(j)
				continue
			}
			if block := status.BlockOf(j.Key); block.For > 0 {
				j.keyOpensAt = now.Add(block.For)
				j.keyHasBacklog = block.Backlog
			}
			d.becomeStartable(j)
		default:
			d.pushPrefetched(q, c)
		}
	}
}

// tooLateForRate reports whether jobs under a rate must be released because their reply was
// held up. They would start too close to the next job, which another worker may have claimed.
// spacing is 0 if the jobs are under no rate.
func tooLateForRate(spacing, lateBy time.Duration) bool {
	const minTolerance = 25 * time.Millisecond
	return spacing > 0 && lateBy > max(minTolerance, spacing/10)
}

// stopCancelled stops or releases the jobs that have been cancelled or deleted. ids is sorted.
func (d *Dispatcher) stopCancelled(ids []int64) {
	if len(ids) == 0 {
		return
	}
	cancelled := func(c *store.Claim) bool {
		_, found := slices.BinarySearch(ids, c.ID)
		return found
	}
	d.releaseUnstarted(cancelled)
	for _, j := range d.running {
		if cancelled(&j.Claim) {
			j.Stop(ErrCancelled)
		}
	}
}
