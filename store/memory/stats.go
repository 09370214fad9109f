package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Stats(ctx context.Context) (stats []store.QueueStats, err error) {
	err = e.atomically(ctx, func() error {
		for _, name := range slices.Sorted(maps.Keys(e.queues)) {
			q := e.queues[name]
			s := store.QueueStats{
				Name: name, Counts: q.counts, Blocked: q.counts.Ready,
				Paused: q.settings.Paused, Retention: q.settings.Retention.Or(store.DefaultRetention),
			}
			if !s.Paused {
				for _, t := range q.tiers {
					s.Blocked -= t.Ready
				}
			}
			if head := first(q.heads); head != nil {
				s.OldestReady = max(0, e.now.Sub(head.RunAt))
			}
			stats = append(stats, s)
		}
		return nil
	})
	return stats, err
}

func (e *engine) Workers(ctx context.Context) (workers []store.WorkerStats, err error) {
	err = e.atomically(ctx, func() error {
		for _, l := range e.leases {
			if l.lost {
				continue
			}
			w := store.WorkerStats{
				Lease: l.id, Worker: l.worker, Held: len(l.holds),
				StartedAt: l.startedAt, SeenAt: l.seenAt, Overdue: !l.expiresAt.After(e.now),
			}
			w.Queues = slices.Clone(w.Queues)
			workers = append(workers, w)
		}
		return nil
	})
	slices.SortFunc(workers, func(a, b store.WorkerStats) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Lease, b.Lease))
	})
	return workers, err
}
