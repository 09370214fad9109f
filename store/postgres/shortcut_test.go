package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// firstExchange opens a lease with some wants. It fails if the exchange has to wait for long.
func firstExchange(t *testing.T, at place, wants ...store.Want) *store.Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return must(store.Of(open(t, at.url())).Exchange(ctx, &store.Request{
		Lease:  1,
		TTL:    time.Minute,
		Worker: &store.Worker{Name: "w", Format: store.CurrentFormat},
		Number: 1,
		Wants:  wants,
	}))
}

func TestWantsThatChangeNothingTakeNoLock(t *testing.T) {
	q, at, conn := fresh(t)
	live.Add(t, q, "a", weir.Queue("later"), weir.Delay(time.Hour))
	live.Add(t, q, "b", weir.Queue("backlog"))
	run(conn, at.routines("CALL weir.absorb_queues(2, NULL, '{later, backlog}')"))
	run(conn, at.routines("BEGIN; SELECT weir.lock_queues('{empty, later, backlog}')"))

	reply := firstExchange(t, at,
		store.Want{Queue: "empty", Count: 1, Slots: 1},
		store.Want{Queue: "later", Count: 1, Slots: 1},
		store.Want{Queue: "backlog"})
	live.Equal(t, "a job is scheduled", reply.Queues[1].Scheduled, true)
	live.Equal(t, "ready", reply.Queues[2].Ready, 1)
}

func TestAFewArrivalsAreClaimedInFairOrderWithoutLanes(t *testing.T) {
	q, at, conn := fresh(t)
	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{KeyConcurrency: 10}))
	for _, key := range []string{"b", "b", "a", "b", "a", "c"} {
		live.Add(t, q, "", weir.Key(key))
	}
	status := firstExchange(t, at, store.Want{Queue: "q", Count: 8, Slots: 8}).Queues[0]

	var keys []string
	for _, claim := range status.Claims {
		keys = append(keys, claim.Key)
	}
	live.Equal(t, "order", keys, []string{"b", "a", "c", "b", "a", "b"})
	live.Equal(t, "permits", scalar[int](conn, "SELECT count(*) FROM seat"), 6)
	live.Equal(t, "lanes", scalar[int](conn, "SELECT count(*) FROM lane"), 0)
}
