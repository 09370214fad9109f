package memory

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"github.com/weir/weir/internal/store"
)

// Records are versioned values that are changed by compare and swap. Schedules are stored as
// records, and weir also uses records to remember, for example, which requests it has handled.

func byRecordName(a, b *store.Record) int { return cmp.Compare(a.Name, b.Name) }

func byNextAt(a, b *store.Record) int { return cmp.Or(a.NextAt.Compare(b.NextAt), byRecordName(a, b)) }

func (e *engine) Records(ctx context.Context, f store.RecordFilter) (page store.RecordPage, err error) {
	err = e.atomically(ctx, func() error {
		page = e.listRecords(f)
		return nil
	})
	return page, err
}

func (e *engine) listRecords(f store.RecordFilter) store.RecordPage {
	page := store.RecordPage{Now: e.now}
	add := func(r *store.Record) (more bool) {
		clone := *r
		clone.Value = bytes.Clone(r.Value)
		page.Records = append(page.Records, clone)
		return len(page.Records) < f.Limit
	}

	// Appending a zero byte gives the first name that sorts after f.After.
	from := &store.Record{NextAt: f.AfterAt, Name: f.After + "\x00"}
	e.timedRecords.AscendGreaterOrEqual(from, func(earliest *store.Record) bool {
		page.NextAt = earliest.NextAt
		return false
	})
	switch {
	case f.Name != "":
		for _, name := range f.Names() {
			if r := e.findRecord(name); r != nil && !add(r) {
				break
			}
		}
	case f.Due:
		e.timedRecords.AscendGreaterOrEqual(from, func(r *store.Record) bool {
			if r.NextAt.After(e.now) {
				return false
			}
			return add(r)
		})
	default:
		from.Name = max(from.Name, f.Prefix)
		e.records.AscendGreaterOrEqual(from, func(r *store.Record) bool {
			return strings.HasPrefix(r.Name, f.Prefix) && add(r)
		})
	}
	return page
}

// findRecord returns the record with a name, or nil.
func (e *engine) findRecord(name string) *store.Record {
	r, _ := e.records.Get(&store.Record{Name: name})
	return r
}

func (e *engine) Swap(ctx context.Context, swaps []store.Swap, specs []store.Spec) ([]store.Receipt, error) {
	var receipts []store.Receipt
	err := e.atomically(ctx, func() (err error) {
		for _, swap := range swaps {
			if e.recordVersion(swap.Name) != swap.Old {
				return store.ErrConflict
			}
		}
		receipts, err = e.enqueue(specs)
		if err != nil {
			return err
		}
		for _, swap := range swaps {
			e.writeRecord(swap.Record, swap.Keeps(receipts))
		}
		return nil
	})
	return receipts, err
}

func (*engine) CreateRecords(context.Context, store.Tx, []store.Record) error { return errNoTx }

// recordVersion returns 0 if there is no record with the name.
func (e *engine) recordVersion(name string) int64 {
	if r := e.findRecord(name); r != nil {
		return r.Version
	}
	return 0
}

// writeRecord replaces the record that has r's name. If r has no value, it deletes the record.
func (e *engine) writeRecord(r store.Record, receipt store.Receipt) {
	if old, found := e.records.Delete(&r); found {
		e.timedRecords.Delete(old)
	}
	if r.Value == nil {
		return
	}
	r.Value = bytes.Clone(r.Value)
	r.Receipt = receipt
	e.records.ReplaceOrInsert(&r)
	if !r.NextAt.IsZero() {
		e.timedRecords.ReplaceOrInsert(&r)
	}
}
