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
		named["from"] = max(f.After, f.Prefix)
		named["before"] = f.Before()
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
		if !t.haveOldVersions(swaps) {
			return store.ErrConflict
		}
		receipts, refusal = t.enqueue(specs)
		if refusal != nil {
			return refusal
		}
		t.writeRecords(swaps, receipts)
		return nil
	})
	return receipts, err
}

func (e *engine) CreateRecords(ctx context.Context, tx store.Tx, records []store.Record) error {
	swaps := make([]store.Swap, len(records))
	for i := range records {
		swaps[i].Record = records[i]
	}
	return e.writeJobs(ctx, tx, func(t *txn) (refusal error) {
		if !t.haveOldVersions(swaps) {
			return store.ErrConflict
		}
		t.writeRecords(swaps, nil)
		return nil
	})
}

// haveOldVersions reports whether each record has the version that its swap expects.
func (t *txn) haveOldVersions(swaps []store.Swap) bool {
	names := make([]string, len(swaps))
	for i := range swaps {
		names[i] = swaps[i].Name
	}
	var version int64
	for i := range t.rows("record_versions", args{"names": jsonText(names)}, &version) {
		if version != swaps[i].Old {
			return false
		}
	}
	return true
}

// anyRecordExists reports whether there is a record with any of the names.
func (t *txn) anyRecordExists(names []string) bool {
	return len(names) > 0 && t.exists("any_record", args{"names": jsonText(names)})
}

// recordVersion returns 0 if there is no record with the name.
func (t *txn) recordVersion(name string) (version int64) {
	t.row("record_version", args{"name": name}, &version)
	return version
}

// writeRecords replaces the swaps' records, and deletes those that have no value. receipts are those of the call.
func (t *txn) writeRecords(swaps []store.Swap, receipts []store.Receipt) {
	var deleted []string
	var rows [][]any
	for i := range swaps {
		s := &swaps[i]
		if s.Value == nil {
			deleted = append(deleted, s.Name)
			continue
		}
		kept := s.Keeps(receipts)
		rows = append(rows, []any{s.Name, s.Queue, s.Version, micros(s.NextAt), kept.ID, int(kept.Admission), s.Value})
	}
	if len(deleted) > 0 {
		t.exec("delete_records", args{"names": jsonText(deleted)})
	}
	t.insertRows("put_records", nil, rows)
}
