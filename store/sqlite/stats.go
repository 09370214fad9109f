package sqlite

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Stats(ctx context.Context) (stats []store.QueueStats, err error) {
	err = e.read(ctx, func(t *txn) { stats = t.stats() })
	return stats, err
}

func (t *txn) stats() (stats []store.QueueStats) {
	sharingJobs := t.queuesThatShareJobs()
	names := append(column[string](t.session, "queue_names", nil), sharingJobs...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		queueStats := t.queueStats(t.queue(name))
		_, queueStats.ShareJobs = slices.BinarySearch(sharingJobs, name)
		stats = append(stats, queueStats)
	}
	return stats
}

func (t *txn) queueStats(q *queue) store.QueueStats {
	stats := store.QueueStats{Name: q.name, Counts: q.counts, QueueSettings: q.settings, Meter: q.Meter}
	stats.Retention = q.retention()

	var runnable int
	var oldest time.Time
	t.row("queue_backlog", args{"queue": q.name}, &runnable, timeColumn{&oldest})
	// A ready job is blocked unless it is in a runnable lane of a queue that is not paused.
	stats.Blocked = q.counts.Ready
	if !q.settings.Paused {
		stats.Blocked -= runnable
	}
	if !oldest.IsZero() {
		stats.OldestReady = max(0, t.now.Sub(oldest))
	}
	return stats
}

func (e *engine) Keys(ctx context.Context, queue string, only *string) (keys store.Keys, err error) {
	err = e.read(ctx, func(t *txn) { keys = t.snapshotKeys(queue, only).Keys(t.now) })
	return keys, err
}

// snapshotKeys gathers the settings, the ready jobs and the running jobs of each key of a queue, or of only one key.
func (t *txn) snapshotKeys(queue string, only *string) store.KeySnapshot {
	named := args{"queue": queue}
	keysQuery := "all_keys"
	condition := ""
	if only != nil {
		named["key"] = *only
		keysQuery = "get_key"
		condition = "AND key = :key"
	}
	readyQuery := t.defineVariant("ready_by_lane", condition, "{key}", condition)
	runningQuery := t.defineVariant("running_by_key", condition, "{key}", condition)

	snapshot := store.KeySnapshot{}
	var k key
	for range t.rows(keysQuery, named, k.columns()...) {
		snapshot.Of(k.key).Key = k.Key
	}
	var name string
	var count int
	var headDueAt time.Time
	for range t.rows(readyQuery, named, &name, &count, timeColumn{&headDueAt}) {
		snapshot.AddLane(name, count, t.now.Sub(headDueAt))
	}
	var lowestID int64
	for range t.rows(runningQuery, named, &name, &count, &lowestID) {
		snapshot.AddRunning(name, count, lowestID)
	}
	return snapshot
}

func (e *engine) Place(ctx context.Context, id int64) (place store.Place, err error) {
	err = e.read(ctx, func(t *txn) { place = t.place(id) })
	return place, err
}

func (t *txn) place(id int64) store.Place {
	j := t.load([]int64{id})[id]
	if j == nil || j.State != store.Ready {
		return store.Place{}
	}
	l := t.lane(laneOf(&j.Body))
	place := store.PlaceOf(&l.band.Band, &l.Lane)
	named := args{"lane": l.id, "seq": j.Seq, "queue": j.Queue, "priority": j.Priority}
	t.row("jobs_before", named, &place.Before, &place.Urgent)
	return place
}

func (e *engine) Workers(ctx context.Context) (workers []store.WorkerStats, err error) {
	err = e.read(ctx, func(t *txn) { workers = t.workers() })
	return workers, err
}

func (t *txn) workers() (workers []store.WorkerStats) {
	formats := t.leaseFormats()
	var w store.WorkerStats
	var queuesJSON []byte
	for range t.rows("workers", args{"now": micros(t.now)},
		&w.Lease, &w.Name, &queuesJSON, &w.Concurrency, &w.Held,
		timeColumn{&w.StartedAt}, timeColumn{&w.SeenAt}, &w.Overdue,
	) {
		w.Format = max(1, formats[w.Lease]) // a worker of format 1 records no format
		w.Queues = nil                      // or Unmarshal would overwrite the previous worker's slice
		t.fail(json.Unmarshal(queuesJSON, &w.Queues))
		workers = append(workers, w)
	}
	return workers
}
