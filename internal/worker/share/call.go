package share

import (
	"slices"
	"time"
)

// call is some jobs of a lane that statuses leave out, because a limit that spans queues holds it. They are
// likely to be allowed to start now. Package gate decides that.
type call struct {
	laneName
	jobs int
}

// Call makes a lane offer some jobs, until ClearCalls.
func (q *Queue) Call(key string, priority int16, jobs int) {
	q.calls = append(q.calls, call{laneName: laneName{key: key, priority: priority}, jobs: jobs})
}

// ClearCalls undoes every Call.
func (q *Queue) ClearCalls() { q.calls = slices.Delete(q.calls, 0, len(q.calls)) }

// HasCalls reports whether any lane has been called.
func (q *Queue) HasCalls() bool { return len(q.calls) > 0 }

// MayStart reports whether the reserve would let a job of a key have the next slot that is free.
func (q *Queue) MayStart(key string) bool {
	p := q.planner
	k := p.keys[key]
	return k == nil || p.FreeSlots() == 0 || k.planned > 0 || p.mayStart(k, p.now)
}

// appendCalledOffers appends the offers of the called lanes. It also returns how many slots are planned for them.
func (q *Queue) appendCalledOffers(offers []Offer, at time.Time) (_ []Offer, planned int) {
	for _, c := range q.calls {
		l := q.Lane(c.key, c.priority)
		planned += l.planned
		if l.planned < c.jobs && q.planner.mayStart(l.key, q.planner.clock(at)) {
			offers = append(offers, l.storedOffer())
		}
	}
	return offers, planned
}
