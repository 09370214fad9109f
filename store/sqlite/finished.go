package sqlite

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxPruneBytes bounds one transaction of Prune, since large jobs take longer to delete.
const maxPruneBytes = 32 << 20

func (e *engine) Finished(ctx context.Context, f store.FinishedFilter) (page store.FinishedPage, err error) {
	err = e.read(ctx, func(t *txn) {
		page = store.FinishedPage{Stride: 1}
		named := args{
			"queue":     f.Queue,
			"state":     string(f.State),
			"after":     f.After.At.UnixMicro(),
			"after_id":  f.After.ID,
			"through":   f.Through.UnixMicro(),
			"with_keys": f.WithKeys,
			"limit":     store.MaxFinished,
		}
		count := 0
		row := store.FinishedRange{Count: 1}
		for range t.rows("finished_page", named, timeColumn{&row.At}, &row.First, &row.Key) {
			page.Add(row)
			count++
		}
		if count == store.MaxFinished {
			page.Cut()
		}
	})
	return page, err
}

func (e *engine) Prune(ctx context.Context, set store.FinishedSet, ranges []store.FinishedRange) (int, error) {
	finishedAt := map[int64]time.Time{} // by job id
	for _, r := range ranges {
		for i := range int64(r.Count) {
			finishedAt[r.First+i] = r.At
		}
	}
	total := 0
	for {
		var pruned int
		var more bool
		if err := e.writer.write(ctx, func(t *txn) { pruned, more = t.prune(set, finishedAt) }); err != nil {
			return total, err
		}
		total += pruned
		if !more {
			return total, nil
		}
	}
}

// prune deletes those of the jobs that are still in the set and finished at the given
// times. It reports whether it has stopped at maxPruneBytes, so that more may be left.
func (t *txn) prune(set store.FinishedSet, finishedAt map[int64]time.Time) (pruned int, more bool) {
	var ids []int64
	var names []prunedName
	var totalBytes int

	j := store.Job{State: set.State}
	var size int
	var path, kind sql.NullString
	named := args{"queue": set.Queue, "state": string(set.State)}
	t.forIDs("finished_among", slices.Collect(maps.Keys(finishedAt)), named, func(statement string) {
		for range t.rows(statement, named, &j.ID, timeColumn{&j.FinishedAt}, &size, &path, &kind, &j.Unique.Period) {
			if totalBytes >= maxPruneBytes {
				return
			}
			if !j.FinishedAt.Equal(finishedAt[j.ID]) {
				continue // it has been retried since the caller listed it
			}
			ids = append(ids, j.ID)
			totalBytes += size
			if path.Valid {
				name := prunedName{path: path.String, kind: kind.String, jobID: j.ID, keepUntil: j.KeepsName()}
				names = append(names, name)
			}
		}
	})
	if len(ids) == 0 {
		return 0, false
	}

	*t.queue(set.Queue).counts.Of(set.State) -= len(ids)
	t.execForIDs("delete_finished", ids, args{})
	t.erase(ids)
	t.eraseTags(ids)
	t.retirePrunedNames(names)
	return len(ids), totalBytes >= maxPruneBytes
}

// finishedStats describes each set of finished jobs that is not empty.
func (t *txn) finishedStats() (stats []store.FinishedStats) {
	for _, name := range column[string](t.session, "queue_names", nil) {
		q := t.queue(name)
		for _, state := range store.FinalStates {
			count := *q.counts.Of(state)
			if count <= 0 {
				continue
			}
			var oldest time.Time
			t.row("oldest_finished", args{"queue": name, "state": string(state)}, timeColumn{&oldest})
			stats = append(stats, store.FinishedStats{
				FinishedSet: store.FinishedSet{Queue: name, State: state},
				Count:       count,
				OldestAge:   t.now.Sub(oldest),
				Retention:   q.retention(),
			})
		}
	}
	return stats
}
