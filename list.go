package weir

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/weir/weir/internal/store"
)

// Filter selects jobs. A job must match every field that is set, and any one
// element of a list. The zero Filter selects every job, lowest id first.
type Filter struct {
	IDs    []int64
	Queues []string
	Keys   []string
	Kinds  []string
	States []State
	Error  string // a part of the job's error, in the same letter case

	Newest bool  // highest id first
	After  int64 // begin after the job with this id, to go on with a listing
	Limit  int   // the most jobs to select; 0 is all
}

// List yields the jobs that match. It reads them a page at a time, so memory
// does not grow with their number, and they are not one snapshot. An error
// ends the sequence.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[*JobInfo, error] {
	return func(yield func(*JobInfo, error) bool) {
		for jobs, err := range c.pages(ctx, filter, false) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range jobs {
				if !yield(infoOf(&jobs[i]), nil) {
					return
				}
			}
		}
	}
}

// pages yields the jobs that match, in pages that are not empty.
func (c *Client) pages(ctx context.Context, f Filter, brief bool) iter.Seq2[[]store.Job, error] {
	return func(yield func([]store.Job, error) bool) {
		if err := f.check(); err != nil {
			yield(nil, err)
			return
		}
		query := store.Filter{
			IDs: f.IDs, Queues: f.Queues, Keys: f.Keys, Kinds: f.Kinds, States: convertStates[store.State](f.States),
			Error: f.Error, Newest: f.Newest, After: f.After, Brief: brief,
		}
		for found := 0; f.Limit == 0 || found < f.Limit; {
			if query.Limit = store.MaxPage; f.Limit > 0 {
				query.Limit = min(f.Limit-found, store.MaxPage)
			}
			page, err := c.store.List(ctx, query)
			if err != nil {
				yield(nil, fmt.Errorf("list jobs: %w", err))
				return
			}
			if len(page.Jobs) > 0 && !yield(page.Jobs, nil) || page.Next == 0 {
				return
			}
			found, query.After = found+len(page.Jobs), page.Next
		}
	}
}

func (f *Filter) check() error {
	for _, s := range f.States {
		if !slices.Contains(States(), s) {
			return invalid("state", "%q is not one of %v", s, States())
		}
	}
	if f.Limit < 0 {
		return invalid("limit", "%d is negative; 0 means all", f.Limit)
	}
	if f.Error != storable(f.Error, maxError) {
		return invalid("error text", "%.40q is not text that an error can hold", f.Error)
	}
	return cmp.Or(checkEach("queue", f.Queues), checkEach("key", f.Keys), checkEach("kind", f.Kinds))
}

func checkEach(field string, names []string) (err error) {
	for _, name := range names {
		err = cmp.Or(err, checkKey(field, name))
	}
	return err
}
