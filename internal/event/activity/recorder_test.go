package activity

import (
	"context"
	"fmt"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// racedStore counts swaps, and lets a rival write first, once.
type racedStore struct {
	store.Store
	swaps int
	rival func()
}

func (s *racedStore) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	s.swaps++
	if s.rival != nil {
		s.rival()
		s.rival = nil
	}
	return s.Store.Swap(ctx, swaps, jobs)
}

func TestHistoriesAreWrittenInBatchesAndCountedOnceAfterAConflict(t *testing.T) {
	const queues = 2 * batchQueues
	s := &racedStore{Store: store.Of(memory.New())}
	flush := func(to store.Store) {
		r := NewRecorder()
		for i := range queues {
			r.Add(store.Retrying, fmt.Sprint(i), "k", 0, 0)
		}
		r.finalFlush(t.Context(), to)
	}

	flush(s)
	if s.swaps != 2 {
		t.Errorf("the flush made %d swaps", s.swaps)
	}
	s.rival = func() { flush(s.Store) }
	flush(s)

	for i := range queues {
		h, err := Read(t.Context(), s, fmt.Sprint(i))
		if err != nil {
			t.Fatal(err)
		}
		runs := 0
		for _, point := range h.Series[0] {
			runs += point.Runs
		}
		if runs != 3 {
			t.Errorf("queue %d has %d runs", i, runs)
		}
	}
}
