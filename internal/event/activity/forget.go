package activity

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/weir/weir/internal/store"
)

// ignoreFor is how long a history ignores a key that it has forgotten. Workers still have counts of it to write.
const ignoreFor = 3 * maxFlushInterval

// Forget removes a key from all histories. queues are those in which it has had jobs, which may have no history yet.
func Forget(ctx context.Context, s store.Store, key string, queues []string) error {
	isDue := map[string]bool{}
	for _, queue := range queues {
		isDue[queue] = true
	}
	for record, err := range store.RecordsWithPrefix(ctx, s, recordPrefix) {
		if err != nil {
			return err
		}
		isDue[record.Queue] = true
	}
	for queue := range isDue {
		if err := forgetIn(ctx, s, queue, key); err != nil {
			return fmt.Errorf("the activity of queue %q: %w", queue, err)
		}
	}
	return nil
}

func forgetIn(ctx context.Context, s store.Store, queue, key string) error {
	for {
		h, err := Read(ctx, s, queue)
		if err != nil {
			return err
		}
		delete(h.Keys, key)
		if h.Ignored == nil {
			h.Ignored = map[string]time.Time{}
		}
		h.Ignored[store.HashOfKey(key)] = h.Now.Add(ignoreFor)
		if err := write(ctx, s, h); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func (h *History) ignores(key string) bool {
	return len(h.Ignored) > 0 && !h.Ignored[store.HashOfKey(key)].IsZero()
}

func (h *History) dropEndedIgnores() {
	maps.DeleteFunc(h.Ignored, func(_ string, until time.Time) bool { return until.Before(h.Now) })
}
