package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"
)

// Filter selects jobs. A job must match every field that is set. It matches a list if it
// matches any one element.
//
// [Store.List] treats an empty list as not set, and so as matching every job. [Pages]
// treats a list that is empty but not nil as matching no job, which is safer.
type Filter struct {
	IDs          []int64
	Queues       []string
	Keys         []string
	Kinds        []string
	States       []State
	Name         string    `cbor:",omitempty"` // the job's unique name
	Error        string    // a substring of the job's error
	Erring       bool      // the job has an error
	Since, Until time.Time // the job was last updated in [Since, Until)

	Newest bool  // list in falling order of id, rather than rising
	After  int64 // the previous page's Next, or 0 to begin
	Limit  int   // from 1 to MaxPage
	Brief  bool  // return the jobs as [Job.Brief] does
}

// HasEmptyList reports whether one of the lists is empty and not nil, so that no job matches.
func (f *Filter) HasEmptyList() bool {
	return IsEmpty(f.IDs) || IsEmpty(f.Queues) || IsEmpty(f.Keys) || IsEmpty(f.Kinds) || IsEmpty(f.States)
}

// IsEmpty reports whether a list is empty but not nil.
func IsEmpty[T any](list []T) bool { return list != nil && len(list) == 0 }

// Range returns the least and the greatest id that the page can have.
func (f *Filter) Range() (low, high int64) {
	switch {
	case !f.Newest:
		return min(f.After, math.MaxInt64-1) + 1, math.MaxInt64
	case f.After == 0:
		return 0, math.MaxInt64
	default:
		return 0, f.After - 1
	}
}

// RangeThrough is like [Filter.Range], for a page that is known to end at id.
func (f *Filter) RangeThrough(id int64) (low, high int64) {
	low, high = f.Range()
	if f.Newest {
		return id, high
	}
	return low, id
}

// Span returns the earliest and the latest UpdatedAt that can match, in Unix microseconds.
func (f *Filter) Span() (first, last int64) {
	first = clampedMicros(f.Since)
	if f.Until.IsZero() {
		return first, MaxExact
	}
	return first, clampedMicros(f.Until) - 1
}

// clampedMicros returns t in Unix microseconds, within the range that every store can hold.
func clampedMicros(t time.Time) int64 {
	sinceEpoch := t.Sub(time.Unix(0, 0))
	return min(max(0, sinceEpoch.Microseconds()), MaxExact)
}

// Sifts reports whether a store might have to skip any number of jobs to fill a page.
func (f *Filter) Sifts() bool {
	if len(f.IDs) > 0 {
		return false
	}
	byList := len(f.Queues) > 0 || len(f.Keys) > 0 || len(f.Kinds) > 0 || len(f.States) > 0
	byTime := !f.Since.IsZero() || !f.Until.IsZero()
	return byList || byTime || f.needsError() || f.Name != ""
}

func (f *Filter) needsError() bool { return f.Error != "" || f.Erring }

// OnlyRunning reports whether f matches only running jobs.
func (f *Filter) OnlyRunning() bool { return slices.Equal(f.States, []State{Running}) }

// OnlyUnusual reports whether f rules out the usual job, which goes straight from
// ready through running to succeeded. Stores keep more about the others.
func (f *Filter) OnlyUnusual() bool {
	usual := func(s State) bool { return s == Ready || s == Running || s == Succeeded }
	onlyUnusualStates := len(f.States) > 0 && !slices.ContainsFunc(f.States, usual)
	return f.needsError() || onlyUnusualStates
}

// Page is part of a listing. To bound its work a store may return fewer jobs
// than the limit, even none, before the end.
type Page struct {
	Jobs []Job
	Next int64 // the [Filter.After] of the next page, or 0 at the end
}

// The bounds of a page. It ends with the job that takes it past MaxPageBytes.
const (
	MaxPage      = 1000
	MaxPageBytes = 8 << 20
)

// Pages yields the jobs that match, in pages that are never empty. Here the filter's Limit
// applies to all pages together, and 0 means no limit. An error ends the sequence.
func Pages(ctx context.Context, s Store, f Filter) iter.Seq2[[]Job, error] {
	return func(yield func([]Job, error) bool) {
		if f.HasEmptyList() {
			return
		}
		query := f
		left := cmp.Or(f.Limit, math.MaxInt)
		for left > 0 {
			query.Limit = min(left, MaxPage)
			page, err := s.List(ctx, query)
			if err != nil {
				yield(nil, fmt.Errorf("list jobs: %w", err))
				return
			}
			// A server of the first release does not know this part of the filter.
			page.Jobs = slices.DeleteFunc(page.Jobs, func(j Job) bool { return f.Name != "" && j.Unique.Name != f.Name })
			if len(page.Jobs) > 0 && !yield(page.Jobs, nil) {
				return
			}
			if page.Next == 0 {
				return
			}
			left -= len(page.Jobs)
			query.After = page.Next
		}
	}
}

// Pager fills a [Page] within its bounds.
type Pager struct {
	Page
	bytes int
}

// Add appends j, and reports whether there is room for more.
func (p *Pager) Add(j Job, f *Filter) bool {
	p.Jobs = append(p.Jobs, j)
	p.bytes += len(j.Payload) + len(j.Result) + len(j.Checkpoint) + len(j.Error) + len(j.Meta) + len(j.Progress)
	if len(p.Jobs) < f.Limit && p.bytes < MaxPageBytes {
		return true
	}
	p.Next = j.ID
	return false
}
