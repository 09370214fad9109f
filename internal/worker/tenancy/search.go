package tenancy

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/store"
)

// These keep the search for another key short, whatever the size of the store.
const (
	maxSearchedQueues = 16
	maxQueueJobs      = 10_000 // a queue with more unfinished jobs is not searched
	maxFinishedJobs   = 100
)

// findOtherKey looks for a key that no worker has recorded: one that has only settings or delayed jobs so far,
// or whose jobs ran before the record was kept. It finds nothing if the token may not read the store.
func findOtherKey(ctx context.Context, s store.Store, known string) (other string, found bool, err error) {
	keys, err := sampleKeys(ctx, s)
	if err != nil && !errors.Is(err, store.ErrDenied) {
		return "", false, err
	}
	for _, key := range keys {
		if key != known {
			return key, true, nil
		}
	}
	return "", false, nil
}

func sampleKeys(ctx context.Context, s store.Store) (keys []string, err error) {
	queues, err := s.Stats(ctx)
	if err != nil {
		return nil, err
	}
	anyFinished := false
	for i := range queues {
		q := &queues[i]
		anyFinished = anyFinished || q.Succeeded+q.Failed+q.Cancelled+q.Expired > 0
		if i >= maxSearchedQueues || q.Scheduled+q.Ready+q.Running > maxQueueJobs {
			continue
		}
		ofQueue, err := s.Keys(ctx, q.Name, nil)
		if err != nil {
			return nil, err
		}
		for k := range ofQueue.Keys {
			keys = append(keys, ofQueue.Keys[k].Name)
		}
	}
	if !anyFinished {
		return keys, nil
	}

	page, err := s.List(ctx, store.Filter{States: store.FinalStates, Newest: true, Limit: maxFinishedJobs, Brief: true})
	for i := range page.Jobs {
		keys = append(keys, page.Jobs[i].Key)
	}
	return keys, err
}
