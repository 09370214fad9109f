package share

import (
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

const (
	// A want asks to see fullPeek lanes. Of a crowd with over largeCrowd lanes it asks for only shortPeek.
	fullPeek   = 16
	shortPeek  = 2
	largeCrowd = 64

	keepsSlotsFor = time.Second // see Queue.keepsSlotsUntil
)

// Queue is what the planner knows about one of the worker's queues.
type Queue struct {
	// Index is how many queues were added to the planner before this one.
	Index int
	// RunLength is the queue's [store.Want.Run]. If it is above 1, the store's order decides between
	// the queue's keys, as in a crowd.
	RunLength int
	// PrefetchesUntried lets a want prefetch from lanes of which no job has ended yet.
	PrefetchesUntried bool

	planner *Planner
	lanes   map[laneName]*Lane
	holds   []*Hold
	speed   speed // that of its latest job

	calls        []call  // see Call
	freedPermits int     // see FreePermit
	planned      int     // slots that wait for the queue's next claim
	plannedLanes []*Lane // the lanes for which some of them are meant; the rest are for anyone

	// These fields come from the latest status.
	ready      int
	wasBlocked bool    // the queue's concurrency let none of the listed lanes go, so they do not count as waiting
	listed     []*Lane // in the order in which the store would serve them
	weights    map[string]fair.Weight
	shareJobs  bool
	needsSlot  bool
	// Until keepsSlotsUntil, a want that prefetches keeps its slots, since a job has lately needed one.
	keepsSlotsUntil time.Duration

	hasCrowd      bool
	hasLargeCrowd bool
	bandWeight    fair.Weight // of the last band that was listed
	bandLanes     int         // about how many lanes that band has; 0 if they were all listed
	crowd         usage

	// hasUnlisted says that there may be more lanes than were listed, at unlistedPriority or a worse one.
	hasUnlisted      bool
	unlistedPriority int16

	misses misses
	// Until namesAllUntil, wants name every key that the reserve bars, since it has had to refuse a job.
	namesAllUntil time.Duration

	ledger
}

// Ready returns how many jobs of the queue's best priority could be claimed, as of its latest status.
func (q *Queue) Ready() int { return q.ready }

// HasJobs reports whether the queue is known to have jobs that wait only for a slot or a permit.
func (q *Queue) HasJobs() bool { return q.ready > 0 || len(q.listed) > 0 || len(q.calls) > 0 }

// MayBeInstant reports whether the queue's latest job took next to no time, or none has ended yet.
func (q *Queue) MayBeInstant() bool { return q.speed == untried || q.speed == instant }

// Running returns how many slots the queue's jobs hold.
func (q *Queue) Running() int { return len(q.holds) }

// Planned returns how many slots wait for the queue's next claim.
func (q *Queue) Planned() int { return q.planned }

// NeedsSlot reports whether the queue's next job is under a limit that does not let it be prefetched.
func (q *Queue) NeedsSlot() bool { return q.needsSlot }

// HasCrowd reports whether the store's order decides which of the queue's keys goes next.
func (q *Queue) HasCrowd() bool { return q.hasCrowd }

// Observe records what the store answered to a want. No slot may be planned.
func (q *Queue) Observe(want *store.Want, status *store.Status, at time.Time) {
	p := q.planner
	now := p.clock(at)
	p.forgetIdleLanes()

	q.ready = status.Ready
	q.freedPermits = 0
	q.weights = status.Weights
	q.shareJobs = status.ShareJobs
	// Only a want that tries to claim can find out that the next job no longer needs a slot.
	q.needsSlot = status.NeedsSlot || (q.needsSlot && want.Count == 0)
	if status.NeedsSlot {
		q.keepsSlotsUntil = now + keepsSlotsFor
	}
	q.misses.observe(want, status, p.freed)

	if status.Ready == 0 && status.Throttled {
		// What is scarce is a rate, which counts starts. So the store's order is the right one.
		status = &store.Status{}
	}
	q.relist(status.Lanes, now)
	q.findCrowd(want, status, now)
}

// FreePermit says that a job has given up its permit since the latest status, so that one more may be claimed.
func (q *Queue) FreePermit() { q.freedPermits++ }

// claimable returns how many of the jobs that the queue is known to have could be claimed.
func (q *Queue) claimable() int { return q.ready + q.freedPermits }

// Reset forgets the queue's latest status.
func (q *Queue) Reset() {
	q.ready = 0
	q.freedPermits = 0
	q.hasUnlisted = false
	q.relist(nil, q.planner.now)
}

// relist replaces the listed lanes.
func (q *Queue) relist(lanes []store.LaneStatus, now time.Duration) {
	p := q.planner
	previous := q.listed
	for _, l := range previous {
		l.listed = false
		l.inCrowd = false
	}

	q.listed = make([]*Lane, len(lanes))
	for i, lane := range lanes {
		l := q.Lane(lane.Key, lane.Priority)
		l.listed = true
		l.ready = lane.Ready
		l.weight = lane.Weight
		p.setWeight(l.key, l.averageWeight(), now)
		if l.key.listedLanes == 0 {
			l.key.dropCredit(p.startTime)
		}
		if q.ready > 0 {
			p.countListed(l.key, +1)
		}
		p.see(lane.Key)
		q.listed[i] = l
	}

	// This comes last, so that a key which has been waiting all along keeps its credit.
	if !q.wasBlocked {
		for _, l := range previous {
			p.countListed(l.key, -1)
		}
	}
	q.wasBlocked = q.ready == 0
}

func (p *Planner) countListed(k *key, delta int) {
	wasListed := min(k.listedLanes, 1)
	k.listedLanes += delta
	if k.slots() == 0 {
		p.waitingEmptyHanded += min(k.listedLanes, 1) - wasListed
	}
}
