package storetest

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for the bounds on what a worker holds and on what a store keeps.

func claimKeepsToItsBytes(h *harness) {
	for i := range 40 {
		h.add(strings.Repeat("x", 998), weir.Key(strconv.Itoa(i%4)))
	}
	l := h.lease()
	got, status := l.ask(store.Want{Count: 40, Slots: 3, Bytes: 10_500})
	h.between("claimed", len(got), 4, 13)
	h.equal("left ready", status.Ready, 40-len(got))

	more, _ := l.ask(store.Want{Count: 40, Slots: 2, Bytes: 1})
	h.equal("claimed with a full prefetch buffer", len(more), 2)
	for i, c := range slices.Concat(got, more, l.start(40)) {
		h.equal("the next key in order", c.Key, strconv.Itoa(i%4))
	}
}

func prefetchBufferIsBounded(h *harness) {
	h.addBacklog("a", 3000)
	w := h.worker(50, func(ctx context.Context, _ *job) error { return work(ctx, time.Millisecond) })
	w.Window = 100
	w.start()
	sleep(20 * time.Millisecond)
	h.between("jobs held", h.stats().Running, 51, 150)
	h.ok(w.stop())

	h.worker(5, func(ctx context.Context, _ *job) error { return work(ctx, time.Second) }).start()
	sleep(3*time.Second + 10*time.Millisecond)
	h.equal("slow jobs held", h.stats().Running, 5)
}

func pruning(h *harness) {
	l := h.lease()
	good := h.add("good")
	bad := h.add("bad")
	waiting := h.add("waiting", weir.Delay(365*24*time.Hour))
	l.settle(l.start(1), succeed)
	l.settle(l.start(1), store.Outcome{Verdict: store.Fail})
	for _, step := range []struct {
		wait time.Duration
		kept []int64
	}{
		{24*time.Hour - time.Second, []int64{good, bad, waiting}},
		{time.Second, []int64{bad, waiting}},
		{29*24*time.Hour - time.Second, []int64{bad, waiting}},
		{time.Second, []int64{waiting}},
	} {
		h.jump(step.wait)
		h.sweep()
		h.equal("kept", h.list(weir.Filter{}), step.kept)
	}

	h.ok(h.client.SetQueue(h.ctx, queue, weir.QueueSettings{Keep: weir.NoLimit, KeepCount: 3}))
	h.addBacklog("a", 10_000)
	l = h.lease()
	l.settle(l.start(10_000), succeed)
	newest := h.list(weir.Filter{Newest: true, Limit: 3})
	h.jump(48 * time.Hour)
	h.sweep()
	h.equal("kept", h.list(weir.Filter{Newest: true, States: []weir.State{weir.Succeeded}}), newest)
	h.equal("counted", h.stats().Succeeded, 3)
}

func nothingStaysBehind(h *harness) {
	empty := h.CountStored()
	h.setWeight("1", 7)
	h.ok(h.client.PauseKey(h.ctx, queue, "2"))
	h.fill(300, func(i int) []weir.Option {
		return []weir.Option{
			weir.Key(strconv.Itoa(i)), weir.Priority(i % 3), weir.Expire(365 * 24 * time.Hour), weir.Attempts(2),
		}
	})
	h.ok(h.client.Delete(h.ctx, h.lease().start(5)[0].ID))
	h.setWeight("1", 1)
	h.ok(h.client.ResumeKey(h.ctx, queue, "2"))
	h.worker(10, func(ctx context.Context, j *job) error {
		if j.ID%2 == 0 {
			return weir.RetryAfter(time.Second, j.Checkpoint(ctx, 1))
		}
		return nil
	}).drain()

	h.jump(31 * 24 * time.Hour)
	h.upkeep()
	h.equal("records", h.CountStored(), empty)
}

func limitsLeaveNothingBehind(h *harness) {
	empty := h.CountStored()
	rate := weir.Rate{Count: 100}
	h.setQueue(weir.QueueSettings{
		Concurrency: 8,
		Rate:        rate,
		MaxBacklog:  100,
		KeyRate:     rate,
		Share:       weir.ShareJobs,
		Ordered:     new(true),
	})
	h.setKey("1", weir.KeySettings{Concurrency: 2, Rate: rate, MaxBacklog: 50})
	h.fill(30, func(i int) []weir.Option { return []weir.Option{weir.Key(strconv.Itoa(i % 10)), weir.Priority(i % 3)} })
	var seen sync.Map
	h.worker(10, func(_ context.Context, j *job) error {
		if _, again := seen.LoadOrStore(j.ID, true); again {
			return nil
		}
		if j.ID%2 == 0 {
			return weir.Snooze(time.Second)
		}
		return weir.SnoozeKey(time.Second)
	}).drain()

	none := weir.Rate{Count: weir.NoLimit}
	h.setQueue(weir.QueueSettings{
		Concurrency: weir.NoLimit,
		Rate:        none,
		MaxBacklog:  weir.NoLimit,
		Share:       weir.ShareTime,
		Ordered:     new(false),
	})
	h.setKey("1", weir.KeySettings{
		Concurrency: weir.Inherit,
		Rate:        weir.Rate{Count: weir.Inherit},
		MaxBacklog:  weir.Inherit,
	})
	h.jump(31 * 24 * time.Hour)
	h.sweep()
	keys, err := h.client.Keys(h.ctx, queue)
	h.ok(err)
	h.equal("keys", keys, []weir.KeyStats(nil))

	h.setQueue(weir.QueueSettings{KeyRate: none})
	h.jump(time.Minute) // a store may keep an empty lane for that long
	h.upkeep()
	h.equal("records", h.CountStored(), empty)
}

func sweepGetsPastDebts(h *harness) {
	const bands = 200
	l := h.lease()
	for i := range bands {
		priority := weir.Priority(-i)
		h.add("", weir.Key("in debt"), priority)
		h.addBacklog("behind", 2, priority)
		l.start(1)
	}
	swept, err := h.direct.Sweep(h.ctx, store.SweepRequest{Prunes: true})
	h.ok(err)
	h.equal("the sweep has more to do", swept.More, false)
}

func historyIsCut(h *harness) {
	id := h.add("a", weir.Attempts(100))
	l := h.lease()
	for range store.MaxHistory + 10 {
		l.settle(l.start(1), store.Outcome{Verdict: store.Retry})
	}
	history := h.get(id).History
	h.equal("entries", len(history), 1+store.MaxHistory)
	h.equal("first and last attempt kept",
		[]int{history[1].Attempt, history[store.MaxHistory].Attempt},
		[]int{11, store.MaxHistory + 10})
}

func oneSweepAnInterval(h *harness) {
	expired := func() int {
		swept, err := h.direct.Sweep(h.ctx, store.SweepRequest{Interval: time.Second, Prunes: true})
		h.ok(err)
		return len(swept.Expired)
	}
	h.addBacklog("a", store.MaxSweep+5, weir.Expire(time.Millisecond))
	h.equal("at first", expired(), 0)
	h.jump(999 * time.Millisecond)
	h.equal("within the interval", expired(), 0)
	h.jump(time.Millisecond)
	h.equal("after it", expired(), store.MaxSweep)
	h.equal("at once, since that sweep was not finished", expired(), 5)
}
