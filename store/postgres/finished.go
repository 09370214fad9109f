package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxPrunedRanges bounds one transaction of Prune, whose cost grows with the square of its ranges.
const maxPrunedRanges = 512

func (e *engine) Finished(ctx context.Context, f store.FinishedFilter) (store.FinishedPage, error) {
	page := store.FinishedPage{Stride: 1}
	var at time.Time
	var first int64
	var count, size int
	var keys []string
	query := call("finished_page", version(),
		f.Queue, string(f.State), f.After.At, f.After.ID, f.Through, f.WithKeys, store.MaxFinished)
	err := e.rows(ctx, e.upkeep, query, []any{&at, &first, &count, &keys}, func() error {
		size += count
		if !f.WithKeys {
			page.Add(store.FinishedRange{At: at.UTC(), First: first, Count: count})
		}
		for i, key := range keys {
			page.Add(store.FinishedRange{Key: key, At: at.UTC(), First: first + int64(i), Count: 1})
		}
		return nil
	})
	if size == store.MaxFinished {
		page.Cut()
	}
	return page, err
}

func (e *engine) Prune(ctx context.Context, set store.FinishedSet, ranges []store.FinishedRange) (int, error) {
	total := 0
	for chunk := range slices.Chunk(ranges, maxPrunedRanges) {
		var times []time.Time
		var firsts, lasts []int64
		for _, r := range chunk {
			times = append(times, r.At)
			firsts = append(firsts, r.First)
			lasts = append(lasts, r.First+int64(r.Count)-1)
		}
		for more := true; more; {
			var pruned int
			prune := call("prune_finished", version(), e.now(), set.Queue, string(set.State), times, firsts, lasts)
			if err := e.change(ctx, e.upkeep, prune, &pruned, &more); err != nil {
				return total, err
			}
			total += pruned
		}
	}
	return total, nil
}

// finishedRow is an element of what weir.finished_stats returns.
type finishedRow struct {
	Queue        string        `json:"queue"`
	State        store.State   `json:"state"`
	Count        int           `json:"count"`
	OldestMicros int64         `json:"oldest_micros"`
	Keep         time.Duration `json:"keep"`
	KeepFailed   time.Duration `json:"keep_failed"`
	KeepCount    int           `json:"keep_count"`
}

func finishedStatsOf(rows []finishedRow) (all []store.FinishedStats) {
	for _, r := range rows {
		retention := store.Retention{Keep: r.Keep, KeepFailed: r.KeepFailed, KeepCount: r.KeepCount}
		all = append(all, store.FinishedStats{
			FinishedSet: store.FinishedSet{Queue: r.Queue, State: r.State},
			Count:       r.Count,
			OldestAge:   time.Duration(r.OldestMicros) * time.Microsecond,
			Retention:   retention.Or(store.DefaultRetention),
		})
	}
	return all
}
