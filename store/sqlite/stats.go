package sqlite

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Stats(ctx context.Context) (stats []store.QueueStats, err error) {
	err = e.read(ctx, func(t *txn) {
		stats = nil
		for _, name := range column[string](t.session, "queue_names", nil) {
			stats = append(stats, t.stats(t.queue(name)))
		}
	})
	return stats, err
}

func (t *txn) stats(q *queue) store.QueueStats {
	s := store.QueueStats{Name: q.name, Counts: q.counts, Blocked: q.counts.Ready, Paused: q.settings.Paused, Retention: q.retention()}
	var runnable int
	var oldest time.Time
	t.row("queue_backlog", args{"queue": q.name}, &runnable, timeColumn{&oldest})
	if !s.Paused {
		s.Blocked -= runnable
	}
	if !oldest.IsZero() {
		s.OldestReady = max(0, t.now.Sub(oldest))
	}
	return s
}

func (e *engine) Workers(ctx context.Context) (workers []store.WorkerStats, err error) {
	err = e.read(ctx, func(t *txn) {
		workers = nil
		var w store.WorkerStats
		var queues []byte
		for range t.rows("workers", args{"now": micros(t.now)},
			&w.Lease, &w.Name, &queues, &w.Concurrency, &w.Held, timeColumn{&w.StartedAt}, timeColumn{&w.SeenAt}, &w.Overdue,
		) {
			w.Queues = nil
			t.fail(json.Unmarshal(queues, &w.Queues))
			workers = append(workers, w)
		}
	})
	return workers, err
}
