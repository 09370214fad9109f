package relay

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/share"
)

// This file is the relay's use of package share.

// lockSession returns the worker's session, which the caller must unlock.
func (c *call) lockSession() *session {
	if c.session == nil {
		c.session = c.sessions.get(&c.lease)
	}
	c.session.mu.Lock()
	return c.session
}

// planWants returns what the next exchange is to ask for, or nil if it could get no job. It has a want for each of
// the worker's queues, so that the reply has the status of each.
func (c *call) planWants() []store.Want {
	if !c.hasCapacity() {
		return nil
	}
	s := c.lockSession()
	defer s.mu.Unlock()
	now := time.Now()
	s.syncHolds(c.running, now)
	s.planner.SetOnlyKey(c.keys.OnlyKey())
	defer s.planner.CancelPlans()

	c.followCalls(now)
	// What the session knows from earlier requests may be out of date. So the
	// first round asks only for statuses, unless there is just one queue to ask.
	peeks := c.statuses == nil && (c.peekOnly || len(c.lease.Worker.Queues) > 1)
	c.peekOnly = false
	var total, prefetch int
	if !peeks {
		total, prefetch = c.planJobs(now)
	}
	if total+prefetch == 0 && c.statuses != nil {
		return nil
	}

	bytesLeft := int64(c.maxNewBytes - c.newBytes)
	wants := make([]store.Want, len(c.lease.Worker.Queues))
	for i, name := range c.lease.Worker.Queues {
		slots := min(s.queues[name].Planned(), total) // While prefetched jobs wait, a plan claims nothing for a slot.
		bytes := bytesLeft * int64(slots) / int64(max(1, total))
		wants[i] = store.Want{Queue: name, Count: slots, Slots: slots, SlotBytes: max(1, int(bytes))}
	}
	if prefetch > 0 {
		c.addPrefetching(wants, prefetch, now)
	}
	for i := range wants {
		s.queues[wants[i].Queue].Steer(&wants[i], now)
	}
	return wants
}

// planJobs returns how many jobs to claim for slots, and how many to prefetch.
func (c *call) planJobs(now time.Time) (forSlots, prefetch int) {
	prefetch = c.prefetchable(now)
	if c.waitingJobs == 0 {
		forSlots = c.planSlots(c.freeSlots(), now)
		return forSlots, min(prefetch, c.wanted()-forSlots)
	}
	if prefetch > 0 {
		c.planSlots(c.idleSlots(), now) // This only says how to divide the jobs.
	}
	return 0, prefetch
}

// planSlots divides some free slots, and returns how many it has given out.
func (c *call) planSlots(free int, now time.Time) (total int) {
	s := c.session
	queues := c.lease.Worker.Queues
	var offers []share.Offer
	for total < free {
		offers = offers[:0]
		for _, name := range queues {
			offers = s.queues[name].AppendOffers(offers, now)
		}
		if len(offers) == 0 {
			break
		}
		s.planner.Plan(&offers[s.planner.Best(offers, now)])
		total++
	}
	if c.statuses == nil { // This is the first round, so there is only one queue.
		total += s.queues[queues[0]].PlanUnseen(free-total, true)
	}
	return total
}

// receiveStatuses applies the answers to the wants.
func (c *call) receiveStatuses(wants []store.Want, statuses []store.Status) {
	c.statuses = statuses
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.syncHolds(c.running, now)
	for i := range wants {
		s.queues[wants[i].Queue].Observe(&wants[i], &statuses[i], now)
	}

	waitingBefore := c.waitingJobs
	var admission share.Admission
	for i := range wants {
		c.receiveClaims(&wants[i], &statuses[i], &admission, now)
	}
	if slices.ContainsFunc(wants, claims) {
		c.countRefill(c.waitingJobs - waitingBefore)
	}
	c.followCalls(now)
	c.keys.See(s.planner.TakeSeenKeys())
	if len(c.running) > 0 {
		c.sessions.keep(&c.lease, s)
	}
}

// receiveClaims takes in the jobs that one want has claimed. The caller holds the session's lock.
func (c *call) receiveClaims(want *store.Want, status *store.Status, admission *share.Admission, now time.Time) {
	s := c.session
	refused := map[string]bool{} // the keys of jobs that have gone back; their later jobs must not overtake those
	for i := range status.Claims {
		stored := &status.Claims[i]
		job := newClaim(stored, c.number)
		job.Prefetched = !stored.Started && want.Count > want.Slots
		if job.Prefetched && stored.Watched() { // The store must know of its start, so it needs a slot.
			refused[job.Key] = true
			c.holdOffPrefetching()
		}
		if job.Prefetched && refused[job.Key] {
			c.release(job)
			continue
		}
		if !c.accept(stored, job) {
			continue
		}
		if !job.Prefetched {
			hold := &share.Hold{}
			if !admission.Admit(s.queues[want.Queue], stored, hold, now) {
				refused[job.Key] = true
				c.release(job)
				continue
			}
			s.holds[job.ref()] = hold
		}
		c.giveToWorker(stored, job)
	}
	if c.lease.Prefetch > 0 && usesUpLimit(status) {
		c.holdOffPrefetching()
	}
}

// trackKeys finds out whether the store has only one key, if that is due.
func (c *call) trackKeys(ctx context.Context) {
	const timeout = time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = c.keys.Check(ctx) // If it fails the workers keep their reserves, and a later request tries again.
}
