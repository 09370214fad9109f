package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/tenants"
)

// This file has the cases in which groups, steps and children stay within their tenant's share and limits.

func groupsGetNoMore(h *harness) {
	const groups, kinds = 20, 3
	second := tenants.Job{Takes: time.Second}
	for i := range groups {
		name := fmt.Sprint(i)
		member := tenants.Kind(i%kinds).Spec(second, weir.Key("grouped"), weir.Group(name))
		_, err := h.client.Enqueue(h.ctx, member, member, member)
		h.ok(err)
		final := tenants.Kind(0).Spec(second)
		h.ok(h.client.Groups("grouped").Close(h.ctx, name, final, final, final))
	}
	h.send(tenant("plain", time.Second), 150)

	var m tenants.Meter
	h.meteredWorker(&m, 20, kinds).start()
	m.Measure(0, 10*time.Second)
	h.equal("the percentage of the key with groups", m.Percent("grouped"), 50)
	h.equal("its final jobs have begun", m.Of("grouped").Starts > 3*groups, true)
}

// addFamilies adds jobs that each take a step, sleep, call three children in another queue and take a last step.
// It returns their handler, which calls run at every start of a parent or a child, and defers what that returns.
func (h *harness) addFamilies(key string, parents int, run func() (end func())) handler {
	h.addBacklog(key, parents)
	step := func(ctx context.Context, name string) error {
		_, err := weir.Step(ctx, name, func(ctx context.Context) (bool, error) { return true, work(ctx, time.Second) })
		return err
	}
	return func(ctx context.Context, j *job) error {
		defer run()()
		if err := step(ctx, "first"); err != nil || j.Args == "child" {
			return err
		}
		if err := weir.Sleep(ctx, "sleep", time.Second); err != nil {
			return err
		}
		var errs []error
		for i := range 3 {
			_, err := weir.Call[bool](ctx, fmt.Sprint("child ", i), kind.Spec("child", weir.Queue("second")))
			errs = append(errs, err)
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		return step(ctx, "last")
	}
}

// runFamilies runs two workers until the jobs of [harness.addFamilies] must have succeeded.
func (h *harness) runFamilies(parents int, handle handler, within time.Duration) {
	h.workerOn(flowQueues, 10, handle).start()
	h.workerOn(flowQueues, 10, handle).start()
	sleep(within)
	h.equal("jobs that have succeeded", len(h.list(weir.Filter{States: []weir.State{weir.Succeeded}})), 4*parents)
}

// There are more parents than the limit, so none would finish if a parked job kept its permit.
func childrenKeepToAConcurrency(h *harness) {
	const parents, limit = 4, 2
	h.ok(h.client.SetTenant(h.ctx, "a", weir.TenantSettings{Concurrency: limit}))
	var mu sync.Mutex
	running, most := 0, 0
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		running += change
		most = max(most, running)
	}
	h.runFamilies(parents, h.addFamilies("a", parents, func() func() {
		count(1)
		return func() { count(-1) }
	}), 20*time.Second)
	mu.Lock()
	defer mu.Unlock()
	h.equal("the most that ran at once", most, limit)
}

func childrenKeepToARate(h *harness) {
	const parents = 2
	h.ok(h.client.SetTenant(h.ctx, "a", weir.TenantSettings{Rate: weir.Rate{Count: 1, Per: time.Second}}))
	var mu sync.Mutex
	var starts []time.Time
	h.runFamilies(parents, h.addFamilies("a", parents, func() func() {
		mu.Lock()
		defer mu.Unlock()
		starts = append(starts, time.Now())
		return func() {}
	}), 25*time.Second)
	mu.Lock()
	defer mu.Unlock()
	for i := 1; i < len(starts); i++ {
		if gap := starts[i].Sub(starts[i-1]); gap < time.Second {
			h.Fatalf("start %d came %v after the one before it", i, gap)
		}
	}
}
