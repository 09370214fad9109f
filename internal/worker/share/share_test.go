package share_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/testing/tenants"
)

var (
	someWeight = rapid.SampledFrom([]float64{1, 1, 1, 2, 3, 0.5})
	someLength = rapid.SampledFrom([]time.Duration{
		40 * time.Millisecond, 200 * time.Millisecond, 700 * time.Millisecond, 2 * time.Second,
	})
	someKinds = rapid.OneOf(
		rapid.Just([]int{0}),
		rapid.SliceOfNDistinct(rapid.IntRange(0, kinds-1), 1, kinds, rapid.ID),
	)
)

func someTenants(t *rapid.T, least, most int) []*tenants.Tenant {
	all := make([]*tenants.Tenant, rapid.IntRange(least, most).Draw(t, "tenants"))
	for i := range all {
		all[i] = &tenants.Tenant{
			Key:    fmt.Sprint("key", i),
			Weight: someWeight.Draw(t, "weight"),
			Kinds:  someKinds.Draw(t, "kinds"),
			Takes:  someLength.Draw(t, "length"),
			Varies: rapid.Bool().Draw(t, "varies"),
		}
	}
	return all
}

// arrive starts the tenants' backlogs, some at once and some later.
func (w *world) arrive(all []*tenants.Tenant, slots int) {
	for _, tenant := range all {
		w.keepBacklog(tenant, slots)
		time.Sleep(rapid.SampledFrom([]time.Duration{0, 0, 30 * time.Millisecond, time.Second}).Draw(w.T, "pause"))
	}
}

// expectShares checks that each tenant has had its share of the used time, to within a fraction of that share
// and a number of slots.
func (w *world) expectShares(all []*tenants.Tenant, tolerance, slack float64) {
	totalWeight := 0.0
	for _, tenant := range all {
		totalWeight += tenant.Weight
	}
	for _, tenant := range all {
		got := w.Slots(tenant.Key)
		want := w.BusySlots() * tenant.Weight / totalWeight
		if math.Abs(got-want) > tolerance*want+slack {
			w.Errorf("%+v has held %.2f slots, want %.2f", *tenant, got, want)
		}
	}
}

func (w *world) expectBusy(slots int, fraction float64) {
	if got := w.BusySlots(); got < fraction*float64(slots) {
		w.Errorf("%.2f of %d slots have been busy, want a fraction of %v", got, slots, fraction)
	}
}

func TestAFewKeysShareTheTimeByWeight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := someTenants(t, 2, 6)
		together := rapid.Bool().Draw(t, "they arrive together")
		workers := rapid.SampledFrom([]int{1, 3}).Draw(t, "workers")
		simulate(t, func(w *world) {
			slack := 0.3
			if together {
				for _, tenant := range all {
					w.keepBacklog(tenant, workers*30)
				}
				w.startWorkers(workers, 30)
			} else {
				// A key that came first pays back the time that it had, with up to one slot of each worker.
				slack = float64(workers)
				w.startWorkers(workers, 30)
				w.arrive(all, workers*30)
			}
			w.Measure(5*time.Second, 20*time.Second)
			w.expectShares(all, 0.03, slack)
			w.expectBusy(workers*30, 0.85)
		})
	})
}

func TestOneSlotIsSharedByTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := someTenants(t, 2, 4)
		simulate(t, func(w *world) {
			w.startWorkers(1, 1)
			w.arrive(all, 1)
			w.Measure(0, 4*time.Minute)
			w.expectShares(all, 0, 0.03)
			w.expectBusy(1, 0.9)
		})
	})
}

func TestACrowdSharesTheTimeByWeight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := someTenants(t, 25, 100)
		all[0].Weight = rapid.SampledFrom([]float64{1, 20}).Draw(t, "weight of the first")
		workers := rapid.IntRange(1, 2).Draw(t, "workers")
		simulate(t, func(w *world) {
			const late = 5
			for _, tenant := range all[late:] {
				w.keepBacklog(tenant, 2*workers)
			}
			w.startWorkers(workers, 20)
			w.arrive(all[:late], 10*workers)
			w.Measure(20*time.Second, time.Minute)
			w.expectShares(all, 0.25, 0.15)
			w.expectBusy(workers*20, 0.9)
		})
	})
}

func TestKeysThatHangLeaveRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hanging := someTenants(t, 1, 3)
		other := someTenants(t, 1, 1)[0]
		other.Key = "other"
		other.Takes = 20 * time.Millisecond
		other.Kinds = other.Kinds[:1]
		workers := rapid.SampledFrom([]int{1, 3}).Draw(t, "workers")
		lateWorkers := rapid.IntRange(0, workers-1).Draw(t, "workers that start late")

		simulate(t, func(w *world) {
			w.startWorkers(workers-lateWorkers, 20)
			w.add(other, 1)
			time.Sleep(time.Second)
			for _, tenant := range hanging {
				tenant.Priority = rapid.IntRange(-1, 1).Draw(w.T, "priority")
				w.add(tenant, rapid.SampledFrom([]int{0, 0, 30}).Draw(w.T, "jobs before it hangs"))
				hung := *tenant
				hung.Takes = tenants.Forever
				hung.Varies = false
				w.add(&hung, 100)
				time.Sleep(rapid.SampledFrom([]time.Duration{0, 3 * time.Second}).Draw(w.T, "pause"))
			}
			w.startWorkers(lateWorkers, 20)
			time.Sleep(2 * time.Second)
			w.awaitHang(hanging)

			w.Reset()
			exchanges := w.link.exchanges.Load()
			for range 20 {
				w.add(other, 1)
				time.Sleep(250 * time.Millisecond)
			}
			if got := w.Of("other"); got.Starts != 20 || got.LongestWait > 10*time.Millisecond {
				w.Errorf("the other key has had %d of 20 starts, and waited up to %v", got.Starts, got.LongestWait)
			}
			if got := w.link.exchanges.Load() - exchanges; got > int64(workers)*20*5 {
				w.Errorf("that has taken %d exchanges", got)
			}
		})
	})
}

// awaitHang waits until the tenants start no more jobs.
func (w *world) awaitHang(all []*tenants.Tenant) {
	for starts := 1; starts > 0; {
		w.Reset()
		time.Sleep(4 * time.Second)
		starts = 0
		for _, tenant := range all {
			starts += w.Of(tenant.Key).Starts
		}
	}
}
