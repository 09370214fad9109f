package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/share"
)

// Next returns a job to run now, or nil. It also sets free slots aside for the next
// claim. After every Finish and every Receive, call it until it returns nil.
func (d *Dispatcher) Next(now time.Time) *Job {
	if len(d.startable) > 0 {
		j := d.startable[0]
		d.startable[0] = nil // so that the array does not keep the job alive
		d.startable = d.startable[1:]
		d.becomeRunning(j, now)
		return j
	}
	for d.freeSlots() > 0 {
		best, ok := d.bestOffer(now)
		if !ok {
			return nil
		}
		if best.InStore {
			if d.plannableSlots() == 0 {
				return nil
			}
			d.planner.Plan(&best)
			d.plannedSlots++
			continue
		}

		j := d.popPrefetched(d.queues[best.Queue.Index], best.Lane)
		if d.releaseIfLapsed(j, now) {
			continue
		}
		best.Lane.Start(&j.hold, now)
		switch {
		case j.Alone():
			d.becomeSolo(j, now)
		case j.Watched():
			d.becomeAnnouncing(j)
		default:
			d.becomeRunning(j, now)
			return j
		}
	}
	return nil
}

// bestOffer returns the offer that gets the next slot, and reports whether any queue made one.
func (d *Dispatcher) bestOffer(now time.Time) (best share.Offer, found bool) {
	var suffice bool
	d.offers, suffice = d.appendInstantOffers(d.offers[:0], now)
	if !suffice {
		d.offers = d.offers[:0]
		for _, q := range d.active {
			d.releaseIfOverdue(q, now)
			d.offers = q.appendOffers(d.offers, now)
		}
		d.manyKinds.recordOffers(d.offers)
	}
	if len(d.offers) == 0 {
		return share.Offer{}, false
	}
	return d.offers[d.planner.Best(d.offers, now)], true
}

// Finish frees a running job's slot, and queues its outcome for the store. It fills in
// the outcome's ClaimRef and Ran. If the job has been finished already, Finish does
// nothing and reports false.
func (d *Dispatcher) Finish(j *Job, o store.Outcome, now time.Time) bool {
	if j.settled {
		return false
	}
	d.removeRunning(j)
	o.Ran = now.Sub(j.began)

	q := j.queue
	j.hold.End(true, now)
	if j.hasPermit && q.hasJobsBehind {
		q.permitFreedBy = j
		q.share.FreePermit()
		d.activate(q)
	}
	if o.Ran <= share.MaxQuickRun {
		q.recordQuickJob(o.Ran)
		if q.share.MayBeInstant() {
			d.manyKinds.quickJobs++
		}
	}
	q.recordEnd(j.Arrived, o.Ran)
	q.recordOutput(len(o.Result) + len(o.Error))
	if j.batched {
		d.finishBatched(j, o.Ran)
	}

	switch o.Verdict {
	case store.Release: // The worker could not start the job.
		d.ceiling.lower(len(d.running), now)
		d.planner.Restrict(d.ceiling.limit(d.config.Worker.Concurrency))
		q.releasing = true
		d.activate(q)
	case store.SnoozeKey:
		d.releasePrefetched(q, func(c *store.Claim) bool { return c.Key == j.Key })
	}
	d.becomeSettled(j, o)
	return true
}

// Success returns the arguments for [store.Store.Complete]: a running job's lease, and the
// outcome that the job would have if it succeeded now. If the job has been lost, the lease
// is 0, which holds no job.
func (d *Dispatcher) Success(j *Job, now time.Time) (lease int64, o store.Outcome) {
	if !j.Lost {
		lease = d.lease.id
	}
	return lease, store.Outcome{ClaimRef: j.ref(), Verdict: store.Succeed, Ran: now.Sub(j.began)}
}

// becomeAnnouncing makes a job that has a slot wait until the store has recorded its start.
func (d *Dispatcher) becomeAnnouncing(j *Job) { d.announcing = append(d.announcing, j) }

// becomeStartable queues a job for Next. The job has a slot, and the store has recorded its start.
func (d *Dispatcher) becomeStartable(j *Job) { d.startable = append(d.startable, j) }

// becomeRunning records that Next is giving the owner a job that has a slot.
func (d *Dispatcher) becomeRunning(j *Job, now time.Time) {
	j.began = now
	j.runningIndex = len(d.running)
	d.running = append(d.running, j)
	if d.config.Batches[j.Kind] > 0 {
		j.batched = true
		d.batches.runningJobs++
	}
	if !j.Started && d.outbox.checkStartsAt.IsZero() {
		d.outbox.checkStartsAt = now.Add(minStartLag)
	}
}

// becomeSettled puts a job in the outbox with its outcome. The caller frees the job's
// slot, and removes the job from its previous stage.
func (d *Dispatcher) becomeSettled(j *Job, o store.Outcome) {
	if j == d.solo.job {
		d.solo = solo{}
	}
	d.outbox.settle(j, o)
}

// removeRunning removes j from d.running, and moves the last job into its place.
func (d *Dispatcher) removeRunning(j *Job) {
	last := len(d.running) - 1
	moved := d.running[last]
	moved.runningIndex = j.runningIndex
	d.running[j.runningIndex] = moved
	d.running[last] = nil
	d.running = d.running[:last]
}

// releaseUnstarted releases the jobs that match and are not running yet.
func (d *Dispatcher) releaseUnstarted(match func(*store.Claim) bool) {
	releaseIfMatch := func(j *Job) bool {
		if !match(&j.Claim) {
			return false
		}
		j.hold.Cancel()
		d.becomeSettled(j, store.Outcome{Verdict: store.Release})
		return true
	}
	if d.solo.state == soloWaiting {
		releaseIfMatch(d.solo.job)
	}
	d.announcing = slices.DeleteFunc(d.announcing, releaseIfMatch)
	d.startable = slices.DeleteFunc(d.startable, releaseIfMatch)
	for _, q := range d.active {
		d.releasePrefetched(q, match)
	}
}

// freeSlots returns how many slots could be given out now.
func (d *Dispatcher) freeSlots() int {
	if !d.takesJobs() {
		return 0
	}
	return d.planner.FreeSlots()
}

// plannableSlots returns how many free slots the budget still lets the next exchange claim for.
func (d *Dispatcher) plannableSlots() int {
	allowed := d.budget.slots(d.config.Worker.Concurrency) - d.plannedSlots
	return max(0, min(d.freeSlots(), allowed))
}

// cancelPlans frees all the slots that were set aside for a claim.
func (d *Dispatcher) cancelPlans() {
	d.planner.CancelPlans()
	d.plannedSlots = 0
}
