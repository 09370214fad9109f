package weir

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// turnstile is a store whose enqueues each wait to be let through. A job's id is its priority.
type turnstile struct {
	store.Store
	open    chan error
	batches []int
}

func (g *turnstile) Enqueue(ctx context.Context, _ store.Tx, specs []store.Spec) (receipts []store.Receipt, err error) {
	g.batches = append(g.batches, len(specs))
	for _, s := range specs {
		receipts = append(receipts, store.Receipt{ID: int64(s.Priority)})
	}
	select {
	case err = <-g.open:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return receipts, err
}

type caller struct {
	giveUp context.CancelFunc
	id     int64
	err    error
}

// lineUp makes n enqueues, the first of which is in flight when the others come.
func lineUp(t *testing.T, n int) (*turnstile, []*caller) {
	g := &turnstile{Store: store.Of(memory.New()), open: make(chan error)}
	c := New(store.NewHandle(g), nil)
	var callers []*caller
	for i := range n {
		ctx, cancel := context.WithCancel(t.Context())
		me := &caller{giveUp: func() { cancel(); synctest.Wait() }}
		callers = append(callers, me)
		go func() {
			receipt, err := Define[int]("k").Enqueue(ctx, c, 0, Priority(100+i))
			me.id, me.err = receipt.ID, err
		}()
		synctest.Wait()
	}
	return g, callers
}

func (g *turnstile) let(err error) {
	g.open <- err
	synctest.Wait()
}

func TestConcurrentEnqueuesShareACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, callers := lineUp(t, 5)
		full := errors.New("full")
		g.let(full)
		g.let(nil)
		if !slices.Equal(g.batches, []int{1, 4}) || !errors.Is(callers[0].err, full) {
			t.Errorf("batches are %v, and the first error %v", g.batches, callers[0].err)
		}
		for i, c := range callers[1:] {
			if c.err != nil || c.id != int64(101+i) {
				t.Errorf("caller %d got %d, %v", i+1, c.id, c.err)
			}
		}
	})
}

func TestCallerWhoGivesUpLearnsWhatIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, callers := lineUp(t, 4)
		early := callers[1]
		late := callers[2]
		patient := callers[3]
		early.giveUp()
		g.let(nil)
		late.giveUp()
		g.let(nil)

		if !errors.Is(early.err, context.Canceled) || errors.Is(early.err, ErrUncertain) {
			t.Errorf("before its batch was sent: %v", early.err)
		}
		if !errors.Is(late.err, context.Canceled) || !errors.Is(late.err, ErrUncertain) {
			t.Errorf("after its batch was sent: %v", late.err)
		}
		if patient.id != 103 || !slices.Equal(g.batches, []int{1, 2}) {
			t.Errorf("the last caller got %d, %v, in batches %v", patient.id, patient.err, g.batches)
		}
	})
}

func TestBatchEndsWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, callers := lineUp(t, 2)
		g.let(nil)
		callers[1].giveUp()
		if err := callers[1].err; !errors.Is(err, context.Canceled) || errors.Is(err, ErrUncertain) {
			t.Errorf("got %v, want the store's own answer", err)
		}
	})
}

func TestOnlyCallersWithNoRoomAreTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, callers := lineUp(t, 5)
		g.let(nil)
		g.let(store.FullError{{Queue: "k", Limit: 10, Waiting: 8, Adding: 4}})
		g.let(nil)
		if !slices.Equal(g.batches, []int{1, 4, 2}) || callers[1].id != 101 || callers[2].id != 102 {
			t.Errorf("batches are %v, and those with room got %+v and %+v", g.batches, callers[1], callers[2])
		}
		for _, c := range callers[3:] {
			if full, _ := errors.AsType[*BacklogError](c.err); full == nil || *full != (BacklogError{Queue: "k", Limit: 10, Waiting: 10, Adding: 1}) {
				t.Errorf("one with no room got %v", c.err)
			}
		}
	})
}

func TestLargeEnqueuesShareACallOnlyUpToItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &turnstile{Store: store.Of(memory.New()), open: make(chan error)}
		c := New(store.NewHandle(g), nil)
		for range 10 {
			go func() {
				if _, err := Define[string]("k").Enqueue(t.Context(), c, strings.Repeat("x", 900_000)); err != nil {
					t.Error(err)
				}
			}()
		}
		synctest.Wait()
		close(g.open)
		synctest.Wait()
		if want := []int{1, 4, 4, 1}; !slices.Equal(g.batches, want) {
			t.Errorf("the calls have %v jobs, want %v", g.batches, want)
		}
	})
}
