package redis_test

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/testing/testserver"
)

// These tests edit stored values to make them what a program of format 1 writes.
const (
	keyPrefix       = "weir:{0}:"
	defaultPriority = "\x80\x00"
)

// editField replaces a field of one of the store's hashes with what change makes of it.
func editField(t *testing.T, r *testserver.Redis, hash, field string, change func(stored []byte) []byte) {
	stored := must(r.Client.HGet(t.Context(), keyPrefix+hash, field).Bytes())
	check(r.Do("hset", keyPrefix+hash, field, change(stored)))
}

// claimKeys claims jobs of the queue q under a new lease, and returns their keys in order.
func claimKeys(t *testing.T, s weir.Store, lease int64, count int, steering store.Steering) (keys string) {
	reply := must(store.Of(s).Exchange(t.Context(), &store.Request{
		Lease: lease, Number: 1, TTL: time.Minute, Worker: &store.Worker{},
		Wants: []store.Want{{Queue: "q", Count: count, Slots: count, Steering: steering}},
	}))
	for _, c := range reply.Queues[0].Claims {
		keys += c.Key
	}
	return keys
}

func TestRefundInABandOfFormat1(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	s := open(t, r.URL())
	q, _ := live.Client(s)
	emptyBandInEra0 := make([]byte, 4+6*7)
	check(r.Do("hset", keyPrefix+"tiers:q", defaultPriority, emptyBandInEra0))
	for _, key := range []string{"a", "a", "a", "b", "b", "b"} {
		live.Add(t, q, "", weir.Key(key))
	}

	refund := store.Steering{Charges: []store.Charge{{Key: "b", Amount: -5 * fair.PerStart}}}
	live.Equal(t, "keys", claimKeys(t, s, 1, 6, refund), "ababab")
}

func TestDepositsOfFormat1AreDropped(t *testing.T) {
	t.Parallel()
	const (
		hasExtraAt = 32
		extraAt    = 47
		rulesSize  = 2 + 2*4 + 2*30
	)
	r := ownServer(t)
	s := open(t, r.URL())
	q, _ := live.Client(s)
	for _, key := range []string{"a", "b", "b", "b", "b"} {
		live.Add(t, q, "", weir.Key(key))
	}
	claimKeys(t, s, 1, 1, store.Steering{})

	rules := make([]byte, rulesSize)
	rules[1] = 1
	editField(t, r, "queues", "q", func(stored []byte) []byte { return append(stored, rules...) })
	extra := make([]byte, 7+4+7)
	binary.BigEndian.PutUint32(extra[7:], 1)
	for _, key := range []string{"a", "b"} {
		editField(t, r, "lanes:q", defaultPriority+key, func(stored []byte) []byte {
			stored[hasExtraAt] = 1
			return slices.Insert(stored, extraAt, extra...)
		})
	}
	check(r.Do("del", keyPrefix+"empty:q"))

	check(q.SetKey(t.Context(), "q", "a", weir.KeySettings{Weight: 1}))
	live.Equal(t, "empty lanes", r.Client.ZCard(t.Context(), keyPrefix+"empty:q").Val(), int64(1))
	stored := r.Client.HGet(t.Context(), keyPrefix+"queues", "q").Val()
	live.Equal(t, "the queue has rules", len(stored) > 10*7+1+3, false)

	live.Equal(t, "keys", claimKeys(t, s, 2, 5, store.Steering{}), "bbbb")
	live.NewLease(t, s).Sweep()
	left := r.Client.Exists(t.Context(), keyPrefix+"lanes:q", keyPrefix+"order:q", keyPrefix+"empty:q").Val()
	live.Equal(t, "Redis keys of lanes", left, int64(0))
}

func TestShareJobsOutlivesItsQueue(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	s := store.Of(open(t, r.URL()))
	check(s.ConfigureQueue(t.Context(), "q", store.QueueChange{ShareTime: new(false)}))
	must(s.Sweep(t.Context(), store.SweepRequest{}))
	stats := must(s.Stats(t.Context()))
	live.Equal(t, "it is listed", len(stats) == 1 && stats[0].ShareJobs, true)

	check(s.ConfigureQueue(t.Context(), "q", store.QueueChange{ShareTime: new(true)}))
	must(s.Sweep(t.Context(), store.SweepRequest{}))
	live.Equal(t, "Redis keys", r.Client.Exists(t.Context(), keyPrefix+"queues", keyPrefix+"share_jobs").Val(), int64(0))
}

func TestAnotherProcessHearsOfANewLane(t *testing.T) {
	t.Parallel()
	url := newURL(server(t))
	q, _ := client(t, url)
	var notices atomic.Int32
	defer store.Of(open(t, url)).Watch(store.Work, []string{"q"}, func(string) { notices.Add(1) })()
	await := func(what string, count int32) {
		live.Await(t, what, func() bool { return notices.Load() == count })
	}
	await("the notice of the subscription", 1)

	live.Add(t, q, "", weir.Key("a"))
	await("the first key's notice", 2)
	live.Add(t, q, "", weir.Key("b"))
	await("a notice while the first key's job is still an arrival", 3)
	must(q.Enqueue(t.Context(), live.Backlog(2, 1, weir.Key("c"))...))
	await("a notice of a batch", 4)
}
