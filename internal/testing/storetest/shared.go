package storetest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for named limits.

// useLimit sets a named limit, and makes some queues use it.
func (h *harness) useLimit(name string, s weir.LimitSettings, queues ...string) {
	h.Helper()
	h.ok(h.client.SetLimit(h.ctx, name, s))
	for _, queue := range queues {
		h.ok(h.client.SetQueue(h.ctx, queue, weir.QueueSettings{Uses: []string{name}}))
	}
}

func (g *gauge) startsOf(key string) int {
	_, starts := g.read(key)
	return len(starts)
}

func scarceConcurrencyIsShared(h *harness) {
	queues := queueNames(4)
	h.useLimit("api", weir.LimitSettings{Concurrency: 4}, queues...)
	h.setTenant("heavy", weir.TenantSettings{Weight: 2})
	h.addToEach(queues[:1], "heavy", 250)
	h.addToEach(queues, "wide", 40)
	h.addToEach(queues[3:], "slow", 40)
	g := newGauge()
	h.fleetOn(queues, 5, func(ctx context.Context, j *job) error {
		if j.Key == "slow" {
			return g.taking(400*time.Millisecond)(ctx, j)
		}
		return g.taking(100*time.Millisecond)(ctx, j)
	})
	sleep(10 * time.Second)

	most, _ := g.read(allKeys)
	h.equal("most at once", most, 4)
	// Each of these counts tenths of a second for which a permit was held.
	heavy := g.startsOf("heavy")
	wide := g.startsOf("wide")
	slow := 4 * g.startsOf("slow")
	h.between("all keys", heavy+wide+slow, 360, 420)
	h.between("the key of weight 2", heavy, 170, 220)
	h.between("the key with many queues", wide, 85, 115)
	h.between("the key with slow jobs", slow, 85, 120)
}

func scarceRateIsShared(h *harness) {
	queues := queueNames(3)
	h.useLimit("llm", weir.LimitSettings{Rate: weir.Rate{Count: 10_000}}, queues...)
	h.setTenant("heavy", weir.TenantSettings{Weight: 2})
	h.addToEach(queues[:1], "heavy", 150, weir.Cost("llm", 250))
	h.addToEach(queues, "wide", 30, weir.Cost("llm", 250))
	h.addToEach(queues[2:], "costly", 40, weir.Cost("llm", 500))
	g := newGauge()
	units := newGauge() // It has a start for each 250 of cost.
	h.fleetOn(queues, 5, func(ctx context.Context, j *job) error {
		units.count(j.Key, +1)
		if j.Key == "costly" {
			units.count(j.Key, +1)
		}
		return g.taking(10*time.Millisecond)(ctx, j)
	})
	sleep(6 * time.Second)

	_, all := units.read(allKeys)
	h.between("most in a second", mostWithin(all, time.Second), 38, 40)
	h.between("all keys", len(all), 216, 240)
	h.between("the key of weight 2", units.startsOf("heavy"), 100, 125)
	h.between("the key with many queues", units.startsOf("wide"), 48, 65)
	h.between("the key with costly jobs", units.startsOf("costly"), 48, 66)
}

func namedLimitHoldsForEachKey(h *harness) {
	queues := queueNames(3)
	h.useLimit("api", weir.LimitSettings{Concurrency: 5, KeyConcurrency: 2}, queues[:2]...)
	h.addToEach(queues[:2], "a", 10)
	h.addToEach(queues[:2], "b", 10)
	h.addToEach(queues[2:], "apart", 8)
	g := newGauge()
	h.fleetOn(queues, 8, g.taking(time.Second))
	sleep(4900 * time.Millisecond)
	h.expectUse(g, "a", 2, 10)
	h.expectUse(g, "b", 2, 10)
	h.expectUse(g, "apart", 8, 8)

	limits, err := h.client.Limits(h.ctx)
	h.ok(err)
	h.equal("in use", limits[0].InUse, 4)
}

func workersTakeTurns(h *harness) {
	queues := queueNames(2)
	h.useLimit("api", weir.LimitSettings{Concurrency: 1}, queues...)
	g := newGauge()
	for _, name := range queues {
		h.addBacklog(name, 100, weir.Queue(name))
		h.workerOn([]string{name}, 4, g.taking(100*time.Millisecond)).start()
	}
	sleep(9990 * time.Millisecond)
	h.expectUse(g, allKeys, 1, 100)
	h.between("starts of the later worker", g.startsOf("q1"), 35, 55)
}

func costlyJobGetsItsPermits(h *harness) {
	h.useLimit("memory", weir.LimitSettings{Concurrency: 10}, queue)
	h.addBacklog("small", 200, weir.Cost("memory", 2))
	var held, most atomic.Int64
	h.worker(10, func(ctx context.Context, j *job) error {
		cost := j.Costs["memory"]
		most.Store(max(most.Load(), held.Add(cost)))
		defer held.Add(-cost)
		return work(ctx, time.Duration(100+j.ID%7*10)*time.Millisecond)
	}).start()
	sleep(time.Second)
	id := h.add("large", weir.Key("large"), weir.Cost("memory", 9))
	sleep(time.Second)
	h.expect(id, jobStatus{State: weir.Succeeded, Spent: 1})
	h.equal("most held at once", most.Load(), int64(10))
}

func correctedCosts(h *harness) {
	h.useLimit("llm", weir.LimitSettings{Rate: weir.Rate{Count: 1000}}, queue)
	var actual atomic.Int64
	g := newGauge()
	h.addBacklog("a", 200, weir.Cost("llm", 100))
	actual.Store(500)
	h.worker(4, func(ctx context.Context, j *job) error {
		j.SetCost("llm", int(actual.Load()))
		return g.taking(time.Millisecond)(ctx, j)
	}).start()
	sleep(5 * time.Second)
	h.equal("starts that cost five times what they said", g.startsOf("a"), 10)

	actual.Store(25)
	sleep(3 * time.Second)
	h.between("starts that cost a quarter", g.startsOf("a")-10, 95, 120)
}

func impossibleCostIsRefused(h *harness) {
	h.useLimit("llm", weir.LimitSettings{Rate: weir.Rate{Count: 1000}, KeyRate: weir.Rate{Count: 300}}, queue)
	_, err := h.client.Enqueue(h.ctx, kind.Spec(""), kind.Spec("", weir.Cost("llm", 301)))
	h.expectInvalid(err, "cost")
	_, err = kind.Enqueue(h.ctx, h.client, "misspelt", weir.Cost("lmm", 3))
	h.expectInvalid(err, "cost")
	h.equal("jobs", len(h.list(weir.Filter{})), 0)

	id := h.add("fitted when it was added", weir.Cost("llm", 300))
	h.useLimit("llm", weir.LimitSettings{KeyRate: weir.Rate{Count: 100}})
	h.worker(1, nothing).drain()
	h.expect(id, jobStatus{State: weir.Succeeded, Spent: 1})
}

func snoozedLimit(h *harness) {
	queues := queueNames(3)
	h.useLimit("api", weir.LimitSettings{Concurrency: 100}, queues[:2]...)
	h.addToEach(queues[:2], "a", 150)
	h.addToEach(queues[2:], "apart", 200)
	h.ok(h.client.PauseKey(h.ctx, "q0", "paused"))
	paused := h.add("paused", weir.Queue("q0"), weir.Key("paused"))
	var refuse atomic.Bool
	var bannedAt atomic.Pointer[time.Time]
	g := newGauge()
	h.fleetOn(queues, 2, func(ctx context.Context, j *job) error {
		err := g.taking(20*time.Millisecond)(ctx, j)
		if j.Key == "a" && refuse.Swap(false) {
			bannedAt.Store(new(time.Now()))
			return weir.SnoozeLimit("api", 3*time.Second)
		}
		return err
	})
	sleep(210 * time.Millisecond)
	refuse.Store(true)
	sleep(2900 * time.Millisecond)

	_, starts := g.read("a")
	afterBan := starts[len(starts)-1].Sub(*bannedAt.Load())
	h.between("milliseconds from the ban to the last start", int(afterBan.Milliseconds()), -20, 20)
	h.equal("starts of a queue that does not use it", g.startsOf("apart"), 200)
	sleep(3 * time.Second)
	h.equal("starts afterwards", g.startsOf("a"), 301)
	h.expect(paused, jobStatus{State: weir.Ready})
}

func deadWorkersPermitsComeBack(h *harness) {
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: 2})
	h.addBacklog("a", 4)
	g := newGauge()
	dead := h.worker(5, g.taking(time.Hour))
	dead.Lease = 2 * time.Second
	dead.start()
	h.worker(5, g.taking(time.Second)).start()
	dead.kill()
	sleep(time.Second)
	h.equal("starts while its lease lasts", g.startsOf("a"), 2)
	sleep(8 * time.Second)
	most, _ := g.read("a")
	h.equal("most at once, and succeeded", []int{most, h.stats().Succeeded}, []int{2, 4})
}

func lostRepliesExceedNoLimit(h *harness) {
	h.useLimit("api", weir.LimitSettings{Concurrency: 3, KeyRate: weir.Rate{Count: 20}}, queue)
	h.addBacklog("a", 30)
	h.addBacklog("b", 30)
	g := newGauge()
	for range 3 {
		w := h.worker(4, g.taking(70*time.Millisecond))
		w.link.loseEvery = 7
		w.start()
	}
	sleep(8 * time.Second)

	most, all := g.read(allKeys)
	_, ofA := g.read("a")
	h.between("most at once", most, 2, 3)
	h.between("most in a second", mostWithin(ofA, time.Second), 5, 20)
	h.equal("starts, and succeeded", []int{len(all), h.stats().Succeeded}, []int{60, 60})
	limits, err := h.client.Limits(h.ctx)
	h.ok(err)
	h.equal("permits left in use", limits[0].InUse, 0)
}

func drainUnderSharedLimits(h *harness) {
	h.setTenant("slow", weir.TenantSettings{Rate: weir.Rate{Count: 1, Per: 5 * time.Second}})
	h.ok(h.client.PauseTenant(h.ctx, "paused"))
	h.addBacklog("slow", 2)
	h.addBacklog("paused", 2)
	began := time.Now()
	h.worker(5, nothing).drain()
	h.equal("succeeded, and seconds taken", []int{h.stats().Succeeded, int(time.Since(began).Seconds())}, []int{2, 5})
}

func sharedReasonsAreExplained(h *harness) {
	hourly := weir.Rate{Count: 1, Per: time.Hour}
	h.setTenant("a", weir.TenantSettings{Concurrency: 1, Rate: hourly})
	h.useLimit("api", weir.LimitSettings{Concurrency: 1, KeyRate: hourly}, queue)
	h.add("runs", weir.Key("a"))
	id := h.add("waits", weir.Key("a"))
	h.worker(5, newGauge().taking(time.Minute)).start()
	h.expectCauses(id, "tenant_concurrency tenant_rate limit_concurrency limit_rate")
	h.equal("the last reason's limit", h.why(id)[3].Limit, "api")

	other := h.add("waits", weir.Key("b"))
	h.ok(h.client.PauseTenant(h.ctx, "b"))
	h.ok(h.client.SnoozeLimit(h.ctx, "api", time.Minute))
	sleep(time.Second)
	h.expectCauses(other, "tenant_paused limit_snoozed limit_concurrency backlog")
	h.setTenant("b", weir.TenantSettings{Weight: 3})
	key, err := h.client.Key(h.ctx, queue, "b")
	h.ok(err)
	h.equal("what blocks the key", key.Blocked[0].Cause, weir.CauseTenantPaused)
	h.equal("its weight", key.InForce.Weight, 3.0)
	h.ok(h.client.SnoozeLimit(h.ctx, "api", 0))
	h.expectCauses(other, "tenant_paused limit_concurrency backlog")
}
