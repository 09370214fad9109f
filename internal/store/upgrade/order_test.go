package upgrade_test

import (
	"context"
	"errors"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

// oneWorker is a store with one live worker.
type oneWorker struct {
	store.Store
	format   int
	listings int
}

func (s *oneWorker) Workers(context.Context) ([]store.WorkerStats, error) {
	s.listings++
	var worker store.WorkerStats
	worker.Format = s.format
	return []store.WorkerStats{worker}, nil
}

var (
	urgent = []store.Spec{{}, {Urgent: true}}
	openTx = store.NewTx("open")
)

func TestOrderIsCheckedUntilItPasses(t *testing.T) {
	for _, tx := range []store.Tx{{}, openTx} {
		s := &oneWorker{format: 1}
		check := upgrade.NewOrderCheck(s)
		if err := check.RequireFor(t.Context(), tx, []store.Spec{{}}); err != nil {
			t.Fatalf("a plain job: %v", err)
		}
		if err := check.RequireFor(t.Context(), tx, urgent); !errors.Is(err, store.ErrInUse) {
			t.Fatalf("beside an older worker: got %v, want a refusal", err)
		}
		s.format = 2
		for range 3 {
			if err := check.RequireFor(t.Context(), tx, urgent); err != nil {
				t.Fatal(err)
			}
		}
		if s.listings != 2 {
			t.Errorf("the workers were listed %d times, want 2", s.listings)
		}
	}
}
