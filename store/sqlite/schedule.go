package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Schedules(ctx context.Context, f store.ScheduleFilter) (page store.Schedules, err error) {
	query := "schedules_after"
	if f.Name != "" {
		query = "schedule_named"
	} else if f.Due {
		query = "schedules_due"
	}
	err = e.read(ctx, func(t *txn) {
		page = store.Schedules{Now: t.now}
		t.row("next_tick", nil, timeColumn{&page.NextAt})
		if query == "schedules_due" && (page.NextAt.IsZero() || page.NextAt.After(t.now)) {
			return
		}
		var s store.Schedule
		var size int
		for range t.rows(query, args{"name": f.Name, "now": t.micros(), "after": f.After},
			&s.Name, &s.Queue, &s.Version, timeColumn{&s.NextAt}, &s.Receipt.ID, &s.Receipt.Admission, &s.Record,
		) {
			page.Schedules, size = append(page.Schedules, s), size+len(s.Record)
			if len(page.Schedules) == f.Limit || size >= store.MaxPageBytes {
				return
			}
		}
	})
	return page, err
}

func (e *engine) Swap(ctx context.Context, swaps []store.Swap) (receipts []store.Receipt, err error) {
	err = e.add(ctx, store.Tx{}, func(t *txn) (refusal error) {
		receipts, refusal = t.swap(swaps)
		return refusal
	})
	return receipts, err
}

func (t *txn) swap(swaps []store.Swap) (receipts []store.Receipt, err error) {
	for i := range swaps {
		var version int64
		if t.row("schedule_version", args{"name": swaps[i].Name}, &version); version != swaps[i].Old {
			return nil, store.ErrConflict
		}
	}
	if receipts, err = t.enqueue(store.JobsOf(swaps)); err != nil {
		return nil, err
	}
	receipts = store.Spread(swaps, receipts)
	for i := range swaps {
		if s := &swaps[i]; s.Record == nil {
			t.exec("delete_schedule", args{"name": s.Name})
		} else {
			t.exec("put_schedule", args{
				"name": s.Name, "queue": s.Queue, "version": s.Version, "next_at": micros(s.NextAt),
				"job": receipts[i].ID, "admission": int(receipts[i].Admission), "record": s.Record,
			})
		}
	}
	return receipts, nil
}
