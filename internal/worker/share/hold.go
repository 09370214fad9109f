package share

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store/fair"
)

// MaxQuickRun is the longest that a job may run for its like to be worth prefetching.
const MaxQuickRun = 125 * time.Millisecond

// minEndingTime is the least time for which an ending shows that a key's jobs do not all hang.
const minEndingTime = time.Second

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

// End frees the slot of a job that has run. mayPrefetch is false if its worker never prefetches.
func (h *Hold) End(mayPrefetch bool, at time.Time) {
	now := h.lane.queue.planner.clock(at)
	h.end(mayPrefetch, now-h.since, now)
}

// EndAfter is End for a worker that prefetches and is far away, so that a job's run is not as long as its hold.
func (h *Hold) EndAfter(ran time.Duration, at time.Time) {
	h.end(true, ran, h.lane.queue.planner.clock(at))
}

func (h *Hold) end(mayPrefetch bool, ran, now time.Duration) {
	l := h.lane
	q := l.queue
	p := q.planner
	k := l.key
	held := now - h.since
	h.Cancel()

	cost := l.costOf(ran)
	l.countHiccups(ran)
	adjustment := float64(cost - held) // The usages have counted the time for which it held its slot.
	k.used += adjustment
	if h.inCrowd {
		q.crowd.used += adjustment * float64(h.spread)
	} else if k.listedLanes == 0 && p.contestWeight > 0 {
		// The key may never be back to pay. If nobody did, a stream of new keys would starve an old one.
		p.startTime += float64(cost) / p.contestWeight
	}
	k.endingUntil = now + max(ran, minEndingTime)

	l.progressAt = now
	switch {
	case !mayPrefetch || ran > MaxQuickRun:
		l.speed = slow
	case cost > minCost:
		l.speed = quick
	default:
		l.speed = instant
	}
	q.speed = l.speed
	q.countEnd(h, cost)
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
