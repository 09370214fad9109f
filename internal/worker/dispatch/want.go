package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// planWants returns what to ask of each queue, and the request's MaxClaims.
//
// A stale queue is usually asked only for its status. Once the reply is in, Next shares
// out the free slots by priority, and the following exchange claims for them. But if only
// one queue could have work there is nothing to share, so it gets the free slots at once.
func (d *Dispatcher) planWants(now time.Time, mayClaim bool) (wants []store.Want, maxClaims int) {
	if !mayClaim {
		d.cancelPlans()
	} else if q := d.onlyCandidate(); q != nil {
		d.plannedSlots += q.share.PlanUnseen(d.plannableSlots(), q.stale)
	} else if d.mute.isOn() || d.gatherer.isQuick(now) {
		d.poolSlots()
	}

	var pooled []store.Want // These go last, so that they take no slot which is planned for another queue.
	prefetchLeft := min(d.config.Prefetch-d.prefetchedJobs, d.budget.bytes()/itemBytes)
	for _, q := range d.active {
		prefetch := 0
		if mayClaim && q.mayPrefetch() {
			borrowed := d.borrowedRefill(q, now)
			q.share.PrefetchesUntried = borrowed > 0
			prefetch = min(max(d.refillSize(q, now), borrowed), q.prefetchableUnderLimits(now), prefetchLeft)
		}
		if prefetch > 0 {
			prefetchLeft -= prefetch
		}
		slots, runLength := d.slotsToClaim(q, now)
		want := store.Want{Queue: q.name, Count: slots + prefetch, Slots: slots, Ahead: d.config.Ahead, Run: runLength}
		switch {
		case q.drawsOnPool() && d.planner.Pooled() > 0:
			want.Count = d.planner.Pooled()
			want.Slots = want.Count
			pooled = append(pooled, want)
		case q.stale || want.Count > 0:
			wants = append(wants, want)
		}
	}
	if len(pooled) == 0 {
		return wants, 0
	}
	maxClaims = d.planner.Pooled()
	for _, want := range wants {
		maxClaims += want.Count
	}
	return append(wants, pooled...), maxClaims
}

// poolSlots sets slots aside for whichever of the stale queues turn out to have jobs. At a steady trickle each
// has one or none, so asking for their statuses first would double the exchanges. It leaves half of the free
// slots, in case one of the queues has got a backlog that is more urgent.
func (d *Dispatcher) poolSlots() {
	if slices.ContainsFunc(d.active, (*queue).drawsOnPool) {
		d.plannedSlots += d.planner.PlanPool(d.plannableSlots())
	}
}

// drawsOnPool reports whether the queue's want may claim for the pooled slots, if there are any.
func (q *queue) drawsOnPool() bool {
	return q.stale && q.share.Ready() == 0 && q.share.Planned() == 0 && q.runLength <= 1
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
