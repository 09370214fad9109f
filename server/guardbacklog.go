package server

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// This file is the part of the guard that holds a group's final jobs to the caps on backlogs. No cap refuses
// them when they are added, so a token could otherwise add any number of jobs by closing empty groups.

// withinCaps calls closeGroup, unless the final jobs would pass a cap if they were added now.
// An owner is not held to that, and neither is a close that is repeated.
func (g *guard) withinCaps(ctx context.Context, group flow.GroupRef, final []flow.Job, closeGroup func() error) error {
	if g.token.isOwner() || len(final) == 0 {
		return closeGroup()
	}
	current, err := g.flows.Group(ctx, group, false)
	if err != nil && !errors.Is(err, flow.ErrNoGroup) {
		return err
	}
	if !current.ClosedAt.IsZero() {
		return closeGroup()
	}

	jobs := make([]store.Spec, len(final))
	adding := map[string]int{}
	for i := range final {
		jobs[i] = final[i].Spec()
		adding[jobs[i].Queue]++
	}
	_, err = g.quotas.Add(ctx, store.Tx{}, jobs, func() ([]store.Receipt, error) {
		if err := g.checkBacklogs(ctx, group.Key, adding); err != nil {
			return nil, err
		}
		return nil, closeGroup()
	})
	return err
}

// checkBacklogs returns a [store.FullError] unless there is room for a key's jobs, which adding counts by queue.
func (g *guard) checkBacklogs(ctx context.Context, key string, adding map[string]int) error {
	queues, err := g.whole.Stats(ctx)
	if err != nil {
		return err
	}
	var overflows []store.Overflow
	for i := range queues {
		queue := &queues[i]
		if adding[queue.Name] == 0 {
			continue
		}
		backlogs, err := g.backlogsIn(ctx, queue, key)
		if err != nil {
			return err
		}
		for _, backlog := range backlogs {
			backlog.Adding = adding[queue.Name]
			if err := g.discountParked(ctx, &backlog); err != nil {
				return err
			}
			if isOverCap(&backlog) {
				overflows = append(overflows, backlog)
			}
		}
	}
	return store.Refuse(overflows)
}

// backlogsIn returns the backlog of a queue, and that of a key within it. Both still count parked jobs.
func (g *guard) backlogsIn(ctx context.Context, queue *store.QueueStats, key string) ([]store.Overflow, error) {
	found, err := g.whole.Keys(ctx, queue.Name, &key)
	if err != nil {
		return nil, err
	}
	var own store.KeyStats
	if len(found.Keys) > 0 {
		own = found.Keys[0]
	}
	ownLimits := queue.LimitsOf(&own.KeySettings)
	return []store.Overflow{
		{Queue: queue.Name, Limit: queue.Limits.Backlog, Waiting: queue.Scheduled + queue.Ready},
		{Queue: queue.Name, Key: &key, Limit: ownLimits.Backlog, Waiting: own.Scheduled + own.Ready},
	}, nil
}

func isOverCap(backlog *store.Overflow) bool {
	return backlog.Limit > 0 && backlog.Waiting+backlog.Adding > backlog.Limit
}

// discountParked takes parked jobs out of a backlog. It has to look for them, so it stops once there is room.
func (g *guard) discountParked(ctx context.Context, backlog *store.Overflow) error {
	if !isOverCap(backlog) {
		return nil
	}
	scheduled := store.Filter{Queues: []string{backlog.Queue}, States: []store.State{store.Scheduled}, Brief: true}
	if backlog.Key != nil {
		scheduled.Keys = []string{*backlog.Key}
	}
	for jobs, err := range store.Pages(ctx, g.whole, scheduled) {
		for i := range jobs {
			if jobs[i].Parked {
				backlog.Waiting--
			}
		}
		if err != nil || !isOverCap(backlog) {
			return err
		}
	}
	return nil
}
