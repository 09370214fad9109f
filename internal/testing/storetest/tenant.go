package storetest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/store/memory"
)

// This file has the cases for tenants and plans.

func (h *harness) setPlan(name string, s weir.PlanSettings) {
	h.Helper()
	h.ok(h.client.SetPlan(h.ctx, name, s))
}

func (h *harness) setTenant(key string, s weir.TenantSettings) {
	h.Helper()
	h.ok(h.client.SetTenant(h.ctx, key, s))
}

func queueNames(n int) (names []string) {
	for i := range n {
		names = append(names, "q"+strconv.Itoa(i))
	}
	return names
}

// addToEach enqueues n jobs for a key in each of the queues.
func (h *harness) addToEach(queues []string, key string, n int, options ...weir.Option) {
	h.Helper()
	for _, name := range queues {
		h.addBacklog(key, n, append([]weir.Option{weir.Queue(name)}, options...)...)
	}
}

// workerOn returns a worker of some queues that has not been started.
func (h *harness) workerOn(queues []string, concurrency int, f handler) *worker {
	w := h.worker(concurrency, f)
	w.Queues = queues
	return w
}

// fleetOn starts three workers of some queues.
func (h *harness) fleetOn(queues []string, concurrency int, f handler) {
	for range 3 {
		h.workerOn(queues, concurrency, f).start()
	}
}

// expectUse checks the most jobs of a key that have run at once, and that it has had at least 90% of some starts.
func (h *harness) expectUse(g *gauge, key string, atOnce, possibleStarts int) {
	h.Helper()
	most, starts := g.read(key)
	h.equal("most at once of "+key, most, atOnce)
	h.between("starts of "+key, len(starts), possibleStarts*9/10, possibleStarts)
}

func (h *harness) expectInvalid(err error, field string) {
	h.Helper()
	invalid, isInvalid := errors.AsType[*weir.InvalidError](err)
	if !isInvalid || invalid.Field != field {
		h.Fatalf("got %v, want an invalid %s", err, field)
	}
}

func planConcurrencyHolds(h *harness) {
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: 2})
	h.setPlan("pro", weir.PlanSettings{Concurrency: 10})
	h.setTenant("paying", weir.TenantSettings{Plan: "pro"})
	h.setTenant("own", weir.TenantSettings{Plan: "pro", Concurrency: 3})
	queues := queueNames(12)
	h.addToEach(queues, "free", 20)
	h.addToEach(queues[:2], "paying", 60)
	h.addToEach(queues[:1], "own", 40)
	g := newGauge()
	var served recorder
	h.fleetOn(queues, 10, func(ctx context.Context, j *job) error {
		served.record(j.Key + j.Queue)
		return g.taking(time.Second)(ctx, j)
	})
	sleep(9900 * time.Millisecond)

	h.expectUse(g, "free", 2, 20)
	h.expectUse(g, "paying", 10, 100)
	h.expectUse(g, "own", 3, 30)
	for _, name := range queues {
		h.between("the free tenant's starts in "+name, served.count("free"+name), 0, 4)
	}
}

func tenantRateHolds(h *harness) {
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Rate: weir.Rate{Count: 10}})
	h.setTenant("bursty", weir.TenantSettings{Rate: weir.Rate{Count: 60, Per: time.Minute, Burst: 4}})
	h.setTenant("exempt", weir.TenantSettings{Rate: weir.Rate{Count: weir.NoLimit}})
	queues := queueNames(3)
	for _, key := range []string{"usual", "bursty", "exempt"} {
		h.addToEach(queues, key, 20)
	}
	g := newGauge()
	h.fleetOn(queues, 3, g.taking(time.Millisecond))
	sleep(5 * time.Second)

	_, usual := g.read("usual")
	h.equal("most in a second", mostWithin(usual, time.Second), 10)
	h.between("starts", len(usual), 45, 50)
	_, bursty := g.read("bursty")
	h.equal("starts at once, and in all", []int{mostWithin(bursty, 100*time.Millisecond), len(bursty)}, []int{4, 8})
	_, exempt := g.read("exempt")
	h.equal("starts under no rate", mostWithin(exempt, time.Second), 60)
}

func planChangeReachesJobs(h *harness) {
	h.addBacklog("a", 100)
	g := newGauge()
	w := h.worker(4, g.taking(10*time.Second))
	w.Reserve = weir.NoLimit
	w.start()
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: 5})
	sleep(1100 * time.Millisecond)
	h.worker(20, g.taking(10*time.Second)).start()
	h.equal("running, with those from before the plan", h.stats().Running, 5)

	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: 8})
	sleep(1100 * time.Millisecond)
	h.equal("running under a higher limit", h.stats().Running, 8)

	h.setPlan("small", weir.PlanSettings{Concurrency: 1})
	h.setTenant("a", weir.TenantSettings{Plan: "small"})
	sleep(12 * time.Second)
	h.equal("running under a lower limit", h.stats().Running, 1)

	h.setTenant("a", weir.TenantSettings{Concurrency: weir.NoLimit})
	sleep(1100 * time.Millisecond)
	h.between("running under none", h.stats().Running, 20, 24)
}

func tenantWeightHolds(h *harness) {
	h.setPlan("pro", weir.PlanSettings{Weight: 3})
	h.setTenant("a", weir.TenantSettings{Plan: "pro"})
	queues := queueNames(3)
	h.addToEach(queues[:1], "a", 200)
	h.addToEach(queues, "b", 50)
	g := newGauge()
	w := h.workerOn(queues, 12, g.taking(time.Second)).start()
	sleep(9500 * time.Millisecond)
	_, ofA := g.read("a")
	_, ofB := g.read("b")
	h.between("a's percentage of the starts", 100*len(ofA)/(len(ofA)+len(ofB)), 70, 80)
	h.ok(w.stop())

	h.setWeight("a", 0.5)
	h.addBacklog("a", 100)
	h.addBacklog("b", 100)
	g = newGauge()
	h.worker(12, g.taking(time.Second)).start()
	sleep(9500 * time.Millisecond)
	_, ofA = g.read("a")
	_, ofB = g.read("b")
	h.between("its percentage where the queue has a weight for it", 100*len(ofA)/(len(ofA)+len(ofB)), 28, 39)
}

func tenantWeightHoldsInACrowd(h *harness) {
	const keys, heavy = 30, 5
	h.setPlan("pro", weir.PlanSettings{Weight: 5})
	for i := range keys {
		jobs := 50
		if i < heavy {
			h.setTenant(strconv.Itoa(i), weir.TenantSettings{Plan: "pro"})
			jobs = 250
		}
		h.addBacklog(strconv.Itoa(i), jobs)
	}
	var started recorder
	h.worker(4, func(ctx context.Context, j *job) error {
		i, _ := strconv.Atoi(j.Key)
		started.record(strconv.FormatBool(i < heavy))
		return work(ctx, 2*time.Millisecond)
	}).start()
	sleep(800 * time.Millisecond)

	ofHeavy := started.count("true")
	h.between("the heavy keys' percentage of the starts", 100*ofHeavy/(ofHeavy+started.count("false")), 45, 55)
}

func pausedTenants(h *harness) {
	const paused = 70 // more than a want can name
	queues := queueNames(2)
	for i := range paused {
		h.ok(h.client.PauseTenant(h.ctx, strconv.Itoa(i)))
	}
	for _, name := range queues {
		h.fill(2*paused, func(i int) []weir.Option {
			return []weir.Option{weir.Queue(name), weir.Key(strconv.Itoa(i % paused))}
		})
	}
	h.addToEach(queues, "live", 20, weir.Priority(5))
	g := newGauge()
	h.workerOn(queues, 10, g.taking(10*time.Millisecond)).start()
	sleep(900 * time.Millisecond)
	_, all := g.read(allKeys)
	_, live := g.read("live")
	h.equal("starts, and those of the tenant that is not paused", []int{len(all), len(live)}, []int{40, 40})

	for i := range paused {
		h.ok(h.client.ResumeTenant(h.ctx, strconv.Itoa(i)))
	}
	sleep(2 * time.Second)
	_, all = g.read(allKeys)
	h.equal("starts once all are resumed", len(all), 40+4*paused)
	for job, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		h.equal("attempts", job.AttemptsSpent, 1)
	}
}

func manyTenantsAtTheirLimits(h *harness) {
	const keys = 80
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: 1})
	h.fill(5*keys, func(i int) []weir.Option { return []weir.Option{weir.Key(strconv.Itoa(i % keys))} })
	g := newGauge()
	h.worker(2*keys, g.taking(200*time.Millisecond)).start()
	sleep(1250 * time.Millisecond)

	for i := range keys {
		most, starts := g.read(strconv.Itoa(i))
		h.equal("most at once, and starts", []int{most, len(starts)}, []int{1, 5})
	}
}

func tenantBacklogIsCapped(h *harness) {
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{MaxBacklog: 3})
	h.setTenant("big", weir.TenantSettings{MaxBacklog: weir.NoLimit})
	named := h.add("named", weir.Key("a"), weir.Unique("n"))
	h.add("later", weir.Key("a"), weir.Queue("other"), weir.Delay(time.Hour))

	ofA := kind.Spec("", weir.Key("a"))
	_, err := h.client.Enqueue(h.ctx, kind.Spec("", weir.Key("b")), ofA, ofA)
	refusal, _ := errors.AsType[*weir.BacklogError](err)
	h.equal("the refusal", fmt.Sprintf("%+v", *refusal), "{Queue: Key:a OfKey:true Limit:3 Waiting:2 Adding:2}")
	h.equal("jobs", len(h.list(weir.Filter{})), 2)

	h.add("fits", weir.Key("a"), weir.Queue("new"))
	h.equal("a duplicate at the cap", h.add("named", weir.Key("a"), weir.Unique("n")), named)
	h.addBacklog("big", 10)

	results := make(chan error)
	for range 10 {
		go func() {
			_, err := kind.Enqueue(h.ctx, h.client, "", weir.Key("racing"))
			results <- err
		}()
	}
	refused := 0
	for range 10 {
		if errors.Is(<-results, weir.ErrBacklogFull) {
			refused++
		}
	}
	added := len(h.list(weir.Filter{Keys: []string{"racing"}}))
	h.equal("refused of 10 at once, and added", []int{refused, added}, []int{7, 3})

	h.schedule(weir.Schedule{Cron: "@every 1s", Job: kind.Spec("", weir.Key("a"))})
	_, err = h.client.RunSchedule(h.ctx, "s")
	h.equal("a schedule's job at the cap", err, weir.ErrBacklogFull)
}

func tenantSettingsAreDescribed(h *harness) {
	h.expectInvalid(h.client.SetTenant(h.ctx, "a", weir.TenantSettings{Plan: "pro"}), "plan")
	h.expectInvalid(h.client.SetPlan(h.ctx, "pro", weir.PlanSettings{Weight: 1e6}), "weight")
	h.expectInvalid(h.client.SetPlan(h.ctx, "pro", weir.PlanSettings{Rate: weir.Rate{Count: -7}}), "rate")
	h.expectInvalid(h.client.SetQueue(h.ctx, queue, weir.QueueSettings{Uses: []string{"api"}}), "limit")

	none := weir.Rate{Count: weir.NoLimit}
	longKey := strings.Repeat("k", 255)
	h.setPlan("pro", weir.PlanSettings{Weight: 3, Concurrency: 10})
	h.setPlan("pro", weir.PlanSettings{MaxBacklog: 50})
	h.setTenant(longKey, weir.TenantSettings{Plan: "pro", Concurrency: 4})
	h.setTenant("", weir.TenantSettings{Weight: 2})
	h.addToEach(queueNames(2), "a", 3)
	tenants, err := h.client.Tenants(h.ctx)
	h.ok(err)
	h.equal("tenants, and the first one's weight", []any{len(tenants), tenants[0].InForce.Weight}, []any{3, 2.0})
	h.equal("the second one's key and ready jobs", []any{tenants[1].Key, tenants[1].Ready}, []any{"a", 6})
	h.equal("in force", tenants[2].InForce, weir.PlanSettings{Weight: 3, Concurrency: 4, Rate: none, MaxBacklog: 50})

	h.setTenant(longKey, weir.TenantSettings{Concurrency: weir.Inherit})
	tenant, err := h.client.Tenant(h.ctx, longKey)
	h.ok(err)
	h.equal("inherited", []int{tenant.Settings.Concurrency, tenant.InForce.Concurrency}, []int{weir.Inherit, 10})
	h.expectInvalid(h.client.DeletePlan(h.ctx, "pro"), "plan")
	h.setTenant(longKey, weir.TenantSettings{Plan: weir.DefaultPlan})
	h.ok(h.client.DeletePlan(h.ctx, "pro"))

	h.useLimit("api", weir.LimitSettings{Concurrency: 2}, queue)
	h.equal("uses", h.stats().Settings.Uses, []string{"api"})
	h.expectInvalid(h.client.DeleteLimit(h.ctx, "api"), "limit")
	h.setQueue(weir.QueueSettings{Uses: []string{}})
	h.ok(h.client.DeleteLimit(h.ctx, "api"))
	h.equal("what is left", h.sharedSettings()[1:], []any{[]weir.PlanInfo{}, []weir.LimitInfo{}})
}

// sharedSettings returns the tenants, the plans and the named limits.
func (h *harness) sharedSettings() []any {
	h.Helper()
	tenants, tenantsErr := h.client.Tenants(h.ctx)
	plans, plansErr := h.client.Plans(h.ctx)
	limits, limitsErr := h.client.Limits(h.ctx)
	h.ok(errors.Join(tenantsErr, plansErr, limitsErr))
	return []any{tenants, plans, limits}
}

func tenantSettingsAreExported(h *harness) {
	h.setPlan("pro", weir.PlanSettings{Weight: 2.5, Rate: weir.Rate{Count: 5, Per: time.Minute, Burst: 2}})
	h.setTenant("a", weir.TenantSettings{Plan: "pro", Concurrency: weir.NoLimit, MaxBacklog: 9})
	h.ok(h.client.PauseTenant(h.ctx, "b"))
	h.useLimit("api", weir.LimitSettings{Concurrency: 2, KeyRate: weir.Rate{Count: 1e8}}, queue, "other")
	h.useLimit("unused", weir.LimitSettings{Concurrency: 1})
	h.ok(h.client.SnoozeLimit(h.ctx, "api", time.Hour))
	h.add("job", weir.Key("a"), weir.Cost("api", 7))

	copied := newHarness(h.T, Fixture{Store: memory.New()})
	added := copied.restore(h.export()).Added
	h.equal("tenants, plans and limits", []int{added.Tenants, added.Plans, added.Limits}, []int{2, 1, 2})
	h.equal("the copy", copied.sharedSettings(), h.sharedSettings())

	part := newHarness(h.T, Fixture{Store: memory.New()})
	part.restore(h.export(), "other")
	limits, err := part.client.Limits(h.ctx)
	h.ok(err)
	h.equal("the limits of one queue", []any{len(limits), limits[0].Queues}, []any{1, []string{"other"}})
}
