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
		found, history = j.snapshot(), slices.Clone(j.history)
		return nil
	})
	return found, history, err
}

// maxScan is how many jobs a page looks at.
const maxScan = 10_000

func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	var pager store.Pager
	scanned := 0
	visit := func(id int64) bool {
		scanned++
		switch j := e.jobs[id]; {
		case !matches(j, &f):
			if scanned > maxScan && f.Sifts() {
				pager.Next = id
			}
			return pager.Next == 0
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
	first, last := f.Span()
	at := j.UpdatedAt.UnixMicro()
	return first <= at && at <= last && (!f.Erring || j.Error != "") && oneOf(f.IDs, j.ID) && oneOf(f.Queues, j.Queue) && oneOf(f.Keys, j.Key) &&
		oneOf(f.Kinds, j.Kind) && oneOf(f.States, j.State) && strings.Contains(j.Error, f.Error)
}

func oneOf[T comparable](list []T, v T) bool { return len(list) == 0 || slices.Contains(list, v) }
