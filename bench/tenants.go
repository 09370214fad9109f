package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
	"github.com/weir/weir/internal/quota"
	contract "github.com/weir/weir/internal/store"
)

const (
	heavyShare  metric = "% for the heavy key"
	planChanged metric = "ms to change a plan"
)

// client returns a client of the testbed's store, which must be weir's.
func (tb *testbed) client() *weir.Client { return weir.New(tb.queue.(weirQueue).Store, nil) }

// observeTenants runs backlogs that span all the testbed's kinds in three processes, for its size in seconds.
func (tb *testbed) observeTenants(ctx context.Context, tenants ...tenant) (trace, error) {
	c := tb.client()
	setPaused := func(paused bool) (err error) {
		change := c.Resume
		if paused {
			change = c.Pause
		}
		for i := range tb.kinds {
			err = errors.Join(err, change(ctx, kindName(i)))
		}
		return err
	}
	if err := setPaused(true); err != nil {
		return trace{}, err
	}
	return tb.trace(ctx, setPaused, tenants)
}

func tenantRows(l lineup) []row {
	of := func(name string, m measure) *trial {
		return l.ours(trial{name: name, measure: m, size: 10, unit: "second", slots: 60, kinds: 12})
	}
	const job = 100 * time.Millisecond
	free := bound{key: "free", concurrency: 2, job: job}
	paying := bound{key: "paying", concurrency: 10, job: job}
	metered := bound{key: "metered", perSecond: 100, job: 5 * time.Millisecond}
	rows := boundRows(of("Plan over 12 kinds", plansOf(free, paying, metered)), 90, free, paying, metered)

	for _, b := range []bound{{concurrency: 8, job: job}, {perSecond: 200, job: 5 * time.Millisecond}} {
		t := of("Named limit over 12 kinds", scarceLimit(b))
		share := row{
			title:  fmt.Sprintf("%s, %v, share of weight 3 beside 1", t.name, b),
			unit:   percent,
			ours:   series{t, heavyShare},
			target: between(70, 80),
		}
		rows = append(append(rows, boundRows(t, 90, b)...), share)
	}
	return rows
}

// plansOf measures the peaks of tenants that each have a plan, and how much of each plan was used.
func plansOf(bounds ...bound) measure {
	return func(ctx context.Context, tb *testbed) (f figures, err error) {
		c := tb.client()
		var tenants []tenant
		for _, b := range bounds {
			plan := weir.PlanSettings{Concurrency: b.concurrency, Rate: weir.Rate{Count: b.perSecond}}
			err = errors.Join(err, c.SetPlan(ctx, b.key, plan), c.SetTenant(ctx, b.key, weir.TenantSettings{Plan: b.key}))
			tenants = append(tenants, tenant{key: b.key, job: b.job, perSecond: max(100, b.startsPerSecond())})
		}
		if err != nil {
			return nil, err
		}
		all, err := tb.observeTenants(ctx, tenants...)
		f = figures{}
		for _, b := range bounds {
			b.record(f, all.of(b.key))
		}
		return f, err
	}
}

// scarceLimit measures a named limit that all kinds use, and for which two tenants compete.
func scarceLimit(b bound) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		c := tb.client()
		err := errors.Join(
			c.SetLimit(ctx, "api", weir.LimitSettings{Concurrency: b.concurrency, Rate: weir.Rate{Count: b.perSecond}}),
			tb.queue.(weirQueue).SetKinds(ctx, tb.kinds, weir.QueueSettings{Uses: []string{"api"}}),
			c.SetTenant(ctx, "heavy", weir.TenantSettings{Weight: 3}),
		)
		if err != nil {
			return nil, err
		}
		heavy := tenant{key: "heavy", job: b.job, perSecond: b.startsPerSecond()}
		light := tenant{key: "light", job: b.job, perSecond: b.startsPerSecond()}
		all, err := tb.observeTenants(ctx, heavy, light)
		f := figures{heavyShare: 100 * float64(len(all.of("heavy").spans)) / float64(len(all.spans))}
		b.record(f, all)
		return f, err
	}
}

// planRows compare a drain of many tenants on three plans with the same drain under no settings.
func planRows(l lineup) []row {
	of := func(name string, m measure) *trial {
		return l.ours(trial{name: "Drain, 100,000 keys, " + name, measure: m, size: 3 * planTenants, slots: 100})
	}
	planned := of("on three plans", drainOnPlans)
	drained := rateRow(planned, []*trial{of("with no settings", drain(planTenants, false))})
	drained.versus = "no settings"
	drained.target = timesAtLeast(0.5)
	changed := row{
		title:  "A change to one of those plans",
		unit:   milliseconds,
		ours:   series{planned, planChanged},
		target: under(1000),
	}
	return []row{drained, changed}
}

const planTenants = 100_000

func drainOnPlans(ctx context.Context, tb *testbed) (figures, error) {
	c := tb.client()
	err := errors.Join(
		c.SetPlan(ctx, "free", weir.PlanSettings{Concurrency: 2}),
		c.SetPlan(ctx, "pro", weir.PlanSettings{Weight: 3, Concurrency: 10}),
		c.SetPlan(ctx, "enterprise", weir.PlanSettings{Weight: 10, Concurrency: 50}),
		tb.putOnPlans(ctx, "free", "pro", "enterprise"),
	)
	if err != nil {
		return nil, err
	}
	f, err := drain(planTenants, false)(ctx, tb)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	err = c.SetPlan(ctx, "free", weir.PlanSettings{Concurrency: 3})
	f[planChanged] = float64(time.Since(began)) / float64(time.Millisecond)
	return f, err
}

// putOnPlans gives the keys of a backlog the plans in turn, many in one call.
func (tb *testbed) putOnPlans(ctx context.Context, plans ...string) error {
	keys := make([]string, min(planTenants, tb.size))
	for i := range keys {
		keys[i] = bench.Key(i)
	}
	settings := quota.NewCache(contract.Of(tb.queue.(weirQueue).Store))
	for batch := range slices.Chunk(keys, 300*len(plans)) {
		err := settings.Change(ctx, batch, func(d *quota.Draft) error {
			for i, key := range batch {
				d.Tenants[key].Plan = plans[i%len(plans)]
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
