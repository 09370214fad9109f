package share

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// namesAllFor is how long a refused job makes wants more thorough.
const namesAllFor = time.Second

// allowance is how many of a want's slots a key may fill.
type allowance struct {
	key     *key
	slots   int
	barred  bool // the reserve lets it have none, so less urgent jobs may go first
	isQuick bool // its jobs may be prefetched beyond that
}

// Steer fills in the steering of a want for the queue. It may also lower the want's Count or Slots,
// because a cap cannot tell the jobs that get slots from those that are prefetched.
func (q *Queue) Steer(want *store.Want, at time.Time) {
	now := q.planner.clock(at)
	allowances := q.allowances(want, now)

	isCappedButQuick := func(a allowance) bool { return a.isQuick && a.slots < want.Slots }
	isBarredButQuick := func(a allowance) bool { return a.barred && isCappedButQuick(a) }
	switch {
	case want.Count == want.Slots || !slices.ContainsFunc(allowances, isCappedButQuick):
	case now < q.keepsSlotsUntil:
		if slices.ContainsFunc(allowances, isBarredButQuick) {
			want.Count = want.Slots // A job that the reserve refused would have used up some of its rate.
		}
	case q.plansSlowJobs(now):
		want.Count = want.Slots
	default:
		want.Slots = 0 // All the jobs are prefetched, and get their slots when they have arrived.
	}

	prefetches := want.Count > want.Slots
	for _, a := range allowances {
		if len(want.Skip)+len(want.Caps) == store.MaxSteered {
			break
		}
		switch {
		case prefetches && a.isQuick:
			// Its jobs may fill the prefetch buffer.
		case a.barred:
			want.Skip = append(want.Skip, a.key.name)
		case a.slots < want.Count:
			want.Caps = append(want.Caps, store.Cap{Key: a.key.name, Jobs: a.slots})
		}
	}
	want.Peek = fullPeek
	if q.hasLargeCrowd {
		want.Peek = shortPeek
	}
	want.Charges = q.takeCharges(&want.Steering, now)
}

// expectsRefusal reports whether the reserve has lately refused a job of the queue, and a want cannot name
// all the keys that it may bar. Releasing such a job looks like news of the queue, so a worker that claimed
// on all news would never rest.
func (q *Queue) expectsRefusal() bool {
	p := q.planner
	return p.now < q.namesAllUntil && len(p.holders) > store.MaxSteered
}

// plansSlowJobs reports whether any planned slot is for a job that is not to be prefetched.
func (q *Queue) plansSlowJobs(now time.Duration) bool {
	return slices.ContainsFunc(q.plannedLanes, func(l *Lane) bool { return !l.isQuick(now) })
}

// allowances returns those of the keys that may not fill all of a want, the most important first.
func (q *Queue) allowances(want *store.Want, now time.Duration) (all []allowance) {
	p := q.planner
	q.suspendPlans() // The headroom must include the slots that this want is for.
	defer q.resumePlans()
	slots := max(1, want.Slots)
	reserveMatters := p.reserve() > 0 && p.FreeSlots() > 0 && p.unreservedSlots() < slots

	for _, l := range q.listed {
		if indexOfKey(all, l.key) >= 0 {
			continue
		}
		a := allowance{key: l.key, slots: unbounded, isQuick: l.isQuick(now)}
		if reserveMatters {
			q.applyReserve(&a, slots, now)
		}
		if planned, isExact := q.plannedFor(l.key); isExact && want.Count > 0 {
			a.slots = min(a.slots, planned)
		}
		if a.slots != unbounded {
			all = append(all, a)
		}
	}
	if !reserveMatters {
		return all
	}

	listed := all
	// In a large crowd, a key that has just had its turn is seldom next again.
	namesAll := !q.hasLargeCrowd || now < q.namesAllUntil
	for _, k := range p.holders[:min(len(p.holders), store.MaxSteered)] {
		if k.slots() == 1 && !namesAll {
			break
		}
		a := allowance{key: k, slots: unbounded, isQuick: k.latestLane != nil && k.latestLane.isQuick(now)}
		q.applyReserve(&a, slots, now)
		if a.slots != unbounded && indexOfKey(listed, k) < 0 {
			all = append(all, a)
		}
	}
	return all
}

// applyReserve lowers an allowance to the key's headroom, unless that is enough for all of a want's slots.
// A key keeps the slots that were planned for it, even if a later plan for another queue has taken the last slot.
func (q *Queue) applyReserve(a *allowance, slots int, now time.Duration) {
	planned := 0
	for _, l := range q.plannedLanes {
		if l.key == a.key {
			planned += l.planned
		}
	}
	if headroom := max(planned, q.headroom(a.key, now)); headroom < slots {
		a.slots = headroom
		a.barred = headroom == 0
	}
}

func indexOfKey(allowances []allowance, k *key) int {
	return slices.IndexFunc(allowances, func(a allowance) bool { return a.key == k })
}

// plannedFor returns the slots that are planned for a key's listed lanes, and reports whether the key
// must get no more. It may get more if the store's order is to decide, or if the plan has taken all the jobs
// that were listed. A queue's only lane needs no bound either.
func (q *Queue) plannedFor(k *key) (slots int, isExact bool) {
	for _, l := range q.listed {
		if l.key != k {
			continue
		}
		if l.inCrowd {
			return 0, false
		}
		slots += l.planned
		isExact = isExact || l.planned < l.ready
	}
	return slots, isExact && len(q.listed) > 1 && q.claimable() > 0
}
