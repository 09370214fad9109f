package weir

import (
	"context"
	"iter"
	"maps"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Filter selects jobs. A job must match every field that is set, and any one
// element of a list. A nil list is not set. A list that is empty and not nil matches
// no job. The zero Filter selects every job, lowest id first.
type Filter struct {
	IDs    []int64
	Queues []string
	Keys   []string
	Kinds  []string
	States []State
	Unique string // the job's [Unique] name
	Error  string // a part of the job's error, in the same letter case
	// Meta has entries that must all be in the job's metadata. No store has an index for
	// them, so every job that matches the other fields is read.
	Meta map[string]string
	// Group is the name of the job's group, within any key. It is looked for as Meta is.
	Group string
	// Since and Until bound the time of the job's last change. Until is not included.
	Since, Until time.Time

	Newest bool  // highest id first
	After  int64 // begin after the job with this id, to go on with a listing
	Limit  int   // the most jobs to select; 0 is all
}

// List yields the jobs that match. It reads them a page at a time, so memory
// does not grow with their number, and they are not one snapshot. An error
// ends the sequence. A job that cannot be opened does not end it: see [JobInfo.CodecError].
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[*JobInfo, error] {
	return func(yield func(*JobInfo, error) bool) {
		query, err := filter.inStore()
		if err != nil {
			yield(nil, err)
			return
		}
		entries := filter.entries()
		if len(entries) > 0 { // The store does not know how many of its jobs will match.
			query.Limit = 0
		}
		found := 0
		for jobs, err := range store.Pages(ctx, c.store, query) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range jobs {
				if !enqueue.HasMeta(jobs[i].Meta, entries) {
					continue
				}
				found++
				if !yield(c.infoOf(ctx, &jobs[i]), nil) || found == filter.Limit {
					return
				}
			}
		}
	}
}

// entries returns what a job's stored metadata must have.
func (f *Filter) entries() map[string]string {
	if f.Group == "" {
		return f.Meta
	}
	entries := map[string]string{enqueue.GroupEntry: f.Group}
	maps.Copy(entries, f.Meta)
	return entries
}

// inStore checks the filter, and returns it as a store takes it, which is without its entries.
func (f *Filter) inStore() (store.Filter, error) {
	if f.Limit < 0 {
		return store.Filter{}, valid.Errorf("limit", "%d is negative; 0 means all", f.Limit)
	}
	for name, value := range f.Meta {
		if err := enqueue.CheckMeta(name, value); err != nil {
			return store.Filter{}, err
		}
	}
	query := store.Filter{
		IDs:    f.IDs,
		Queues: f.Queues,
		Keys:   f.Keys,
		Kinds:  f.Kinds,
		States: convertStates[store.State](f.States),
		Name:   f.Unique,
		Error:  f.Error,
		Since:  f.Since,
		Until:  f.Until,
		Newest: f.Newest,
		After:  f.After,
		Limit:  f.Limit,
	}
	return query, valid.Filter(&query)
}
