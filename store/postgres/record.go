package postgres

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Records(ctx context.Context, f store.RecordFilter) (page store.RecordPage, err error) {
	var r store.Record
	var now time.Time
	var nextAt *time.Time
	query := call("records", version(), e.now(),
		f.Names(), f.Due, f.After, f.AfterAt, f.Limit, store.MaxPageBytes, f.Prefix, f.Before())
	isPrivate := func(name string) bool { return !strings.HasPrefix(name, store.PublicPrefix) }
	if f.Name != "" && !slices.ContainsFunc(f.Names(), isPrivate) {
		query = call("public_records", version(), e.now(), f.Names(), f.After, f.AfterAt, f.Limit, store.MaxPageBytes)
	}
	dest := []any{&now, &r.Version, &nextAt, &r.Receipt.ID, &r.Receipt.Admission, &r.Name, &r.Queue, &r.Value}
	err = e.rows(ctx, e.poolFor(ctx, f.Due), query, dest, func() error {
		r.NextAt = time.Time{}
		if nextAt != nil {
			r.NextAt = nextAt.UTC()
		}
		if r.Name == "" { // The row without a name describes the page.
			page.Now = now.UTC()
			page.NextAt = r.NextAt
		} else {
			page.Records = append(page.Records, r)
		}
		return nil
	})
	return page, err
}

// poolFor returns the store's own pool for the calls that fire ticks or are [store.Apart], so that an application
// which has used up its pool cannot delay them.
func (e *engine) poolFor(ctx context.Context, ticks bool) *pgxpool.Pool {
	if ticks || store.IsApart(ctx) {
		return e.upkeep
	}
	return e.shared
}

func (e *engine) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	var a enqueueAnswer
	ticks := len(jobs) > 0 && !store.IsInternal(swaps[0].Name)
	args := slices.Concat(e.columns(jobs), uniqueColumns(jobs), swapColumns(swaps))
	err := e.change(ctx, e.poolFor(ctx, ticks), call("swap", args...), &a.ids, &a.admissions, &a.refusals, &a.barred)
	return e.finishEnqueue(ctx, true, jobs, &a, err)
}

func (e *engine) CreateRecords(ctx context.Context, tx store.Tx, records []store.Record) error {
	var names, queues []string
	var versions []int64
	var nextAts []*time.Time
	var values [][]byte
	for i := range records {
		r := &records[i]
		names = append(names, r.Name)
		queues = append(queues, r.Queue)
		versions = append(versions, r.Version)
		nextAts = append(nextAts, nextAtOf(r))
		values = append(values, r.Value)
	}
	var created bool
	err := e.rowIn(ctx, tx, call("create_records", version(), names, queues, versions, nextAts, values), &created)
	if err == nil && !created {
		return store.ErrConflict
	}
	return err
}

var _ store.Transactional = (*engine)(nil)

func (e *engine) IsAdding(ctx context.Context, unless string) (adding bool, err error) {
	err = e.row(ctx, e.poolFor(ctx, false), call("is_adding", version(), unless), &adding)
	return adding, err
}

// nextAtOf returns when a record is due, or nil, which is NULL, if it never is.
func nextAtOf(r *store.Record) *time.Time {
	if r.NextAt.IsZero() {
		return nil
	}
	return &r.NextAt
}

// swapColumns returns the arguments of weir.swap that follow those for its jobs.
func swapColumns(swaps []store.Swap) []any {
	n := len(swaps)
	names := make([]string, n)
	queues := make([]string, n)
	oldVersions := make([]int64, n)
	versions := make([]int64, n)
	nextAts := make([]*time.Time, n)
	values := make([][]byte, n)
	jobs := make([]int32, n)
	for i := range swaps {
		s := &swaps[i]
		names[i] = s.Name
		queues[i] = s.Queue
		oldVersions[i] = s.Old
		versions[i] = s.Version
		values[i] = s.Value
		jobs[i] = int32(s.Job)
		nextAts[i] = nextAtOf(&s.Record)
	}
	return []any{names, queues, oldVersions, versions, nextAts, values, jobs}
}
