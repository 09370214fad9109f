package redis

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Stats(ctx context.Context) ([]store.QueueStats, error) {
	parts, err := inEach(e.partitions, func(p *partition) ([]store.QueueStats, error) { return p.stats(ctx) })
	all := slices.Concat(parts...)
	slices.SortFunc(all, func(a, b store.QueueStats) int { return cmp.Compare(a.Name, b.Name) })
	all = slices.CompactFunc(all, func(a, b store.QueueStats) bool { return a.Name == b.Name })
	return all, err
}

// stats can return a queue twice.
func (p *partition) stats(ctx context.Context) ([]store.QueueStats, error) {
	all, anySharesJobs, err := p.scanQueues(ctx, "queues")
	if err != nil || !anySharesJobs {
		return all, err
	}
	// A queue that has nothing but this setting may be missing so far.
	sharingJobs, _, err := p.scanQueues(ctx, "share_jobs")
	return append(all, sharingJobs...), err
}

// scanQueues describes the queues that are named in one of the two sources that lua/stats.lua knows.
func (p *partition) scanQueues(
	ctx context.Context, source string,
) (all []store.QueueStats, anySharesJobs bool, err error) {
	cursor := "0" // A scan begins and ends with this cursor.
	for {
		r, err := p.run(ctx, p.call("stats", source, cursor))
		if err != nil {
			return nil, false, err
		}
		now := r.time()
		cursor = r.text()
		anySharesJobs = r.bool()
		for queues := r.list(); len(queues) > 0; {
			all = append(all, readQueueStats(queues.list(), now))
		}
		if cursor == "0" {
			return all, anySharesJobs, nil
		}
	}
}

// readQueueStats reads one queue of the reply of lua/stats.lua.
func readQueueStats(r reply, now time.Time) store.QueueStats {
	stats := store.QueueStats{Name: r.text()}
	for _, state := range store.States {
		*stats.Of(state) = r.int()
	}
	stats.Paused = r.bool()
	runnable := r.int()
	if stats.Paused {
		runnable = 0
	}
	stats.Blocked = stats.Ready - runnable
	stats.OldestReady = max(0, now.Sub(r.time()))

	stats.Retention = readRetention(&r)
	stats.Permits = r.int()
	stats.NextAllowedAt = r.int64()
	readRules(r.packed(), &stats.QueueSettings)

	// lua/overage.lua stops a queue on the same condition.
	overage := r.int()
	finished := stats.Succeeded + stats.Failed + stats.Cancelled + stats.Expired
	stats.StoreFull = overage > maxOverage && finished > 0
	stats.ShareJobs = r.bool()
	return stats
}

// workerRecord is the description of a worker that is stored beside its lease.
type workerRecord struct {
	Queues      []string `json:"queues"`
	Concurrency int      `json:"concurrency"`
	Format      int      `json:"format"`
}

// Workers merges the leases that one worker has in several partitions.
func (e *engine) Workers(ctx context.Context) ([]store.WorkerStats, error) {
	parts, err := inEach(e.partitions, func(p *partition) ([]store.WorkerStats, error) { return p.workers(ctx) })
	var all []store.WorkerStats
	indexOfLease := map[int64]int{}
	for _, worker := range slices.Concat(parts...) {
		if i, seen := indexOfLease[worker.Lease]; seen {
			all[i].Held += worker.Held
			all[i].Overdue = all[i].Overdue || worker.Overdue
		} else {
			indexOfLease[worker.Lease] = len(all)
			all = append(all, worker)
		}
	}
	slices.SortFunc(all, func(a, b store.WorkerStats) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Lease, b.Lease))
	})
	return all, err
}

func (p *partition) workers(ctx context.Context) ([]store.WorkerStats, error) {
	r, err := p.run(ctx, p.call("workers"))
	if err != nil {
		return nil, err
	}
	var all []store.WorkerStats
	for leases := r.list(); len(leases) > 0; {
		worker, err := readWorker(leases.list())
		if err != nil {
			return all, err
		}
		all = append(all, worker)
	}
	return all, nil
}

// readWorker reads one lease of the reply of lua/workers.lua.
func readWorker(r reply) (worker store.WorkerStats, err error) {
	worker.Lease = r.int64()
	worker.Held = r.int()
	worker.StartedAt = r.time()
	worker.SeenAt = r.time()
	worker.Overdue = r.bool()
	worker.Name = r.text()

	record := workerRecord{Format: 1} // Workers of format 1 do not record their format.
	if err := json.Unmarshal([]byte(r.text()), &record); err != nil {
		return store.WorkerStats{}, err
	}
	worker.Queues = record.Queues
	worker.Concurrency = record.Concurrency
	worker.Format = record.Format
	return worker, nil
}
