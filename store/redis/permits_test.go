package redis_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// queueAwayFromHome returns a queue that is not in the partition of the semaphores.
func queueAwayFromHome(s store.Store) string {
	queues := numberedQueues(100)
	isAway := func(queue string) bool { return store.PartitionOf(s, queue) != store.PartitionOf(s, "") }
	return queues[slices.IndexFunc(queues, isAway)]
}

func TestPermitsFollowALeaseInAnotherPartitionOfACluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := store.Of(open(t, ownCluster(t, false)[0].URL()))
	req := firstRequest([]string{queueAwayFromHome(s)})
	must(s.Exchange(ctx, req))
	rival := *req
	rival.Lease++
	must(s.Exchange(ctx, &rival))

	// There are more semaphores than one script frees.
	var asks []store.SemaphoreAsk
	for _, name := range numberedQueues(1000) {
		asks = append(asks, store.SemaphoreAsk{Name: name, Limit: 1, Want: 1})
	}
	must(s.Permits(ctx, &store.PermitRequest{Lease: req.Lease, Number: 1, Semaphores: asks}))
	grantedAfterSweep := func(number int64) (granted int) {
		must(s.Sweep(ctx, store.SweepRequest{}))
		reply := must(s.Permits(ctx, &store.PermitRequest{Lease: rival.Lease, Number: number, Semaphores: asks}))
		for _, answer := range reply.Semaphores {
			granted += answer.Granted
		}
		return granted
	}
	live.Equal(t, "granted while the lease is alive", grantedAfterSweep(1), 0)
	must(s.Exchange(ctx, &store.Request{Lease: req.Lease, Number: 2, LastReply: 1, TTL: time.Minute, Close: true}))
	live.Equal(t, "granted once it has ended", grantedAfterSweep(2), len(asks))
}

func TestAWorkerInAnotherPartitionSeesARecordChange(t *testing.T) {
	t.Parallel()
	url := newURL(server(t)) + "&partitions=4"
	s := store.Of(open(t, url))
	otherProcess := store.Of(open(t, url))
	req := firstRequest([]string{queueAwayFromHome(s)})
	req.Record = store.InternalPrefix + "stamp"
	version := func() int64 {
		req.LastReply = req.Number
		req.Number++
		return must(s.Exchange(t.Context(), req)).RecordVersion
	}
	live.Equal(t, "with no record", version(), int64(0))

	swap := store.Record{Name: req.Record, Value: []byte("{}")}.Next()
	must(s.Swap(t.Context(), []store.Swap{swap}, nil))
	live.Equal(t, "after a swap of its own", version(), swap.Version)

	swap = swap.Next()
	must(otherProcess.Swap(t.Context(), []store.Swap{swap}, nil))
	live.Await(t, "the swap of another process", func() bool { return version() == swap.Version })
}
