package share

import (
	"math"
	"time"
)

// Offer is a job that could go in a free slot.
type Offer struct {
	Queue    *Queue
	Lane     *Lane // nil for a job of any lane that is not listed
	Priority int16
	InStore  bool // the job has yet to be claimed
}

func (o *Offer) usage() *usage {
	if o.Lane == nil {
		return &o.Queue.crowd
	}
	return o.Lane.usage()
}

// Offer returns the offer of a job of the lane, and reports whether the reserve lets that job start.
func (l *Lane) Offer(at time.Time) (o Offer, ok bool) {
	p := l.queue.planner
	return Offer{Queue: l.queue, Lane: l, Priority: l.priority}, p.mayStart(l.key, p.clock(at))
}

func (l *Lane) storedOffer() Offer {
	return Offer{Queue: l.queue, Lane: l, Priority: l.priority, InStore: true}
}

// AppendOffers appends the offers of the jobs that the queue has in the store.
func (q *Queue) AppendOffers(offers []Offer, at time.Time) []Offer {
	offers, calledSlots := q.appendCalledOffers(offers, at)
	misses := q.misses.inARow(q.planner.freed)
	if q.planned-calledSlots >= q.claimable() || misses == maxMisses {
		return offers
	}
	now := q.planner.clock(at)
	offersUnlisted := q.hasUnlisted && misses == 0 && q.unlistedMayStart()
	if q.RunLength > 1 {
		return q.appendRunOffer(offers, offersUnlisted, now)
	}
	if q.planCoversEmptyHanded() {
		return offers
	}
	for _, l := range q.listed {
		isCoveredByUnlisted := offersUnlisted && l.priority == q.unlistedPriority
		if l.planned < l.ready && !isCoveredByUnlisted && q.planner.mayStart(l.key, now) {
			offers = append(offers, l.storedOffer())
		}
	}
	if offersUnlisted {
		offers = append(offers, Offer{Queue: q, Priority: q.unlistedPriority, InStore: true})
	}
	return offers
}

// appendRunOffer is AppendOffers for a queue whose keys get runs. It offers the slots of a whole run to one
// lane, since the reserve could allow them to several keys and still cut each key's run short.
func (q *Queue) appendRunOffer(offers []Offer, offersUnlisted bool, now time.Duration) []Offer {
	var next *Lane
	for _, l := range q.listed {
		if l.planned >= l.ready {
			continue
		}
		mayStart := q.headroom(l.key, now) > 0
		isMidRun := l.planned%q.RunLength != 0
		switch {
		case isMidRun && mayStart:
			return append(offers, l.storedOffer())
		case isMidRun:
			return offers
		case mayStart && (next == nil || (l.priority == next.priority && l.planned < next.planned)):
			next = l
		}
	}
	switch {
	case next != nil:
		return append(offers, next.storedOffer())
	case offersUnlisted:
		return append(offers, Offer{Queue: q, Priority: q.unlistedPriority, InStore: true})
	default:
		return offers
	}
}

// Best returns the index of the offer that gets the next slot. There must be at least one offer.
//
// Priority decides first. Then the slots that each holds now: an offer is out if a rival would have no
// more load than it has, even after getting this slot. That settles the shares to within one slot, and
// at once. The time that each has had decides the rest, which is all there is to decide for a worker
// with one slot.
func (p *Planner) Best(offers []Offer, at time.Time) int {
	priority := offers[0].Priority
	for i := range offers {
		priority = min(priority, offers[i].Priority)
	}
	maxLoad := p.beginContest(offers, priority, p.clock(at))

	best := -1
	for i := range offers {
		o := &offers[i]
		if o.Priority != priority || o.usage().load() >= maxLoad {
			continue
		}
		if best < 0 || o.beats(&offers[best]) {
			best = i
		}
	}
	return best
}

// beginContest brings the offers' usages up to date. It returns the least load that any offer
// of the priority would have if it got the slot.
func (p *Planner) beginContest(offers []Offer, priority int16, now time.Duration) (leastNextLoad float64) {
	leastNextLoad = math.Inf(1)
	leastTime := math.Inf(1)
	p.contests++
	weight := 0.0
	for i := range offers {
		o := &offers[i]
		u := o.usage()
		u.advance(now)
		if o.Priority != priority || (o.Lane != nil && o.Lane.key.isAway()) {
			u.dropCredit(p.startTime)
		}
		if o.Priority != priority || u.contest == p.contests {
			continue
		}
		u.contest = p.contests
		leastNextLoad = min(leastNextLoad, u.nextLoad())
		leastTime = min(leastTime, u.time())
		weight += u.weight
	}
	p.startTime = max(p.startTime, leastTime)
	p.contestWeight = weight
	return leastNextLoad
}

// beats decides between two offers that have the same priority, and neither of which has too much load.
func (o *Offer) beats(other *Offer) bool {
	mine := o.usage()
	theirs := other.usage()
	switch {
	case mine.time() != theirs.time():
		return mine.time() < theirs.time()
	case mine.load() != theirs.load():
		return mine.load() < theirs.load()
	case o.Lane == nil || other.Lane == nil:
		return false
	case o.Lane.key != other.Lane.key:
		return o.Lane.key.number < other.Lane.key.number
	case o.Lane.slots() != other.Lane.slots():
		// Within a key, taking turns would let the queue with the slowest jobs end up in every slot.
		return o.Lane.slots() < other.Lane.slots()
	default:
		return o.Lane.lastServed < other.Lane.lastServed
	}
}

// WouldWinSlotOf reports whether the queue's crowd is sure to get the slot of a job from another queue when that ends.
func (q *Queue) WouldWinSlotOf(h *Hold) bool {
	return q.hasCrowd && h.lane.usage().load() > q.crowd.nextLoad()
}
