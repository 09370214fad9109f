package gate

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// holding is a job that counts against some limits.
type holding struct {
	queue   *queue
	key     string
	costs   map[string]int64
	demands []demand
	weight  fair.Weight
	since   time.Time
}

// hold counts a job against its limits.
func (g *Gate) hold(ref store.ClaimRef, h holding) {
	g.holdings[ref] = h
	h.queue.running[h.key]++
	for _, d := range h.demands {
		g.list(d.counter)
		d.jobs++
		d.semaphore.used += d.permits
		if d.shares != nil {
			d.shares.begin(d.shares.of(h.key, h.weight, h.since), d, h.queue.crowdWeight)
		}
	}
}

// free undoes hold, if the job is held. A job that never started gets its tokens back.
func (g *Gate) free(ref store.ClaimRef, hasStarted bool, now time.Time) {
	h, isHeld := g.holdings[ref]
	if !isHeld {
		return
	}
	delete(g.holdings, ref)
	h.queue.running[h.key]--
	if h.queue.running[h.key] == 0 {
		delete(h.queue.running, h.key)
	}
	for _, d := range h.demands {
		g.list(d.counter)
		d.jobs--
		d.semaphore.free(d.permits, now)
		d.bucket.outstanding = max(0, d.bucket.outstanding-d.amount)
		if !hasStarted && d.bucket.rate.Count > 0 {
			d.bucket.adjust -= d.amount
		}
		if d.shares != nil {
			d.shares.end(d.shares.of(h.key, h.weight, now), d, h.since, now)
		}
	}
}

// recount makes the running jobs count against the limits on concurrency that now apply to them.
func (g *Gate) recount(ctx context.Context) error {
	if !g.needsRecount {
		return nil
	}
	running := g.running()
	keys := make([]string, len(running))
	for i := range running {
		keys[i] = running[i].Key
	}
	tenants, err := g.view.Tenants(ctx, keys)
	if err != nil {
		return err
	}
	g.needsRecount = false

	now := time.Now()
	samePermits := func(a, b demand) bool { return a.counter == b.counter && a.permits == b.permits }
	for i, j := range running {
		costs := g.costsOf(&j)
		demands := g.demandsOf(&job{queue: j.Queue, key: j.Key, costs: costs, tenant: tenants[i]})
		if slices.EqualFunc(demands, g.holdings[j.ClaimRef].demands, samePermits) {
			continue
		}
		for n := range demands {
			demands[n].amount = 0 // A rate counts only starts.
		}
		g.free(j.ClaimRef, true, now)
		weight := g.view.TermsOf(tenants[i]).Weight
		q := g.queue(j.Queue)
		g.hold(j.ClaimRef, holding{queue: q, key: j.Key, costs: costs, demands: demands, weight: weight, since: now})
	}
	return nil
}

// costsOf returns a running job's costs, as far as they matter.
func (g *Gate) costsOf(j *Job) map[string]int64 {
	if j.Costs != nil || len(g.view.Uses[j.Queue]) == 0 {
		return j.Costs
	}
	if known := g.holdings[j.ClaimRef].costs; known != nil {
		return known
	}
	return (&store.Body{Meta: j.Meta}).Costs()
}
