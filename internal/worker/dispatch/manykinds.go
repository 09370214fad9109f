package dispatch

import (
	"math"
	"time"

	"github.com/weir/weir/internal/worker/share"
)

// With backlogs in very many queues, each gets its turn too seldom to build up a pace of its own, and
// every job would take an exchange. So a queue that gets a slot then prefetches at the pace of the whole worker.
const (
	// manyQueues is the number of active queues above which that applies.
	manyQueues = 16
	// maxBorrowed is the most jobs that a queue prefetches in that way.
	maxBorrowed = 128
)

// manyKinds is what a worker with many active queues keeps.
type manyKinds struct {
	pacer // of the very quick jobs of all queues
	// storedPriority is that of the most urgent job in the store that was offered when all queues last competed.
	storedPriority int16
}

func (d *Dispatcher) hasManyQueues() bool {
	return len(d.active) > manyQueues && d.config.Worker.Concurrency > 1
}

// borrowedRefill returns how many jobs q is to prefetch on the strength of other queues' jobs.
func (d *Dispatcher) borrowedRefill(q *queue, now time.Time) int {
	if !d.hasManyQueues() || q.share.Planned() == 0 || q.buffered > 0 || !q.share.MayBeInstant() {
		return 0
	}
	d.manyKinds.updatePace(d.horizon(), now)
	return min(int(d.manyKinds.pace), q.share.Ready()-q.share.Planned(), maxBorrowed)
}

// appendInstantOffers appends the offers of all prefetched jobs, and reports whether those alone should compete
// for the next slot. They do once half of the slots wait for the store. Otherwise the many queues that have not had
// a turn would win every slot, and the prefetched jobs would go back unstarted.
func (d *Dispatcher) appendInstantOffers(offers []share.Offer, now time.Time) (_ []share.Offer, suffice bool) {
	if !d.hasManyQueues() || d.prefetchedJobs == 0 || d.plannedSlots < d.config.Worker.Concurrency/2 {
		return offers, false
	}
	for _, q := range d.active {
		if q.buffered > 0 && q.share.MayBeInstant() {
			d.releaseIfOverdue(q, now)
			offers = q.appendPrefetchedOffers(offers, now)
		}
	}
	for i := range offers {
		if offers[i].Priority <= d.manyKinds.storedPriority {
			return offers, true
		}
	}
	return offers, false
}

// recordOffers notes the most urgent of the jobs that are offered from the store.
func (c *manyKinds) recordOffers(offers []share.Offer) {
	c.storedPriority = math.MaxInt16
	for i := range offers {
		if offers[i].InStore {
			c.storedPriority = min(c.storedPriority, offers[i].Priority)
		}
	}
}
