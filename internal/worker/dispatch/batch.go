package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// The jobs of a batch are finished one by one, as each returns through its middleware.
	// An exchange waits up to endingWait for the rest of them. Otherwise it would claim for
	// only the first few slots or permits, and batches would get smaller with every round.
	endingWait = 50 * time.Millisecond
	// A job is expected to free its slot soon until it has run for minExpectedRun, or for
	// twice as long as the queue's last batch if that is longer.
	minExpectedRun = time.Second
)

// batches tracks a worker's running jobs of the kinds that run in batches.
type batches struct {
	runningJobs int
	ending      map[*Job]struct{} // jobs whose batch has returned, and that are about to be finished
	endingBy    time.Time         // when Plan stops waiting for those jobs
}

// batching is what a worker with batch handlers knows about a queue.
type batching struct {
	// runLength is the queue's [store.Want.Run]. It is 0 if the worker has no batch handlers.
	runLength int
	// tooFewSlots is a number of slots that the queue's next run is known not to fit in, or 0.
	tooFewSlots   int
	opensAt       time.Time     // the queue's limits let no job start before this
	lastBatchTime time.Duration // how long its last batch held its slots
}

// awaitsSlots reports whether the queue's next run needs more slots than are planned for it.
func (q *queue) awaitsSlots() bool { return q.tooFewSlots > 0 && q.share.Planned() <= q.tooFewSlots }

// slotsToClaim returns how many of q's planned slots to claim for now, and the length of
// run to ask for. It saves up slots for a whole run, as long as more slots are coming.
func (d *Dispatcher) slotsToClaim(q *queue, now time.Time) (slots, runLength int) {
	switch {
	case q.share.Planned() == 0 || q.share.Planned() >= q.runLength:
		return q.share.Planned(), q.runLength
	case d.budget.halvings > 0 || !d.expectsSlots(q, now):
		// The queue will get no more slots soon, so settle for a shorter run.
		return q.share.Planned(), q.share.Planned()
	case q.awaitsSlots() && !q.stale:
		return 0, q.runLength
	default:
		// The next key may have few enough jobs to fit.
		return q.share.Planned(), q.runLength
	}
}

// expectsSlots reports whether a job is likely to end soon and leave its slot to q.
func (d *Dispatcher) expectsSlots(q *queue, now time.Time) bool {
	expectedRun := max(minExpectedRun, 2*q.lastBatchTime)
	return slices.ContainsFunc(d.running, func(j *Job) bool {
		slotGoesToQueue := j.queue == q || q.share.WouldWinSlotOf(&j.hold)
		return slotGoesToQueue && now.Sub(j.began) < expectedRun
	})
}

// recordBatching learns from the answer to a want that has a Run.
func (d *Dispatcher) recordBatching(q *queue, want *store.Want, status *store.Status, now time.Time) {
	q.opensAt = now.Add(status.BlockedFor)

	if want.Slots > 0 {
		q.tooFewSlots = max(0, want.Slots-len(status.Claims))
	}
	if q.tooFewSlots >= min(want.Run, status.Ready) {
		// Any run would have fitted, so the slots went unused for another reason.
		q.tooFewSlots = 0
	}

	// A queue can hold any kind, so its latest jobs are the best guide to its next jobs.
	if len(status.Claims) > 0 {
		q.runLength = 1
	}
	for i := range status.Claims {
		q.runLength = max(q.runLength, d.config.Batches[status.Claims[i].Kind])
	}
}

// Ending records that a batch's handler has returned, so its jobs are about to be finished.
func (d *Dispatcher) Ending(jobs []*Job, now time.Time) {
	if len(d.batches.ending) == 0 {
		d.batches.endingBy = now.Add(endingWait)
	}
	for _, j := range jobs {
		if !j.settled {
			d.batches.ending[j] = struct{}{}
		}
	}
}

// finishBatched is the part of Finish for a job that ran in a batch.
func (d *Dispatcher) finishBatched(j *Job, ran time.Duration) {
	d.batches.runningJobs--
	delete(d.batches.ending, j)
	j.queue.lastBatchTime = ran
}

// MayGrow reports whether a batch is worth holding open until deadline, because the dispatcher
// could start another job for it by then. batch has its jobs so far, oldest first. sameKey says
// that it takes jobs of only one key. The answer can change with every Receive.
func (d *Dispatcher) MayGrow(batch []*Job, sameKey bool, deadline time.Time) bool {
	if len(d.announcing) > 0 {
		return true
	}
	var checked []*queue
	for _, j := range slices.Backward(batch) {
		if slices.Contains(checked, j.queue) {
			continue
		}
		if d.mayGrowFromQueue(j, batch, sameKey, deadline) {
			return true
		}
		checked = append(checked, j.queue)
	}
	return false
}

// mayGrowFromQueue is MayGrow for one queue. last is the batch's latest job from that queue.
func (d *Dispatcher) mayGrowFromQueue(last *Job, batch []*Job, sameKey bool, deadline time.Time) bool {
	q := last.queue
	switch {
	case d.isHeldBack(q):
		return false
	case q.buffered > 0:
		return true
	case q.opensAt.After(deadline):
		return false // A limit blocks the queue.
	case sameKey && last.keyOpensAt.After(deadline):
		return false // A limit blocks the key.
	case sameKey && q.share.Ready() > 0 && (q.share.Planned() == 0 || q.awaitsSlots()):
		return false // The key has had its run, and other keys need its slots.
	case q.share.Ready() > 0 || q.share.Planned() > 0 || q.dueBy(deadline):
		return true
	case d.config.Drain && d.onlyBatchesLeft():
		return false
	default:
		// A new job could be enqueued. That is worth waiting for, unless a key in the batch is
		// at its limit and has a backlog, which the wait would hold up.
		holdsUpBacklog := func(j *Job) bool { return j.keyHasBacklog && j.keyOpensAt.After(deadline) }
		return !slices.ContainsFunc(batch, holdsUpBacklog)
	}
}

// isHeldBack reports whether the reserve keeps a queue's jobs from starting.
// Next leaves a slot free beside such jobs for no other reason.
func (d *Dispatcher) isHeldBack(q *queue) bool {
	hasJobs := q.buffered > 0 || q.share.Ready() > 0
	return d.knowsKeys && hasJobs && q.share.Planned() == 0 && d.plannableSlots() > 0 && len(d.startable) == 0
}

// onlyBatchesLeft reports whether the worker has no other work that might enqueue more jobs.
func (d *Dispatcher) onlyBatchesLeft() bool {
	return d.batches.runningJobs == len(d.running) && d.prefetchedJobs == 0 && !d.anyQueueReady()
}
