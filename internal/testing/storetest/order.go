package storetest

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for the order in which jobs start: by priority, and then fairly among keys.

func priorityOrder(h *harness) {
	h.add("last", weir.Priority(32767))
	h.add("usual")
	h.add("first", weir.Priority(-32768), weir.Key("b"))
	h.add("soon", weir.Priority(-1))
	l := h.lease()

	got, status := l.ask(store.Want{Count: 1, Slots: 1})
	h.equal("best priority left", status.Priority, int16(-1))
	h.equal("order", append(got, l.start(9)...).names(), "first soon usual last")
}

func sharesByWeight(h *harness) {
	weights := map[string]int{"a": 5, "b": 3, "c": 1}
	for key, weight := range weights {
		h.setWeight(key, float64(weight))
		h.addBacklog(key, 2000)
	}
	l := h.lease()
	for _, size := range []int{1, 7, 900} { // the size of the claims makes no difference
		var got claims
		for len(got) < 900 {
			got = append(got, l.start(min(size, 900-len(got)))...)
		}
		for key, weight := range weights {
			h.between("starts of "+key, got.count(key), 100*weight-1, 100*weight+1)
		}
	}
}

func laneOrder(h *harness) {
	l := h.lease()
	h.add("delayed", weir.Delay(time.Second))
	h.add("retried")
	h.add("waiting")
	l.settle(l.start(1), store.Outcome{Verdict: store.Retry})
	h.jump(time.Second)
	l.start(0)
	h.add("new")
	h.equal("order", l.start(9).names(), "waiting retried delayed new")
}

func handedBackKeepsItsPlace(h *harness) {
	for _, name := range []string{"lost", "interrupted", "released", "waiting"} {
		h.add(name)
	}
	h.lease().start(1)
	l := h.lease()
	held := l.start(2)
	l.settle(held[1:], release)
	l.settle(held[:1], store.Outcome{Verdict: store.Interrupt})
	h.elapse(ttl)
	h.equal("order", h.lease().start(9).names(), "lost interrupted released waiting")
}

func keepsKeyAndPriority(h *harness) {
	id := h.add("a", weir.Key("acme"), weir.Priority(-7), weir.Delay(time.Second))
	h.add("usual")
	h.jump(time.Second)
	for name, path := range map[string]func(*lease, claims){
		"retry":     func(l *lease, c claims) { l.settle(c, store.Outcome{Verdict: store.Retry, Delay: time.Second}) },
		"snooze":    func(l *lease, c claims) { l.settle(c, store.Outcome{Verdict: store.Snooze, Delay: time.Second}) },
		"interrupt": func(l *lease, c claims) { l.settle(c, store.Outcome{Verdict: store.Interrupt}) },
		"release":   func(l *lease, c claims) { l.settle(c, release) },
		"stall":     func(*lease, claims) { h.elapse(ttl) },
		"manual retry": func(l *lease, c claims) {
			l.settle(c, store.Outcome{Verdict: store.Fail})
			h.ok(h.client.Retry(h.ctx, id))
		},
	} {
		l := h.lease()
		path(l, l.start(1))
		h.jump(time.Second)

		l = h.lease()
		got := l.start(1)
		h.equal("after a "+name, []any{got[0].ID, got[0].Key, got[0].Priority}, []any{id, "acme", int16(-7)})
		l.settle(got, release)
	}
}

func urgentJobPassesThePrefetchBuffer(h *harness) {
	h.addBacklog("a", 1000)
	var starts, urgentAt atomic.Int64
	h.worker(1, func(ctx context.Context, j *job) error {
		starts.Add(1)
		if j.Args == "urgent" {
			urgentAt.Store(starts.Load())
		}
		return work(ctx, time.Millisecond)
	}).start()
	sleep(200 * time.Millisecond)
	h.between("jobs held", h.stats().Running, 5, 30)

	before := starts.Load()
	h.add("urgent", weir.Priority(-1))
	sleep(100 * time.Millisecond)
	h.between("starts until the urgent job's", int(urgentAt.Load()-before), 1, 3)
}

func slowQueueLeavesSlots(h *harness) {
	h.addBacklog("a", 100, weir.Queue("slow"))
	h.addBacklog("a", 1000)
	w := h.worker(10, func(ctx context.Context, j *job) error {
		if j.Queue == "slow" {
			return work(ctx, time.Second)
		}
		return work(ctx, 100*time.Millisecond)
	})
	w.Queues = []string{"slow"}
	w.start()
	sleep(10*time.Second + time.Millisecond)
	h.between("quick jobs done with half of the slots", h.stats().Succeeded, 490, 510)
}

func newKeyWaitsOneRound(h *harness) {
	round := 0
	for key, weight := range map[string]float64{"heavy": 20, "plain": 1, "also plain": 1, "light": 0.01} {
		h.setWeight(key, weight)
		h.addBacklog(key, 3000)
		round += int(max(1, weight))
	}
	l := h.lease()
	for i := range sized(6, 30) {
		switch i % 3 { // The promise holds whatever has just happened.
		case 0:
			l.start(i)
		case 1:
			l.settle(l.prefetch(300), release)
		case 2: // Many keys with one job each have come and gone. Their names are numbers.
			h.fill(500, func(n int) []weir.Option { return []weir.Option{weir.Key(strconv.Itoa(i*1000 + n))} })
			for served := 0; served < 500; {
				key := l.start(1)[0].Key
				if key[0] <= '9' {
					served++
				}
			}
		}
		key := "new " + strconv.Itoa(i)
		h.addBacklog(key, 1)
		h.equal("starts of "+key+" within a round", l.start(round+1).count(key), 1)
	}
}

func newKeysStarveNobody(h *harness) {
	h.addBacklog("old", 1000)
	l := h.lease()
	old := 0
	for i := range 400 { // new keys come as fast as jobs are taken
		h.addBacklog(strconv.Itoa(i), 1)
		old += l.start(1).count("old")
	}
	// Each start of the old key leaves one more new key waiting, so its fair
	// share shrinks: k rounds take about k²/2 starts.
	h.between("starts of the old key", old, 20, 45)
}

func idleKeyBanksNothing(h *harness) {
	h.addBacklog("idle", 1)
	h.addBacklog("busy", 1000)
	l := h.lease()
	l.start(500)
	h.addBacklog("idle", 500)
	h.between("starts of the key that was idle", l.start(100).count("idle"), 49, 51)
}

func emptyingGainsNothing(h *harness) {
	h.setWeight("steady", 9)
	h.addBacklog("steady", 1000)
	h.addBacklog("sly", 1)
	l := h.lease()
	sly := 0
	for range 300 {
		if l.start(1).count("sly") == 1 {
			sly++
			h.sweep()
			h.addBacklog("sly", 1)
		}
	}
	h.between("starts of the key that keeps coming back", sly, 29, 31)
}

func newWeightAppliesAtOnce(h *harness) {
	h.setWeight("b", 0.001)
	h.addBacklog("a", 1000)
	h.addBacklog("b", 1000)
	l := h.lease()
	h.equal("starts of b while it is light", l.start(100).count("b"), 1)
	h.setWeight("b", 4)
	h.between("starts of b once it is heavy", l.start(100).count("b"), 78, 82)
}

func prefetchedJobsAreHandedBack(h *harness) {
	h.addBacklog("a", 100)
	h.add("slow", weir.Key("a"))
	h.addBacklog("a", 100)
	handle := func(ctx context.Context, j *job) error {
		if j.Args == "slow" {
			return work(ctx, 10*time.Second)
		}
		return work(ctx, time.Millisecond)
	}
	h.worker(1, handle).start()
	sleep(110 * time.Millisecond)
	h.between("jobs held behind the slow one", h.stats().Running-1, 1, 30)

	h.worker(10, handle).start()
	sleep(260 * time.Millisecond)
	s := h.stats()
	h.equal("succeeded and running", []int{s.Succeeded, s.Running}, []int{200, 1})
}

// loneJobsKeepToTheRules covers the shortcuts that stores have for a call with a single job.
func loneJobsKeepToTheRules(h *harness) {
	l := h.lease()
	h.add("urgent", weir.Priority(-1), weir.Delay(time.Second))
	l.start(0)
	h.jump(time.Second)
	h.add("plain")
	h.equal("behind one that fell due", l.start(1).names()+" "+l.start(1).names(), "urgent plain")

	h.ok(h.client.PauseKey(h.ctx, queue, "a"))
	h.add("a", weir.Key("a"))
	h.equal("of a paused key", l.start(1).names(), "")
	h.ok(h.client.Pause(h.ctx, queue))
	h.add("b", weir.Key("b"))
	h.equal("of a paused queue", l.start(1).names(), "")

	h.ok(h.client.Resume(h.ctx, queue))
	deleted := l.start(1)
	h.ok(h.client.Delete(h.ctx, deleted[0].ID))
	l.settle(deleted, succeed)
	h.equal("running and succeeded", []int{h.stats().Running, h.stats().Succeeded}, []int{2, 0})

	h.addBacklog("c", 3)
	h.addBacklog("d", 3)
	for _, key := range "cdcdcd" {
		h.equal("the next key in order", l.start(1)[0].Key, string(key))
	}
}
