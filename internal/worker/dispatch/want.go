package dispatch

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// planWants returns what to ask of each queue.
//
// A stale queue is usually asked only for its status. Once the reply is in, Next shares
// out the free slots by priority, and the following exchange claims for them. But if only
// one queue could have work there is nothing to share, so it gets the free slots at once.
func (d *Dispatcher) planWants(now time.Time, mayClaim bool) (wants []store.Want) {
	if !mayClaim {
		d.cancelPlans()
	} else if q := d.onlyCandidate(); q != nil {
		d.plannedSlots += q.share.PlanUnseen(d.plannableSlots(), q.stale)
	} else if d.gatherer.isBusy(now) {
		d.planForHints()
	}

	prefetchLeft := min(d.config.Prefetch-d.prefetchedJobs, d.budget.bytes()/itemBytes)
	for _, q := range d.active {
		prefetch := 0
		if mayClaim && q.mayPrefetch() {
			borrowed := d.borrowedRefill(q, now)
			q.share.PrefetchesUntried = borrowed > 0
			prefetch = min(max(d.refillSize(q, now), borrowed), prefetchLeft)
		}
		if prefetch > 0 {
			prefetchLeft -= prefetch
		}
		slots, runLength := d.slotsToClaim(q, now)
		if q.stale || slots+prefetch > 0 {
			wants = append(wants, store.Want{
				Queue: q.name,
				Count: slots + prefetch,
				Slots: slots,
				Ahead: d.config.Ahead,
				Run:   runLength,
			})
		}
	}
	return wants
}

// planForHints gives a few slots to each queue that was empty and is stale. At a steady trickle each has
// about one new job, so asking for their statuses first would double the exchanges. It leaves half of the free
// slots, in case one of them has got a backlog that is more urgent.
func (d *Dispatcher) planForHints() {
	const slotsForAHint = 4
	left := d.plannableSlots() / 2
	for _, q := range d.active {
		if q.stale && !q.share.HasJobs() && q.runLength <= 1 {
			slots := q.share.PlanUnseen(min(slotsForAHint, left), false)
			d.plannedSlots += slots
			left -= slots
		}
	}
}

// mayPrefetch reports whether the queue is likely to have jobs that can be prefetched.
func (q *queue) mayPrefetch() bool {
	if q.runLength > 1 {
		return false // Prefetched jobs start one at a time, which would break up a key's run.
	}
	return q.share.Planned() > 0 || (q.share.Ready() > 0 && !q.share.NeedsSlot())
}

// steer completes the wants of a request that is about to be sent.
func (d *Dispatcher) steer(wants []store.Want, now time.Time) {
	for i := range wants {
		d.byName[wants[i].Queue].share.Steer(&wants[i], now)
	}
	d.shareBytes(wants)
}

// shareBytes divides the budget for claimed bytes evenly among the wants. Jobs that are claimed
// for slots and jobs that are prefetched have separate budgets.
func (d *Dispatcher) shareBytes(wants []store.Want) {
	var withSlots, withPrefetch int
	for _, want := range wants {
		if want.Slots > 0 {
			withSlots++
		}
		if want.Count > want.Slots {
			withPrefetch++
		}
	}
	prefetchBytes := min(maxPrefetchBytes-d.prefetchedBytes, d.budget.bytes())
	for i, want := range wants {
		if want.Slots > 0 {
			wants[i].SlotBytes = max(1, d.budget.bytes()/withSlots)
		}
		if want.Count > want.Slots {
			wants[i].Bytes = prefetchBytes / withPrefetch
		}
	}
}

// onlyCandidate returns the one queue that could have work for a free slot. It returns nil
// if there is no such queue, or more than one.
func (d *Dispatcher) onlyCandidate() *queue {
	var candidate *queue
	for _, q := range d.active {
		if !q.stale && q.share.Planned() == 0 {
			continue
		}
		if candidate != nil {
			return nil
		}
		candidate = q
	}
	return candidate
}
