package share

import (
	"math"
	"time"
)

// No job is ever interrupted, so a key whose jobs hang keeps the slots that it has. The reserve bounds
// that before it happens, and so takes no notice of how a key's jobs have behaved so far:
//
//   - Any one key leaves the reserve to the others, any two keys leave half of it, any three a
//     quarter, and so on. Of 20 slots, keys that hang one after another get 16, 2 and 1.
//   - The last free slot is for a key that holds none, so many keys that hang together leave it too.
//
// These rules bound only the keys that hold the most. So they leave the shares as they are, and
// cost less and less as more keys are busy.

// unbounded is the headroom of a key while there is no reserve.
const unbounded = math.MaxInt

// DefaultReserve returns the reserve for a number of slots, which is a fifth of them.
func DefaultReserve(slots int) int { return min(max(1, slots/5), slots-1) }

// reserve returns the reserve that is in force.
func (p *Planner) reserve() int {
	if p.onlyKey != nil {
		return 0
	}
	return p.config.Reserve * p.slots / p.config.Slots
}

// unreservedSlots returns how many more slots can be given out before the reserve can matter.
func (p *Planner) unreservedSlots() int { return max(0, p.slots-p.reserve()-p.busy) }

// isLastSlot reports whether the next slot to be given out is the one that is kept for a key that holds none.
func (p *Planner) isLastSlot() bool { return p.FreeSlots() <= 1 && p.reserve() > 0 }

// mayStart reports whether the reserve lets a key have another slot.
func (p *Planner) mayStart(k *key, now time.Duration) bool {
	return p.unreservedSlots() > 0 || p.headroom(k, now) > 0
}

// unlistedMayStart reports whether the reserve is likely to let a job of the queue's unlisted lanes start. For
// the last slot that takes a want of its own, which can skip the holders, and a key that holds nothing.
func (q *Queue) unlistedMayStart() bool {
	p := q.planner
	if !p.isLastSlot() {
		return true
	}
	if q.planned > 0 {
		return q.bandWeight > 2*p.holdersWeight && q.hasLargeCrowd // Some job of the claim will be of such a key.
	}
	return !q.hasCrowd || q.crowdOutweighsHolders()
}

// planCoversEmptyHanded reports whether only the last slot is left, and the slots that are planned for any of the
// queue's keys may be enough for all those that hold none. The last slot must then wait for the claim's reply.
// Otherwise the claim would have one job too many, and that job would be of a key that holds a slot.
func (q *Queue) planCoversEmptyHanded() bool {
	p := q.planner
	emptyHanded := max(p.waitingEmptyHanded, q.bandLanes-len(p.holders))
	return p.isLastSlot() && q.plannedForAnyone() >= max(1, emptyHanded)
}

// headroom returns how many more slots the reserve lets a key have, if no other key gets any.
func (p *Planner) headroom(k *key, now time.Duration) int {
	if p.reserve() == 0 {
		return unbounded
	}
	free := p.FreeSlots()
	room := min(p.headroomBesideLargest(k), free)
	if k.slots() == 0 {
		return max(1, min(room, free-1))
	}
	if p.mayTakeLastSlot(k, now) {
		return room
	}
	return max(0, min(room, free-1))
}

// headroom is [Planner.headroom] for jobs of the queue. A run counts as one job there, so that a key
// which runs nothing can have the last slot as part of one.
func (q *Queue) headroom(k *key, now time.Duration) int {
	room := q.planner.headroom(k, now)
	if q.RunLength > 1 && k.running == 0 {
		room = max(room, q.planner.headroomBesideLargest(k))
	}
	return room
}

// headroomBesideLargest applies the first of the two rules.
func (p *Planner) headroomBesideLargest(k *key) int {
	room := unbounded
	held := k.slots() // by k and the largest other holders so far
	others := p.holders
	for toLeave := p.reserve(); toLeave > 0; toLeave /= 2 {
		room = min(room, p.slots-toLeave-held)
		if len(others) > 0 && others[0] == k {
			others = others[1:]
		}
		if len(others) == 0 {
			break
		}
		held += others[0].slots()
		others = others[1:]
	}
	return max(0, room)
}

// mayTakeLastSlot makes an exception to the second rule. With more keys than slots, the last slot never stays
// free, and the slot that a job frees is always the last. No key could then hold more than one, whatever its weight.
// So while several keys that hold nothing are waiting, a key whose jobs are ending may compete with them.
func (p *Planner) mayTakeLastSlot(k *key, now time.Duration) bool {
	if now >= k.endingUntil {
		return false
	}
	return p.waitingEmptyHanded > 1 || k.latestLane.queue.crowdOutweighsHolders()
}

// crowdOutweighsHolders reports whether some key in the queue's crowd is sure to hold no slot.
func (q *Queue) crowdOutweighsHolders() bool {
	return q.hasUnlisted && q.bandWeight > q.planner.holdersWeight
}
