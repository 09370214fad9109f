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
			stats = append(stats, e.queueStats(e.queues[name]))
		}
		return nil
	})
	return stats, err
}

func (e *engine) queueStats(q *queue) store.QueueStats {
	stats := store.QueueStats{Name: q.name, Counts: q.counts, QueueSettings: q.settings, Meter: q.Meter}
	stats.Retention = stats.Retention.Or(store.DefaultRetention)

	// A ready job is blocked unless it is in a runnable lane of a queue that is not paused.
	stats.Blocked = q.counts.Ready
	if !q.settings.Paused {
		for _, b := range q.bands {
			stats.Blocked -= b.Ready
		}
	}
	if oldest := first(q.heads); oldest != nil {
		stats.OldestReady = max(0, e.now.Sub(oldest.RunAt))
	}
	return stats
}

func (e *engine) Keys(ctx context.Context, queue string, only *string) (keys store.Keys, err error) {
	err = e.atomically(ctx, func() error {
		snapshot := e.snapshotKeys(queue)
		if only != nil {
			maps.DeleteFunc(snapshot, func(name string, _ *store.KeyStats) bool { return name != *only })
		}
		keys = snapshot.Keys(e.now)
		return nil
	})
	return keys, err
}

// snapshotKeys gathers the settings, the ready jobs and the running jobs of each key of a queue.
func (e *engine) snapshotKeys(queue string) store.KeySnapshot {
	snapshot := store.KeySnapshot{}
	q := e.queues[queue]
	if q == nil {
		return snapshot
	}
	for name, k := range q.keys {
		snapshot.Of(name).Key = k.Key
	}
	q.heads.Ascend(func(head *job) bool {
		snapshot.AddLane(head.Key, q.lanes[head.Key][head.Priority].Ready, e.now.Sub(head.RunAt))
		return true
	})
	for _, c := range e.claimsOn(q) {
		snapshot.AddRunning(c.job.Key, 1, c.ID)
	}
	return snapshot
}

func (e *engine) Place(ctx context.Context, id int64) (place store.Place, err error) {
	err = e.atomically(ctx, func() error {
		j := e.jobs[id]
		if j == nil || j.State != store.Ready {
			return nil
		}
		q := e.queue(j.Queue)
		l := e.lane(q, j.Key, j.Priority)
		place = store.PlaceOf(&l.band.Band, &l.Lane)
		l.jobs.AscendLessThan(j, func(*job) bool {
			place.Before++
			return true
		})
		q.runnableBands.AscendLessThan(l.band, func(moreUrgent *band) bool {
			place.Urgent += moreUrgent.Ready
			return true
		})
		return nil
	})
	return place, err
}

func (e *engine) Workers(ctx context.Context) (workers []store.WorkerStats, err error) {
	err = e.atomically(ctx, func() error {
		for _, l := range e.leases {
			if l.lost {
				continue
			}
			w := store.WorkerStats{
				Lease:     l.id,
				Worker:    l.worker,
				Held:      len(l.claims),
				StartedAt: l.startedAt,
				SeenAt:    l.seenAt,
				Overdue:   l.isOverdue(e.now),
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
