package share

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// MaxQuickRun is the longest that a job may run for its like to be worth prefetching.
const MaxQuickRun = 125 * time.Millisecond

// minEndingTime is the least time for which an ending shows that a key's jobs do not all hang.
const minEndingTime = time.Second

// A lane is forgiven a job of up to maxHiccup if its previous jobsBetweenHiccups jobs were very quick.
const (
	maxHiccup          = 50 * time.Millisecond
	jobsBetweenHiccups = 16
)

// Hold is a job's hold on a slot. It must not be copied or moved until it has ended.
type Hold struct {
	lane    *Lane
	index   int // in Queue.holds
	since   time.Duration
	spread  int     // how many times its time counts for a crowd or a lane: see [spread]
	inCrowd bool    // it counts in the usage of its queue's crowd
	charged float64 // the part of its cost that its lane has been charged for
}

// Start gives a slot to a job of the lane.
func (l *Lane) Start(h *Hold, at time.Time) {
	q := l.queue
	p := q.planner
	k := l.key
	now := p.clock(at)
	p.see(k.name)

	k.advance(now)
	if k.isAway() {
		k.dropCredit(p.startTime)
	}
	if k.listedLanes == 0 && !l.listed {
		p.setWeight(k, cmp.Or(q.weights[k.name], fair.One), now)
	}
	p.takeSlot(k, &k.running)
	k.latestLane = l

	if l.running == 0 {
		l.progressAt = now
	}
	l.running++
	p.grants++
	l.lastServed = p.grants

	*h = Hold{lane: l, index: len(q.holds), since: now, spread: l.spread(now), inCrowd: l.usage() == &q.crowd}
	q.holds = append(q.holds, h)
	if h.inCrowd {
		q.crowd.advance(now)
		q.crowd.running += h.spread
	}
	q.countStart(h)
}

// End frees the slot of a job that has run. mayPrefetch is false if such a job cannot be prefetched,
// however quick it is.
func (h *Hold) End(mayPrefetch bool, at time.Time) {
	l := h.lane
	q := l.queue
	p := q.planner
	k := l.key
	now := p.clock(at)
	ran := now - h.since
	h.Cancel()

	adjustment := float64(l.costOf(ran) - ran)
	ran = l.costOf(ran)
	l.countHiccups(now - h.since)
	k.used += adjustment
	if h.inCrowd {
		q.crowd.used += adjustment * float64(h.spread)
	} else if k.listedLanes == 0 && p.contestWeight > 0 {
		// The key may never be back to pay. If nobody did, a stream of new keys would starve an old one.
		p.startTime += float64(ran) / p.contestWeight
	}
	k.endingUntil = now + max(ran, minEndingTime)

	l.progressAt = now
	switch {
	case !mayPrefetch || ran > MaxQuickRun:
		l.speed = slow
	case ran > minCost:
		l.speed = quick
	default:
		l.speed = instant
	}
	q.speed = l.speed
	q.countEnd(h, ran)
}

// costOf returns the time that a job of the lane counts for. That is at least minCost. Among very quick jobs,
// a rare one that took a little longer was most likely held up by the machine, and counts for no more. Charging
// for it would break up the runs of consecutive jobs that make a store's work cheap.
func (l *Lane) costOf(ran time.Duration) time.Duration {
	isHiccup := ran <= maxHiccup && l.untilHiccup == 0 && l.queue.speed == instant && l.queue.unit() == float64(minCost)
	if isHiccup {
		return minCost
	}
	return max(ran, minCost)
}

func (l *Lane) countHiccups(ran time.Duration) {
	if ran > minCost {
		l.untilHiccup = jobsBetweenHiccups
	} else {
		l.untilHiccup = max(0, l.untilHiccup-1)
	}
}

// Cancel frees the slot of a job that has not run.
func (h *Hold) Cancel() {
	l := h.lane
	q := l.queue
	p := q.planner
	now := p.now

	l.key.advance(now)
	p.returnSlot(l.key, &l.key.running)
	l.running--
	if h.inCrowd {
		q.crowd.advance(now)
		q.crowd.running -= h.spread
	}

	last := len(q.holds) - 1
	q.holds[h.index] = q.holds[last]
	q.holds[h.index].index = h.index
	q.holds[last] = nil
	q.holds = q.holds[:last]
	p.freed++
}

// Admission checks the jobs that one reply has claimed for free slots. Steering makes it rare that
// the reserve refuses one, but a want cannot name every key. The zero value is ready to use.
type Admission struct {
	// hasNewcomer says that a key which held nothing has been admitted. The last slot may as well be its one.
	hasNewcomer bool
}

// Admit gives a slot to a claimed job of the queue, unless the reserve forbids it. It reports whether it has.
func (a *Admission) Admit(q *Queue, claim *store.Claim, h *Hold, at time.Time) bool {
	p := q.planner
	l := q.Lane(claim.Key, claim.Priority)
	switch {
	case l.key.slots() == 0:
		a.hasNewcomer = true
	case a.hasNewcomer && p.headroomBesideLargest(l.key) > 0:
	case !p.mayStart(l.key, p.clock(at)):
		q.misses.refuse()
		q.namesAllUntil = p.now + namesAllFor
		return false
	}
	l.Start(h, at)
	return true
}
