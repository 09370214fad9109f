package relay

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/share"
)

// This file is the relay's use of package share.

// planWants returns what the next exchange is to ask for, or nil if it could get no job. It has a want for each of
// the worker's queues, so that the reply has the status of each.
func (c *call) planWants() []store.Want {
	if !c.hasCapacity() {
		return nil
	}
	if c.session == nil {
		c.session = c.sessions.get(&c.lease)
	}
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.syncHolds(c.running, now)
	s.planner.SetOnlyKey(c.keys.OnlyKey())
	defer s.planner.CancelPlans()

	c.followCalls(now)
	total := c.planSlots(now)
	c.peekOnly = false
	if total == 0 && c.statuses != nil {
		return nil
	}

	bytesLeft := int64(c.maxNewBytes - c.newBytes)
	wants := make([]store.Want, len(c.lease.Worker.Queues))
	for i, name := range c.lease.Worker.Queues {
		q := s.queues[name]
		bytes := bytesLeft * int64(q.Planned()) / int64(max(1, total))
		wants[i] = store.Want{Queue: name, Count: q.Planned(), Slots: q.Planned(), SlotBytes: max(1, int(bytes))}
		q.Steer(&wants[i], now)
	}
	return wants
}

// planSlots divides the free slots, and returns how many it has given out. What the session knows from earlier
// requests may be out of date. So the first round asks only for statuses, unless there is just one queue to ask.
func (c *call) planSlots(now time.Time) (total int) {
	s := c.session
	queues := c.lease.Worker.Queues
	isFirstRound := c.statuses == nil
	if isFirstRound && (c.peekOnly || len(queues) > 1) {
		return 0
	}

	var offers []share.Offer
	for total < c.freeSlots() {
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
	if isFirstRound {
		total += s.queues[queues[0]].PlanUnseen(c.freeSlots()-total, true)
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

	var admission share.Admission
	for i := range wants {
		for n := range statuses[i].Claims {
			stored := &statuses[i].Claims[n]
			job := newClaim(stored, c.number)
			if !c.accept(stored, job) {
				continue
			}
			hold := &share.Hold{}
			if admission.Admit(s.queues[wants[i].Queue], stored, hold, now) {
				s.holds[job.ref()] = hold
				c.giveToWorker(stored, job)
			} else {
				c.release(job)
			}
		}
	}
	c.followCalls(now)
	c.keys.See(s.planner.TakeSeenKeys())
	if len(c.running) > 0 {
		c.sessions.keep(&c.lease, s)
	}
}

// trackKeys finds out whether the store has only one key, if that is due.
func (c *call) trackKeys(ctx context.Context) {
	const timeout = time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = c.keys.Check(ctx) // If it fails the workers keep their reserves, and a later request tries again.
}
