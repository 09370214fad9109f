package gate_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/memory"
)

// brokenSettings is a store whose settings cannot be changed until it is mended.
type brokenSettings struct {
	store.Store
	fail     func(context.Context) error
	isMended atomic.Bool
}

func (s *brokenSettings) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	if quota.IsRecord(swaps[0].Name) && !s.isMended.Load() {
		return nil, s.fail(ctx)
	}
	return s.Store.Swap(ctx, swaps, jobs)
}

func TestASnoozeThatCannotBeWrittenCostsNoLease(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"the write is refused": func(context.Context) error { return errors.New("refused") },
		"the write hangs": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { snoozeWithBrokenSettings(t, fail) })
		})
	}
}

func snoozeWithBrokenSettings(t *testing.T, fail func(context.Context) error) {
	const snooze = 5 * time.Minute
	ctx := t.Context()
	m := memory.New()
	broken := &brokenSettings{Store: store.Of(m), fail: fail}
	q, _ := live.Client(m)
	err := errors.Join(
		q.SetLimit(ctx, "api", weir.LimitSettings{Concurrency: 10}),
		q.SetQueue(ctx, live.Kind.Name(), weir.QueueSettings{Uses: []string{"api"}}),
	)
	live.Equal(t, "the error of the set-up", err, nil)
	long := live.Add(t, q, "long")
	live.Add(t, q, "banned")

	var starts atomic.Int64
	var wasBanned atomic.Bool
	client, log := live.Client(store.NewHandle(broken))
	live.Work(t, weir.Worker{Client: client, Concurrency: 3}, func(ctx context.Context, j *live.Job) error {
		starts.Add(1)
		switch {
		case j.Args == "long":
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
			return ctx.Err()
		case j.Args == "banned" && !wasBanned.Swap(true):
			return weir.SnoozeLimit("api", snooze)
		default:
			return nil
		}
	})
	time.Sleep(time.Second)
	live.Add(t, q, "later")
	time.Sleep(2 * time.Minute)

	job, err := q.Get(ctx, long)
	live.Equal(t, "the long job's state and stalls", []any{job.State, job.Stalls, err}, []any{weir.Succeeded, 0, nil})
	live.Equal(t, "starts while only the worker knows of the snooze", starts.Load(), int64(2))
	live.Equal(t, "the log says so", strings.Contains(log.String(), `snooze limit \"api\"`), true)

	broken.isMended.Store(true)
	time.Sleep(10 * time.Second)
	view, err := quota.NewCache(store.Of(m)).Current(ctx)
	live.Equal(t, "the store has the snooze", []any{view.SnoozedUntil("api").After(time.Now()), err}, []any{true, nil})
	time.Sleep(snooze)
	live.Equal(t, "starts in the end", starts.Load(), int64(4))
}
