package memory

import (
	"context"
	"maps"
	"slices"

	"github.com/weir/weir/internal/store"
)

// This file has the calls that are about one key in all queues.

func (e *engine) KeyBacklogs(ctx context.Context, keys []string) ([]int, error) {
	waiting := make([]int, len(keys))
	err := e.atomically(ctx, func() error {
		for _, q := range e.queues {
			for i, name := range keys {
				waiting[i] += q.backlogOfKey(name)
			}
		}
		return nil
	})
	return waiting, err
}

func (e *engine) ForgetKey(ctx context.Context, name string) (forgotten bool, err error) {
	err = e.atomically(ctx, func() error {
		var busy []string
		for _, q := range e.queues {
			if e.isKeyBusy(q, name) {
				busy = append(busy, q.name)
			} else {
				e.forgetKey(q, name)
			}
		}
		maps.DeleteFunc(e.names, func(path store.Path, _ store.Names) bool {
			return path.Key == name && !slices.Contains(busy, path.Queue)
		})
		forgotten = len(busy) == 0
		return nil
	})
	return forgotten, err
}

// isKeyBusy reports whether a key has an unfinished job or a permit in a queue, or a sequence that waits for a claim.
func (e *engine) isKeyBusy(q *queue, name string) bool {
	k := q.key(name)
	isOfKey := func(c *claim) bool { return c.job.Key == name }
	if k.Scheduled+k.Permits+q.readyJobsOfKey(name) > 0 || slices.ContainsFunc(e.claimsOn(q), isOfKey) {
		return true
	}
	for path := range e.sequences.byPath {
		if path.Queue == q.name && path.Key == name {
			return true
		}
	}
	return false
}

func (e *engine) forgetKey(q *queue, name string) {
	e.keysToRecompute.Delete(q.key(name))
	delete(q.keys, name)
	for _, l := range q.lanes[name] {
		l.band.empty.Delete(l)
		l.band.laneCount--
	}
	delete(q.lanes, name)
}
