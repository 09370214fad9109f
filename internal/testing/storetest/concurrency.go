package storetest

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for concurrency limits, and the permits that enforce them.

// fleet starts three workers.
func (h *harness) fleet(concurrency int, f handler) {
	for range 3 {
		h.worker(concurrency, f).start()
	}
}

// gauge counts running handlers from the inside, for each key and under [allKeys] for all keys together.
type gauge struct {
	mu     sync.Mutex
	now    map[string]int // how many are running
	most   map[string]int // the most that have run at once
	starts map[string][]time.Time
}

const allKeys = "*"

func newGauge() *gauge {
	return &gauge{now: map[string]int{}, most: map[string]int{}, starts: map[string][]time.Time{}}
}

// taking returns a handler that works for d, and is counted while it does.
func (g *gauge) taking(d time.Duration) handler {
	return func(ctx context.Context, j *job) error {
		g.count(j.Key, +1)
		defer g.count(j.Key, -1)
		return work(ctx, d)
	}
}

func (g *gauge) count(key string, sign int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, k := range []string{key, allKeys} {
		g.now[k] += sign
		g.most[k] = max(g.most[k], g.now[k])
		if sign > 0 {
			g.starts[k] = append(g.starts[k], time.Now())
		}
	}
}

func (g *gauge) read(key string) (most int, starts []time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.most[key], g.starts[key]
}

func keyConcurrency(h *harness) {
	h.setQueue(weir.QueueSettings{KeyConcurrency: 2})
	h.setKey("own", weir.KeySettings{Concurrency: 5})
	h.setKey("free", weir.KeySettings{Concurrency: weir.NoLimit})
	h.addBacklog("usual", 100)
	h.addBacklog("own", 100)
	h.addBacklog("free", 8)
	h.addBacklog("usual", 5, weir.Priority(-1))
	g := newGauge()
	h.fleet(7, g.taking(time.Second))
	sleep(9500 * time.Millisecond)

	for key, want := range map[string][]int{"usual": {2, 20}, "own": {5, 50}, "free": {8, 8}} {
		most, starts := g.read(key)
		h.equal("most at once and starts of "+key, []int{most, len(starts)}, want)
	}
}

func queueConcurrency(h *harness) {
	h.setQueue(weir.QueueSettings{Concurrency: 4})
	h.setWeight("a", 3)
	h.addBacklog("a", 100)
	h.addBacklog("b", 100)
	g := newGauge()
	h.fleet(3, g.taking(time.Second))
	sleep(9500 * time.Millisecond)

	most, starts := g.read(allKeys)
	_, ofA := g.read("a")
	h.equal("most at once, and starts", []int{most, len(starts)}, []int{4, 40})
	// Each of the three workers divides its own starts, so each can round its share by under one.
	h.between("starts of the heavier key", len(ofA), 28, 32)
}

func limitReachesRunningJobs(h *harness) {
	for _, set := range []func(n int){
		func(n int) { h.setQueue(weir.QueueSettings{Concurrency: n}) },
		func(n int) { h.setQueue(weir.QueueSettings{KeyConcurrency: n}) },
		func(n int) { h.setKey("a", weir.KeySettings{Concurrency: n}) },
	} {
		h.addBacklog("a", 2510)
		l := h.lease()
		held := append(l.prefetch(1000), l.start(1500)...)
		set(3)
		l.settle(held[3:], succeed)
		h.equal("starts while three from before are running", len(l.start(10)), 0)
		l.settle(held[:2], succeed)
		h.equal("starts once two have ended", len(l.start(10)), 2)
		set(5)
		h.equal("starts under a higher limit", len(l.start(10)), 2)
		set(weir.NoLimit)
		h.equal("prefetched jobs under no limit", len(l.prefetch(3)), 3)

		_, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionDelete, All: true})
		h.ok(err)
		l.exchange(store.Request{Close: true})
	}
}

func defaultReachesEveryKey(h *harness) {
	const keys = 2500
	h.setQueue(weir.QueueSettings{KeyConcurrency: 1})
	h.fill(3*keys, func(i int) []weir.Option { return []weir.Option{weir.Key(strconv.Itoa(i % keys))} })
	l := h.lease()
	h.equal("starts", len(l.start(3*keys)), keys)
	h.setQueue(weir.QueueSettings{KeyConcurrency: 2})
	h.equal("starts under a higher default", len(l.start(3*keys)), keys)
	h.equal("blocked", h.stats().Blocked, keys)
}

func everyEndFreesItsPermit(h *harness) {
	verdict := func(v store.Verdict) func(*lease, claims) {
		outcome := store.Outcome{Verdict: v, Delay: time.Hour}
		if v == store.Release {
			outcome.Delay = 0 // A delay would block the key.
		}
		return func(l *lease, held claims) { l.settle(held, outcome) }
	}
	stopped := func(stop func(context.Context, int64) error) func(*lease, claims) {
		return func(l *lease, held claims) {
			h.ok(stop(h.ctx, held[0].ID))
			sleep(time.Millisecond)
			h.equal("jobs that succeed while its handler is stopping", h.stats().Succeeded, 0)
			verdict(store.Interrupt)(l, held)
		}
	}
	ends := map[string]func(*lease, claims){
		"success":      verdict(store.Succeed),
		"failure":      verdict(store.Fail),
		"retry":        verdict(store.Retry),
		"snooze":       verdict(store.Snooze),
		"expiry":       verdict(store.Expire),
		"shutdown":     verdict(store.Interrupt),
		"hand-back":    verdict(store.Release),
		"cancel":       stopped(h.client.Cancel),
		"delete":       stopped(h.client.Delete),
		"stall":        func(*lease, claims) { h.elapse(ttl) },
		"closed lease": func(l *lease, _ claims) { l.exchange(store.Request{Close: true}) },
		"lost reply": func(l *lease, _ claims) {
			req := l.request(store.Request{})
			req.LastReply--
			_, err := h.direct.Exchange(h.ctx, req)
			h.ok(err)
		},
	}
	for _, limits := range []weir.QueueSettings{{KeyConcurrency: 1}, {KeyConcurrency: weir.NoLimit, Concurrency: 1}} {
		h.setQueue(limits)
		for name, end := range ends {
			h.add("first", weir.Key("a"))
			next := h.add("next after a "+name, weir.Key("a"))
			l := h.lease()
			l.exchange(store.Request{})
			held := l.start(2)
			w := h.worker(1, nothing)
			w.Lease = time.Hour
			w.start()
			h.expect(next, jobStatus{State: weir.Ready})

			end(l, held)
			sleep(20 * time.Millisecond) // far less than a poll takes
			h.expect(next, jobStatus{State: weir.Succeeded, Spent: 1})
			h.ok(w.stop())
			h.equal("permits after a "+name, h.permits("a"), 0)
			_, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionDelete, All: true})
			h.ok(err)
		}
	}
}

// permits returns the sum of the queue's and a key's counts of permits in use.
func (h *harness) permits(key string) (n int) {
	h.Helper()
	queues, err := h.direct.Stats(h.ctx)
	h.ok(err)
	keys, err := h.direct.Keys(h.ctx, queue, &key)
	h.ok(err)
	for _, q := range queues {
		n += q.Permits
	}
	for _, k := range keys.Keys {
		n += k.Permits
	}
	return n
}

func limitedJobsSkipThePrefetchBuffer(h *harness) {
	h.setKey("limited", weir.KeySettings{Concurrency: 2})
	h.addBacklog("limited", 100)
	h.addBacklog("flood", 8000)
	g := newGauge()
	slow := g.taking(20 * time.Millisecond)
	quick := g.taking(time.Millisecond)
	h.worker(12, func(ctx context.Context, j *job) error {
		if j.Key == "limited" {
			return slow(ctx, j)
		}
		return quick(ctx, j)
	}).start()
	sleep(500 * time.Millisecond)

	flood, err := h.client.Key(h.ctx, queue, "flood")
	h.ok(err)
	h.between("jobs of the other key that the worker holds", flood.Running, 50, 1000)
	most, starts := g.read("limited")
	h.equal("most at once", most, 2)
	h.between("starts", len(starts), 48, 52)
}

func looseLimitIsPrefetchedUnder(h *harness) {
	h.setQueue(weir.QueueSettings{Concurrency: 100, KeyConcurrency: 30})
	for _, key := range []string{"a", "b"} {
		h.addBacklog(key, 200)
	}
	l := h.lease()
	got, status := l.ask(store.Want{Count: 500, Bytes: 1 << 30})
	h.equal("prefetched, ready and behind", []int{len(got), status.Ready, status.Behind}, []int{60, 0, 340})
	h.equal("starts while they are held", len(h.lease().start(10)), 0)

	l.settle(got, release)
	h.setQueue(weir.QueueSettings{KeyConcurrency: weir.NoLimit})
	h.equal("prefetched under the queue's limit alone", len(l.prefetch(500)), 100)
}

func bindingLimitIsNotHoarded(h *harness) {
	h.setQueue(weir.QueueSettings{Concurrency: 20})
	h.addBacklog("a", 5000)
	g := newGauge()
	h.worker(8, g.taking(10*time.Millisecond)).start()
	sleep(200 * time.Millisecond) // It is now prefetching with the permits that it has no slots for.
	h.fleet(8, g.taking(10*time.Millisecond))
	sleep(200 * time.Millisecond)
	_, before := g.read("a")
	sleep(500 * time.Millisecond)

	most, starts := g.read("a")
	h.equal("most at once", most, 20)
	h.between("starts in the time of 1,000", len(starts)-len(before), 950, 1020)
}

func weightsHoldAmongLimitedKeys(h *harness) {
	h.setQueue(weir.QueueSettings{KeyConcurrency: 1})
	h.setWeight("a", 3)
	for _, key := range []string{"a", "b", "c"} {
		h.addBacklog(key, 50)
	}
	var all claims
	l := h.lease()
	for len(all) < 50 {
		one := l.start(1)
		l.settle(one, succeed)
		all = append(all, one...)
	}
	h.between("starts of the heavy key", all.count("a"), 29, 31)
}
