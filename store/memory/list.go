package memory

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Get(ctx context.Context, id int64) (found store.Job, history []store.Event, err error) {
	err = e.atomically(ctx, func() error {
		j := e.jobs[id]
		if j == nil {
			return store.ErrNotFound
		}
		found = j.snapshot()
		history = slices.Clone(j.history)
		return nil
	})
	return found, history, err
}

func (e *engine) Existing(ctx context.Context, tx store.Tx, ids []int64) (existing []int64, err error) {
	if store.TxOf(tx) != nil {
		return nil, errNoTx
	}
	err = e.atomically(ctx, func() error {
		existing = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return e.jobs[id] == nil })
		return nil
	})
	return existing, err
}

// maxScan bounds the work of List. After looking at this many jobs, a page ends at the next job that does not match.
const maxScan = 10_000

func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	var pager store.Pager
	scanned := 0
	visit := func(id int64) (more bool) {
		scanned++
		j := e.jobs[id]
		switch {
		case !matches(j, &f):
			if scanned > maxScan && f.Sifts() {
				pager.Next = id
				return false
			}
			return true
		case f.Brief:
			return pager.Add(j.Brief(), &f)
		default:
			return pager.Add(j.snapshot(), &f)
		}
	}
	err := e.atomically(ctx, func() error {
		switch {
		case !f.Newest:
			e.ids.AscendGreaterOrEqual(f.After+1, visit)
		case f.After == 0:
			e.ids.DescendLessOrEqual(math.MaxInt64, visit)
		default:
			e.ids.DescendLessOrEqual(f.After-1, visit)
		}
		return nil
	})
	return pager.Page, err
}

func matches(j *job, f *store.Filter) bool {
	earliest, latest := f.Span()
	if updatedAt := j.UpdatedAt.UnixMicro(); updatedAt < earliest || updatedAt > latest {
		return false
	}
	if f.Erring && j.Error == "" {
		return false
	}
	if f.Name != "" && j.Unique.Name != f.Name {
		return false
	}
	return allows(f.IDs, j.ID) &&
		allows(f.Queues, j.Queue) &&
		allows(f.Keys, j.Key) &&
		allows(f.Kinds, j.Kind) &&
		allows(f.States, j.State) &&
		strings.Contains(j.Error, f.Error)
}

// allows reports whether one of a filter's lists lets a value through. An empty list allows every value.
func allows[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}
