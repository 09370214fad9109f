package dispatch

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
	"github.com/weir/weir/internal/worker/share"
)

// queue is what the worker knows about one of its queues.
type queue struct {
	name string
	prefetchBuffer
	batching
	limiting
	yielding

	share *share.Queue // its slots, and the jobs that it has in the store
	dueAt time.Time    // when a scheduled or throttled job can be claimed; zero if there is no such job

	// stale says that the queue may have changed since its latest status.
	stale      bool
	hintedAt   time.Time
	askedIn    int64 // the number of the latest request that had a want for it
	isActive   bool  // it is in Dispatcher.active
	isOccupied bool  // it had unfinished jobs at the latest survey
	// releasing says that jobs are on their way back to the store. Any jobs that arrive
	// meanwhile are released too, or they would overtake the older jobs.
	releasing bool
	// permitFreedBy is a finished job whose permit the store has yet to free, or nil.
	// Another job may be waiting for that permit.
	permitFreedBy *Job
}

// setStatus records what the store answered to a want.
func (q *queue) setStatus(want *store.Want, status *store.Status, now time.Time) {
	q.share.RunLength = q.runLength
	q.share.Observe(want, status, now)

	q.recordLimits(status, now)

	q.dueAt = time.Time{}
	if status.Scheduled {
		q.dueAt = now.Add(status.DueIn)
	}
	if status.Throttled {
		q.dueAt = timing.Earliest(q.dueAt, now.Add(status.OpensIn))
	}
}

// dueBy reports whether a scheduled or throttled job can be claimed by t.
func (q *queue) dueBy(t time.Time) bool { return !q.dueAt.IsZero() && !t.Before(q.dueAt) }

// appendOffers appends the jobs that the queue could put in a free slot.
func (q *queue) appendOffers(offers []share.Offer, now time.Time) []share.Offer {
	first := len(offers)
	offers = q.appendPrefetchedOffers(offers, now)
	prefetched := offers[first:]

	first = len(offers)
	offers = q.share.AppendOffers(offers, now)
	if j := q.permitFreedBy; j != nil && q.share.Planned() == 0 {
		// Assume that a job of the same lane is waiting for the permit.
		if o, ok := q.share.Lane(j.Key, j.Priority).Offer(now); ok {
			o.InStore = true
			offers = append(offers, o)
		}
	}
	if q.buffered == 0 {
		return offers
	}
	stored := slices.DeleteFunc(offers[first:], func(o share.Offer) bool { return q.givesWay(&o, prefetched) })
	return offers[:first+len(stored)]
}

// givesWay reports whether a job in the store must leave the next slot to the prefetched jobs of its queue,
// whose offers are given. That keeps each lane in order, and keeps slots from waiting for the store for nothing.
func (q *queue) givesWay(stored *share.Offer, prefetched []share.Offer) bool {
	if stored.Lane != nil && q.lineOf(stored.Lane) != nil {
		return true
	}
	if q.isOwedASlot() {
		return false
	}

	// The jobs that the store has put in order keep that order. So do jobs that end before a claim could arrive.
	followsStore := q.share.HasCrowd() || len(q.unsorted) > 0
	isInstant := stored.Lane != nil && stored.Lane.IsInstant()
	bestPriority := math.MaxInt
	if len(q.unsorted) > 0 {
		bestPriority = int(q.unsorted[0].Priority)
	}
	for _, o := range prefetched {
		if followsStore || (isInstant && o.Lane.IsInstant()) {
			bestPriority = min(bestPriority, int(o.Priority))
		}
	}
	return int(stored.Priority) >= bestPriority
}

// isOwedASlot reports whether the queue's next job has been waiting for a limit, and no slot is planned for it.
// The limit would otherwise go unused for as long as other keys keep the buffer full.
func (q *queue) isOwedASlot() bool {
	return (q.share.NeedsSlot() || q.permitFreedBy != nil || q.share.HasCalls()) && q.share.Planned() == 0
}
