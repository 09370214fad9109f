package memory

import (
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// This file applies a want's [store.Steering].

func (e *engine) chargeLanes(q *queue, charges []store.Charge) {
	for _, charge := range charges {
		b := q.bands[charge.Priority]
		if b == nil || b.Ready == 0 {
			continue
		}
		l := e.lane(q, charge.Key, charge.Priority)
		q.updateLane(l, func() { b.Charge(&l.Lane, charge.Amount) })
	}
}

// nextBand returns the most urgent band that has a runnable lane which is not skipped, or nil.
func (s *selection) nextBand() *band {
	if s.queue.settings.Paused {
		return nil
	}
	return firstWhere(s.queue.runnableBands, s.hasUnskippedLane)
}

func (s *selection) hasUnskippedLane(b *band) bool {
	return firstWhere(b.runnable, func(l *lane) bool { return !s.want.Skips(l.key) }) != nil
}

// nextLane returns the first runnable lane of a band that may give another job, or nil.
func (s *selection) nextLane(b *band) *lane {
	return firstWhere(b.runnable, func(l *lane) bool { return s.capLeft(l) != 0 })
}

// capLeft returns how many more jobs the steering lets a lane give, or [fair.Unlimited].
func (s *selection) capLeft(l *lane) int {
	limit := s.want.CapOf(l.key)
	if limit == fair.Unlimited {
		return fair.Unlimited
	}
	return limit - s.taken[l]
}

// listLanes answers a want's Peek.
func (q *queue) listLanes(steering *store.Steering, status *store.Status) {
	status.ShareJobs = q.settings.ShareJobs
	wantsMore := true
	q.runnableBands.Ascend(func(b *band) bool {
		b.runnable.Ascend(func(l *lane) bool {
			listed := store.LaneStatus{Key: l.key, Priority: b.priority, Weight: l.Weight, Ready: l.Ready}
			wantsMore = status.ListLane(steering, listed, b.Weight)
			return wantsMore
		})
		return wantsMore
	})
}
