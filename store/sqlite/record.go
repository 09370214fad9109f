package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

// Records are versioned values that are changed by compare and swap. Schedules are stored as
// records, and weir also uses records to remember, for example, which requests it has handled.
// All of them are in the table weir_schedule.

func (e *engine) Records(ctx context.Context, f store.RecordFilter) (page store.RecordPage, err error) {
	err = e.read(ctx, func(t *txn) { page = t.listRecords(&f) })
	return page, err
}

func (t *txn) listRecords(f *store.RecordFilter) store.RecordPage {
	page := store.RecordPage{Now: t.now}
	named := args{"now": t.nowMicros(), "after": f.After, "after_at": f.AfterAt.UnixMicro()}
	t.row("next_record_due", named, timeColumn{&page.NextAt})

	var query string
	switch {
	case f.Name != "":
		query = "records_named"
		named["names"] = jsonText(f.Names())
	case !f.Due:
		query = "records_after"
	case page.NextAt.IsZero() || page.NextAt.After(t.now):
		return page // nothing is due, which is what an idle worker usually finds
	default:
		query = "records_due"
	}

	var r store.Record
	var pageBytes int
	for range t.rows(query, named,
		&r.Name, &r.Queue, &r.Version, timeColumn{&r.NextAt}, &r.Receipt.ID, &r.Receipt.Admission, &r.Value,
	) {
		page.Records = append(page.Records, r)
		pageBytes += len(r.Value)
		if len(page.Records) == f.Limit || pageBytes >= store.MaxPageBytes {
			break
		}
	}
	return page
}

func (e *engine) Swap(ctx context.Context, swaps []store.Swap, specs []store.Spec) ([]store.Receipt, error) {
	var receipts []store.Receipt
	err := e.writeJobs(ctx, store.Tx{}, func(t *txn) (refusal error) {
		for i := range swaps {
			if t.recordVersion(swaps[i].Name) != swaps[i].Old {
				return store.ErrConflict
			}
		}
		receipts, refusal = t.enqueue(specs)
		if refusal != nil {
			return refusal
		}
		for i := range swaps {
			t.writeRecord(&swaps[i].Record, swaps[i].Keeps(receipts))
		}
		return nil
	})
	return receipts, err
}

// recordVersion returns 0 if there is no record with the name.
func (t *txn) recordVersion(name string) (version int64) {
	t.row("record_version", args{"name": name}, &version)
	return version
}

// writeRecord replaces the record that has r's name. If r has no value, it deletes the record.
func (t *txn) writeRecord(r *store.Record, receipt store.Receipt) {
	if r.Value == nil {
		t.exec("delete_record", args{"name": r.Name})
		return
	}
	t.exec("put_record", args{
		"name":      r.Name,
		"queue":     r.Queue,
		"version":   r.Version,
		"next_at":   micros(r.NextAt),
		"job":       receipt.ID,
		"admission": int(receipt.Admission),
		"record":    r.Value,
	})
}
