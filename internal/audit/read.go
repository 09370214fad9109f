package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// Filter selects entries. An entry must match every field that is set.
type Filter struct {
	By           string
	Queue        string
	Key          string
	Job          int64
	Since, Until time.Time // Until is not included

	Newest bool  // highest id first
	After  int64 // begin after the entry with this id, to go on with a listing
	Limit  int   // the most entries to return; 0 is all
}

func (f *Filter) matches(e *Entry) bool {
	switch {
	case f.By != "" && e.By != f.By:
		return false
	case f.Queue != "" && e.Queue != f.Queue:
		return false
	case f.Key != "" && e.Key != f.Key:
		return false
	case f.Job != 0 && !e.hasJob(f.Job):
		return false
	case !f.Until.IsZero() && !e.At.Before(f.Until):
		return false
	}
	return !e.At.Before(f.Since)
}

// Read returns the entries that match a filter, in order of id.
func Read(ctx context.Context, s store.Store, f Filter) ([]Entry, error) {
	// The series are read one after another. Stopping all at the head's id keeps a listing from skipping an entry.
	h, err := readHead(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	f.Limit = cmp.Or(f.Limit, len(allSeries)*MaxEntries)
	entries := []Entry{}
	for _, series := range allSeries {
		found, err := readSeries(ctx, s, series, f, h.LastID)
		if err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		entries = append(entries, found...)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) })
	if f.Newest {
		slices.Reverse(entries)
	}
	return entries[:min(len(entries), f.Limit)], nil
}

// readSeries returns the first matches of a series, or the last if the filter asks for the newest.
func readSeries(ctx context.Context, s store.Store, of series, f Filter, lastID int64) (found []Entry, _ error) {
	after := f.After
	if f.Newest && f.After != 0 { // Records can be listed only forwards.
		after = 0
		lastID = min(lastID, f.After-1)
	}
	for entry, err := range of.entriesAfter(ctx, s, after, store.MaxPage) {
		if err != nil {
			return nil, err
		}
		hasEnough := !f.Newest && len(found) == f.Limit
		if entry.ID > lastID || hasEnough {
			break
		}
		if f.matches(&entry.Entry) {
			found = append(found, entry.Entry)
		}
		if len(found) > f.Limit {
			found = found[1:]
		}
	}
	return found, nil
}
