package audit

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

func newLog(s store.Store) *Log { return NewLog(s, slog.New(slog.DiscardHandler)) }

func pause(ctx context.Context, s store.Store, queue string) error {
	return s.ConfigureQueue(ctx, queue, store.QueueChange{Paused: new(true)})
}

func wantIDs(t *testing.T, s store.Store, f Filter, want ...int64) {
	t.Helper()
	entries, err := Read(t.Context(), s, f)
	var got []int64
	for _, e := range entries {
		got = append(got, e.ID)
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%+v: %v\n%s", f, err, diff)
	}
}

func TestEachSeriesIsBoundedByItself(t *testing.T) {
	s := store.Of(memory.New())
	log := newLog(s)
	log.maxEntries = 3
	operator := log.Watch(Actor{By: "ann"})
	tenant := log.Watch(Actor{By: "acme", ByTenant: true})
	operator.record(t.Context(), Entry{Subject: subjectQueue})
	for range 5 {
		operator.record(t.Context(), Entry{Subject: subjectJobs})
	}
	for range 5 {
		tenant.record(t.Context(), Entry{Subject: subjectJobs}, Entry{Subject: subjectJobs})
	}
	wantIDs(t, s, Filter{}, 1, 4, 5, 6, 14, 15, 16)
	wantIDs(t, s, Filter{After: 1, Limit: 4}, 4, 5, 6, 14)
	wantIDs(t, s, Filter{Newest: true, After: 15, Limit: 3}, 14, 6, 5)
	wantIDs(t, s, Filter{Newest: true, By: "ann", Limit: 2}, 6, 5)
}

// slowStore takes time to write, so that writers overlap.
type slowStore struct {
	store.Store
	fail error
}

func (s slowStore) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	time.Sleep(time.Millisecond)
	if s.fail != nil {
		return nil, s.fail
	}
	return s.Store.Swap(ctx, swaps, jobs)
}

func (s slowStore) ConfigureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	err := s.Store.ConfigureQueue(ctx, queue, change)
	time.Sleep(time.Millisecond)
	if ctx.Err() != nil { // The change has been made, and its answer is lost.
		return ctx.Err()
	}
	return err
}

func TestConcurrentWritersLoseNoEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slowStore{Store: store.Of(memory.New())}
		logs := []*Log{newLog(s), newLog(s), newLog(s)}
		var writers sync.WaitGroup
		for i := range 900 {
			writers.Go(func() { _ = pause(t.Context(), logs[i%3].Watch(Actor{}), fmt.Sprint(i)) })
		}
		writers.Wait()
		entries, err := Read(t.Context(), s, Filter{})
		queues := map[string]bool{}
		for _, e := range entries {
			queues[e.Queue] = true
		}
		if len(queues) != 900 || entries[len(entries)-1].ID != 900 {
			t.Errorf("got %d entries of %d queues, and %v", len(entries), len(queues), err)
		}
	})
}

func TestACallerThatHangsUpIsRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slowStore{Store: store.Of(memory.New())}
		ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond)
		defer cancel()
		_ = pause(ctx, newLog(s).Watch(Actor{}), "mail")
		wantIDs(t, s, Filter{}, 1)
	})
}

func TestAnEntryThatCannotBeWrittenIsAWarning(t *testing.T) {
	var warnings strings.Builder
	s := slowStore{Store: store.Of(memory.New()), fail: store.ErrNoSpace}
	err := pause(t.Context(), NewLog(s, slog.New(slog.NewTextHandler(&warnings, nil))).Watch(Actor{By: "ann"}), "mail")
	if want := `by=ann action=set of="queue \"mail\"" details="paused=true"`; err != nil || !strings.Contains(warnings.String(), want) {
		t.Errorf("got %v and the warnings %s", err, &warnings)
	}
}
