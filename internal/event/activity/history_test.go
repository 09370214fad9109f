package activity

import (
	"context"
	"encoding/json"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// recordRun adds one run of the key "k" to the history of the queue "q", and returns that history.
func recordRun(t *testing.T, s store.Store, waited, ran time.Duration) *History {
	t.Helper()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	r := NewRecorder()
	r.Add(store.Retrying, "q", "k", waited, ran)
	r.Run(stopped, s)
	h, err := Read(t.Context(), s, "q")
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestAHistoryIsSharedWithProgramsOfFormatOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.Of(memory.New())
		h := recordRun(t, s, time.Hour, time.Second)

		var old struct {
			Format int       `json:"format"`
			Now    time.Time `json:"now"`
			Keys   map[string]struct {
				Runs    float64 `json:"runs"`
				Seconds float64 `json:"seconds"`
			} `json:"keys"`
			All struct {
				Runs float64 `json:"runs"`
			} `json:"all"`
		}
		if err := json.Unmarshal(h.stored.Value, &old); err != nil || old.Format != 1 || old.Keys["k"].Runs != 1 {
			t.Fatalf("an old program reads %+v, %v", old, err)
		}
		swap := h.stored.Next()
		swap.Value, _ = json.Marshal(old)
		if _, err := s.Swap(t.Context(), []store.Swap{swap}, nil); err != nil {
			t.Fatal(err)
		}

		work := recordRun(t, s, 2*time.Second, time.Second).Keys["k"]
		if work.Runs != 2 || work.MeanWait() != 2*time.Second {
			t.Errorf("got %+v, want two runs, and the wait of the second alone", work)
		}
	})
}

func TestALongRunCountsAsMuchAsShortOnesInARow(t *testing.T) {
	var short Work
	for range 600 {
		short = short.times(math.Exp2(-1 / halfLife.Seconds())).plus(workOf(0, time.Second))
	}
	if long := workOf(0, 600*time.Second); math.Abs(long.Seconds-short.Seconds) > 1e-6 {
		t.Errorf("one run counts for %v s, and many for %v s", long.Seconds, short.Seconds)
	}
}
