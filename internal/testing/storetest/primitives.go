package storetest

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for the calls that tenants and shared limits are built on.

// addSpec adds a job of a key directly to the store, after edit has changed its spec.
func (h *harness) addSpec(name, key string, edit func(*store.Spec)) int64 {
	h.Helper()
	spec := store.Spec{Body: store.Body{
		Kind:    queue,
		Queue:   queue,
		Key:     key,
		Policy:  store.DefaultPolicy,
		Payload: []byte(strconv.Quote(name)),
	}}
	edit(&spec)
	receipts, err := h.direct.Enqueue(h.ctx, store.Tx{}, []store.Spec{spec})
	h.ok(err)
	return receipts[0].ID
}

func (h *harness) apply(action store.Action, ids ...int64) {
	h.Helper()
	done, err := h.direct.Apply(h.ctx, action, ids, nil)
	h.ok(err)
	h.equal("jobs acted on", done, ids)
}

func semaphoresLastAsLongAsTheirLeases(h *harness) {
	number := int64(0)
	ask := func(l *lease, keep, want int) store.SemaphoreAnswer {
		number++
		asks := []store.SemaphoreAsk{{Name: "s", Limit: 5, Keep: keep, Want: want}}
		reply, err := h.direct.Permits(h.ctx, &store.PermitRequest{Lease: l.id, Number: number, Semaphores: asks})
		h.ok(err)
		return reply.Semaphores[0]
	}
	first, second := h.lease(), h.lease()
	first.exchange(store.Request{})
	second.exchange(store.Request{})

	h.equal("the first ask", ask(first, 0, 4), store.SemaphoreAnswer{Granted: 4})
	h.equal("one for more than is left", ask(second, 0, 3), store.SemaphoreAnswer{Granted: 1, HeldByOthers: 4})
	h.equal("one that gives some back", ask(first, 2, 0), store.SemaphoreAnswer{HeldByOthers: 1, OthersWaiting: 1})
	_, err := h.direct.Permits(h.ctx, &store.PermitRequest{Lease: first.id, Number: 1, Reset: true})
	h.equal("an overtaken request is refused", errors.Is(err, store.ErrStale), true)

	h.jump(time.Hour) // The store has been down.
	h.sweep()
	h.equal("after an outage", ask(second, 1, 3), store.SemaphoreAnswer{Granted: 2, HeldByOthers: 2})
	for range ttl/time.Second + 1 {
		second.exchange(store.Request{})
		h.elapse(time.Second)
	}
	h.equal("once the other lease has ended", ask(second, 3, 9), store.SemaphoreAnswer{Granted: 2})
}

func bucketsSpaceTheirUnits(h *harness) {
	l := h.lease()
	l.exchange(store.Request{})
	number := int64(0)
	take := func(count int, unit, adjust time.Duration) store.BucketAnswer {
		number++
		asks := []store.BucketAsk{
			{Name: "b", Adjust: adjust, Count: count, Unit: unit, Slack: 2 * time.Second, MaxDebt: time.Minute},
		}
		reply, err := h.direct.Permits(h.ctx, &store.PermitRequest{Lease: l.id, Number: number, Buckets: asks})
		h.ok(err)
		return reply.Buckets[0]
	}
	h.equal("a burst", take(9, time.Second, 0), store.BucketAnswer{Granted: 3, OpensIn: time.Second})
	h.equal("while it is empty", take(1, time.Second, 0), store.BucketAnswer{OpensIn: time.Second})
	h.jump(time.Second)
	h.equal("a large unit", take(2, 30*time.Second, 0), store.BucketAnswer{Granted: 1, OpensIn: 30 * time.Second})
	h.equal("after a refund", take(0, time.Second, -25*time.Second), store.BucketAnswer{OpensIn: 5 * time.Second})
	h.jump(-time.Hour)
	h.equal("once the clock has gone back", take(1, time.Second, 0), store.BucketAnswer{OpensIn: 58 * time.Second})
}

func exchangeReadsARecordsVersion(h *harness) {
	l := h.lease()
	name := store.InternalPrefix + "stamp"
	h.equal("with no record", l.exchange(store.Request{Record: name}).RecordVersion, int64(0))
	swap := store.Record{Name: name, Value: []byte("{}")}.Next()
	_, err := h.direct.Swap(h.ctx, []store.Swap{swap}, nil)
	h.ok(err)
	h.equal("with one", l.exchange(store.Request{Record: name}).RecordVersion, swap.Version)
}

func releaseCanBlockTheKey(h *harness) {
	id := h.add("1", weir.Key("a"))
	h.add("2", weir.Key("a"))
	h.add("3", weir.Key("b"))
	l := h.lease()
	l.settle(l.start(1), store.Outcome{Verdict: store.Release, Delay: time.Second})
	h.equal("while it is blocked", l.start(5).names(), "3")
	h.jump(time.Second)
	h.equal("afterwards", l.start(5).names(), "1 2")
	h.equal("history", h.history(id), "enqueued")
}

func sequenceRunsInOrder(h *harness) {
	in := func(name, key, sequence string) int64 {
		return h.addSpec(name, key, func(s *store.Spec) { s.Sequence = sequence })
	}
	first := in("s1", "a", "s")
	cancelled := in("s2", "a", "s")
	deleted := in("s3", "a", "s")
	in("s4", "a", "s")
	in("s5", "a", "s")
	in("t1", "a", "t")
	in("other key", "b", "s")
	l := h.lease()
	held := l.start(9)
	h.equal("the first jobs", held.names(), "s1 other key t1")

	l.settle(held[:1], store.Outcome{Verdict: store.Retry, Delay: time.Second})
	h.apply(store.CancelJob, cancelled)
	h.equal("while the first waits for its retry", l.start(9).names(), "")
	h.jump(time.Second)
	l.settle(l.start(9), store.Outcome{Verdict: store.Fail})
	held = l.start(9)
	h.equal("once it has failed", held.names(), "s3")

	h.apply(store.RetryJob, first)
	h.apply(store.DeleteJob, deleted)
	h.equal("while a deleted job runs", l.start(9).names(), "")
	for _, next := range []string{"s4", "s5", "s1", ""} {
		held, _ = l.settleAndAsk(held.outcomes(succeed), store.Want{Count: 9, Slots: 9})
		h.equal("the next job", held.names(), next)
	}
}

func sequenceGoesOnAfterAnExpiry(h *harness) {
	h.addSpec("expires", "a", func(s *store.Spec) { s.Sequence, s.Expire = "s", time.Second })
	next := h.addSpec("next", "a", func(s *store.Spec) { s.Sequence = "s" })
	h.elapse(2 * time.Second)
	h.equal("claimed", h.lease().start(9).names(), "next")
	job, _, err := h.direct.Get(h.ctx, next)
	h.ok(err)
	h.equal("its sequence", job.Sequence, "s")
}

func urgentJobPassesOnlyItsOwnKey(h *harness) {
	for _, name := range []string{"a1", "a2", "b1", "b2", "b3", "b4"} {
		h.add(name, weir.Key(name[:1]))
	}
	late := h.add("a3", weir.Key("a"))
	h.addSpec("u1", "a", func(s *store.Spec) { s.Urgent = true })
	h.addSpec("u2", "a", func(s *store.Spec) { s.Urgent, s.Delay = true, time.Second })
	h.apply(store.UrgeJob, late)
	l := h.lease()
	held := l.start(4)
	h.equal("order", held.names(), "u1 b1 a3 b2")

	l.settle(held[:1], store.Outcome{Verdict: store.Retry, Delay: 2 * time.Second})
	l.settle(held[2:3], release)
	h.jump(2 * time.Second)
	got, _ := l.ask(store.Want{Count: 9, Slots: 9, Steering: store.Steering{Skip: []string{"b"}}})
	h.equal("after a delay, a retry and a release", got.names(), "a3 u2 u1 a1 a2")
}

func keyIsCountedAndForgottenInAllQueues(h *harness) {
	h.setKey("a", weir.KeySettings{Weight: 3})
	named := []weir.Option{weir.Key("a"), weir.Unique("n"), weir.UniqueFor(time.Hour)}
	done := h.add("done", named...)
	l := h.lease()
	l.settle(l.start(1), succeed)
	ids := []int64{
		done,
		h.add("ready", weir.Key("a")),
		h.add("later", weir.Key("a"), weir.Queue("other"), weir.Delay(time.Hour)),
	}
	h.add("of another key", weir.Key("b"))
	backlogs, err := h.direct.KeyBacklogs(h.ctx, []string{"a", "b", "c"})
	h.ok(err)
	h.equal("backlogs", backlogs, []int{2, 1, 0})

	forget := func() bool {
		forgotten, err := h.direct.ForgetKey(h.ctx, "a")
		h.ok(err)
		return forgotten
	}
	h.equal("forgotten while it has jobs", forget(), false)
	h.apply(store.DeleteJob, ids...)
	h.equal("forgotten afterwards", forget(), true)
	keys, err := h.direct.Keys(h.ctx, queue, nil)
	h.ok(err)
	h.equal("keys that are left", len(keys.Keys), 1)
}

func jobsAreFoundByKeyAndName(h *harness) {
	var ofKey, named []int64
	for i := range 5 {
		h.addBacklog("crowd", 300)
		ofKey = append(ofKey, h.add("a", weir.Key("rare"), weir.Queue("q"+strconv.Itoa(i%2))))
		id := h.add("b", weir.Key("crowd"), weir.Unique("n"))
		h.apply(store.CancelJob, id)
		named = append(named, id)
	}
	slices.Sort(ofKey) // On a partitioned store, ids do not rise across queues.
	find := func(f store.Filter) (ids []int64) {
		for jobs, err := range store.Pages(h.ctx, h.direct, f) {
			h.ok(err)
			for i := range jobs {
				ids = append(ids, jobs[i].ID)
			}
		}
		return ids
	}
	h.equal("by key", find(store.Filter{Keys: []string{"rare"}}), ofKey)
	h.equal("by name", find(store.Filter{Name: "n"}), named)
	h.equal("the newest by name", find(store.Filter{Name: "n", Newest: true, Limit: 1}), named[4:])
	h.apply(store.DeleteJob, ofKey[0], named[0])
	h.equal("by key after a deletion", find(store.Filter{Keys: []string{"rare", "none"}}), ofKey[1:])
	h.equal("by name after a deletion", find(store.Filter{Name: "n"}), named[1:])
}
