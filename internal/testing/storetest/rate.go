package storetest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for rate limits, and for snoozed keys.

// mostWithin returns the most starts that fall within any period of the given length. The starts must be in order.
func mostWithin(starts []time.Time, span time.Duration) (most int) {
	from := 0
	for i, at := range starts {
		for at.Sub(starts[from]) >= span {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

func ratesHold(h *harness) {
	h.setQueue(weir.QueueSettings{KeyRate: weir.Rate{Count: 5}})
	h.setKey("own", weir.KeySettings{Rate: weir.Rate{Count: 60, Per: time.Minute, Burst: 4}})
	h.setKey("free", weir.KeySettings{Rate: weir.Rate{Count: weir.NoLimit}})
	for _, key := range []string{"usual", "own", "free"} {
		h.addBacklog(key, 100)
	}
	g := newGauge()
	h.fleet(3, g.taking(time.Millisecond))
	sleep(10*time.Second + 100*time.Millisecond)

	_, usual := g.read("usual")
	h.equal("most in a second", mostWithin(usual, time.Second), 5)
	h.equal("most in 180 ms", mostWithin(usual, 180*time.Millisecond), 1)
	h.between("starts", len(usual), 49, 50)
	_, own := g.read("own")
	h.equal("starts at once, and in all", []int{mostWithin(own, 100*time.Millisecond), len(own)}, []int{4, 14})
	_, free := g.read("free")
	h.equal("starts under no rate", mostWithin(free, time.Second), 100)
}

func queueRateHolds(h *harness) {
	h.setQueue(weir.QueueSettings{Rate: weir.Rate{Count: 20}})
	h.setWeight("a", 3)
	h.addBacklog("a", 100)
	h.addBacklog("b", 100)
	g := newGauge()
	h.fleet(3, g.taking(time.Millisecond))
	sleep(4100 * time.Millisecond)

	_, starts := g.read(allKeys)
	_, ofA := g.read("a")
	h.equal("most in a second, starts, and those of the heavier key",
		[]int{mostWithin(starts, time.Second), len(starts), len(ofA)},
		[]int{20, 80, 60})
}

func rateChangesAtOnce(h *harness) {
	for _, set := range []func(weir.Rate){
		func(rate weir.Rate) { h.setQueue(weir.QueueSettings{Rate: rate}) },
		func(rate weir.Rate) { h.setQueue(weir.QueueSettings{KeyRate: rate}) },
		func(rate weir.Rate) { h.setKey("a", weir.KeySettings{Rate: rate}) },
	} {
		h.addBacklog("a", 10)
		l := h.lease()
		set(weir.Rate{Count: 1, Per: time.Hour})
		got, status := l.ask(store.Want{Count: 5, Slots: 5})
		h.equal("starts, ready jobs and minutes to wait",
			[]int{len(got), status.Ready, int(status.OpensIn.Minutes())},
			[]int{1, 0, 60})

		set(weir.Rate{Count: 1})
		h.jump(1100 * time.Millisecond)
		h.equal("starts under a quicker rate", len(l.start(5)), 1)
		set(weir.Rate{Count: weir.NoLimit})
		h.equal("starts under none", len(l.start(10)), 8)
	}
}

func rateBoundsPrefetching(h *harness) {
	for _, set := range []func(weir.Rate){
		func(rate weir.Rate) { h.setQueue(weir.QueueSettings{Rate: rate}) },
		func(rate weir.Rate) { h.setQueue(weir.QueueSettings{KeyRate: rate}) },
	} {
		h.addBacklog("a", 200)
		l := h.lease()
		set(weir.Rate{Count: 5000, Burst: 1000})
		got, status := l.ask(store.Want{Count: 100, Slots: 10, Bytes: 1 << 30})
		h.equal("claims, which the rate allows in 10 ms", []any{len(got), status.NeedsSlot}, []any{48, true})
		h.equal("prefetched while those are held", len(l.prefetch(10)), 0)
		started := l.start(10)
		h.equal("claims for slots", len(started), 10)

		l.settle(append(got, started...), succeed)
		h.equal("prefetched once all have ended", len(l.prefetch(10)), 10)
		set(weir.Rate{Count: weir.NoLimit})
		l.exchange(store.Request{Close: true})
	}
}

func shortPeriodCatchesUpLess(h *harness) {
	for _, set := range []func(weir.Rate){
		func(rate weir.Rate) { h.setQueue(weir.QueueSettings{Rate: rate}) },
		func(rate weir.Rate) { h.setQueue(weir.QueueSettings{KeyRate: rate}) },
	} {
		h.addBacklog("a", 50)
		l := h.lease()
		set(weir.Rate{Count: 100, Per: 100 * time.Millisecond})
		l.settle(l.start(1), succeed)
		h.jump(50 * time.Millisecond)
		h.equal("starts that make up for 2 ms, of the 3 ms margin", len(l.start(50)), 2)
		h.jump(50 * time.Millisecond)
		h.equal("prefetched", len(l.prefetch(50)), 0)
		set(weir.Rate{Count: weir.NoLimit})
		l.exchange(store.Request{Close: true})
	}
}

func lateReplyKeepsTheSpacing(h *harness) {
	h.setQueue(weir.QueueSettings{Rate: weir.Rate{Count: 1}})
	h.addBacklog("a", 10)
	g := newGauge()
	slow := h.worker(1, g.taking(time.Millisecond))
	slow.link.lag.Store(int64(1020 * time.Millisecond))
	slow.start()
	h.worker(1, g.taking(time.Millisecond)).start()
	sleep(5 * time.Second)

	_, starts := g.read("a")
	h.equal("starts, and most in a second", []int{len(starts), mostWithin(starts, time.Second)}, []int{4, 1})
}

func drainWaitsForARate(h *harness) {
	h.setQueue(weir.QueueSettings{KeyRate: weir.Rate{Count: 1, Per: 70 * time.Second}})
	h.addBacklog("a", 2)
	began := time.Now()
	h.worker(5, nothing).drain()
	h.equal("succeeded, and seconds taken", []int{h.stats().Succeeded, int(time.Since(began).Seconds())}, []int{2, 70})
}

func snoozedKey(h *harness) {
	var refuse atomic.Bool
	var log recorder
	handle := func(ctx context.Context, j *job) error {
		if j.Key == "a" {
			log.record(j.Args)
		}
		if j.Key == "a" && refuse.Swap(false) {
			return weir.SnoozeKey(10 * time.Second)
		}
		return work(ctx, time.Millisecond)
	}
	h.addBacklog("b", 100) // This gives the worker a reason to prefetch.
	h.worker(1, handle).start()
	sleep(50 * time.Millisecond)
	refuse.Store(true)
	ids := []int64{h.add("1", weir.Key("a")), h.add("2", weir.Key("a")), h.add("3", weir.Key("a"))}
	sleep(9 * time.Second)
	h.equal("runs while it is snoozed, and of the other key", []any{log.String(), h.stats().Succeeded}, []any{"1", 100})
	h.expect(ids[0], jobStatus{State: weir.Ready})

	sleep(1100 * time.Millisecond)
	h.equal("runs afterwards", log.String(), "1 1 2 3")
	h.expect(ids[0], jobStatus{State: weir.Succeeded, Spent: 1})
	h.equal("history", h.history(ids[0]), "enqueued snoozed succeeded")

	refuse.Store(true)
	id := h.add("4", weir.Key("a"))
	sleep(time.Second)
	h.ok(h.client.ResumeKey(h.ctx, queue, "a"))
	sleep(20 * time.Millisecond)
	h.expect(id, jobStatus{State: weir.Succeeded, Spent: 1})
}
