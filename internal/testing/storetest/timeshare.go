package storetest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/tenants"
)

// This file has the cases for how workers divide their time among keys. Package share tests the same with
// random workloads, on the memory store alone.

// tenant returns a tenant whose jobs all take the same time. It uses the first kind, unless others are given.
func tenant(key string, takes time.Duration, kinds ...int) *tenants.Tenant {
	if len(kinds) == 0 {
		kinds = []int{0}
	}
	return &tenants.Tenant{Key: key, Takes: takes, Kinds: kinds}
}

// send adds jobs to each of a tenant's kinds.
func (h *harness) send(t *tenants.Tenant, jobs int) {
	h.Helper()
	h.ok(t.Add(h.ctx, h.client, jobs))
}

// meteredWorker returns a worker that has not been started, and that serves the tenants' first kinds.
func (h *harness) meteredWorker(m *tenants.Meter, slots, kinds int) *worker {
	w := h.worker(slots, nil)
	w.Handlers = m.Handlers(kinds)
	w.Grace = -1
	return w
}

func slowAndQuickJobsShareTime(h *harness) {
	var m tenants.Meter
	h.send(tenant("slow", 4*time.Second), 200)
	h.send(tenant("quick", 200*time.Millisecond), 3000)
	h.meteredWorker(&m, 20, 1).start()
	h.meteredWorker(&m, 20, 1).start()
	m.Measure(0, 8*time.Second)
	h.equal("the quick key's percentage, and the busy slots", []int{m.Percent("quick"), int(m.BusySlots())}, []int{50, 36})

	h.ok(h.client.SetKey(h.ctx, tenants.Kind(0).Name(), "quick", weir.KeySettings{Weight: 3}))
	m.Measure(4*time.Second, 8*time.Second)
	h.between("its percentage at weight 3", m.Percent("quick"), 72, 78)
}

func nineKindsGetNoMore(h *harness) {
	var m tenants.Meter
	h.send(tenant("nine", time.Second, 0, 1, 2, 3, 4, 5, 6, 7, 8), 30)
	h.send(tenant("one", time.Second), 150)
	h.meteredWorker(&m, 20, 9).start()
	m.Measure(0, 10*time.Second)
	h.equal("the percentage of the key with one kind", m.Percent("one"), 50)
}

func weightsOfSeveralQueuesAreAveraged(h *harness) {
	var m tenants.Meter
	h.ok(h.client.SetKey(h.ctx, tenants.Kind(0).Name(), "uneven", weir.KeySettings{Weight: 3}))
	h.send(tenant("uneven", time.Second, 0, 1), 100)
	h.send(tenant("even", time.Second), 100)
	h.meteredWorker(&m, 20, 2).start()
	m.Measure(0, 10*time.Second)
	h.equal("the percentage of a key with weights of 3 and 1", m.Percent("uneven"), 67)
}

func timeIsDividedInOneSlot(h *harness) {
	var m tenants.Meter
	quick := tenant("quick", time.Second)
	quick.Weight = 2
	h.send(quick, 60)
	h.send(tenant("slow", 5*time.Second), 10)
	h.send(tenant("elsewhere", 5*time.Second, 1), 10)
	h.meteredWorker(&m, 1, 2).start()
	m.Measure(0, 80*time.Second)
	h.between("the quick key's percentage", m.Percent("quick"), 45, 55)
	h.between("the percentage of the key in another queue", m.Percent("elsewhere"), 20, 30)
}

func timeIsDividedInACrowd(h *harness) {
	var m tenants.Meter
	for i := range 30 {
		h.send(tenant(fmt.Sprint("slow", i), 5*time.Second), 30)
	}
	quick := tenant("quick", time.Second)
	quick.Weight = 10
	h.send(quick, 1000)
	h.meteredWorker(&m, 20, 1).start()
	m.Measure(10*time.Second, 2*time.Minute) // The slow keys take ten seconds to go round.
	h.between("the percentage of a key with a quarter of the weight", m.Percent("quick"), 22, 28)
}

func timeIsDividedUnderLimits(h *harness) {
	var m tenants.Meter
	h.ok(h.client.SetQueue(h.ctx, tenants.Kind(0).Name(), weir.QueueSettings{Concurrency: 6}))
	h.send(tenant("slow", 4*time.Second), 100)
	h.send(tenant("quick", 500*time.Millisecond), 400)
	h.meteredWorker(&m, 20, 1).start()
	m.Measure(4*time.Second, 16*time.Second)
	h.between("the quick key's percentage of a queue's limit", m.Percent("quick"), 45, 55)
}

func newKeyIsOwedNoTime(h *harness) {
	var m tenants.Meter
	h.send(tenant("a", 2*time.Second), 40)
	h.send(tenant("b", 2*time.Second), 40)
	h.meteredWorker(&m, 1, 1).start()
	sleep(time.Minute)
	h.send(tenant("new", 2*time.Second), 40)
	m.Measure(0, 24*time.Second)
	h.between("its percentage", m.Percent("new"), 30, 42)
}

func newKeysLeaveTimeForAnOldOne(h *harness) {
	var m tenants.Meter
	h.send(tenant("old", time.Second), 100)
	for i := range 3 {
		h.send(tenant(fmt.Sprint("first", i), time.Second), 1)
	}
	h.meteredWorker(&m, 1, 1).start()
	sleep(500 * time.Millisecond)
	for i := range 60 {
		if m.Of("old").Running == 0 { // so that a few new keys always wait
			h.send(tenant(fmt.Sprint("new", i), time.Second), 1)
		}
		sleep(time.Second)
	}
	h.between("starts of the old key among four", m.Of("old").Starts, 10, 20)
}

func smallKindPassesItsOwnKey(h *harness) {
	var m tenants.Meter
	imports := tenant("a", 2*time.Second)
	imports.Varies = true
	h.send(imports, 200)
	h.send(tenant("b", 2*time.Second), 200)
	h.meteredWorker(&m, 20, 2).start()
	sleep(5 * time.Second)
	h.send(tenant("a", 10*time.Millisecond, 1), 5)
	sleep(time.Second)
	done := h.list(weir.Filter{Queues: []string{tenants.Kind(1).Name()}, States: []weir.State{weir.Succeeded}})
	h.equal("its jobs that are done after a second", len(done), 5)
}

func queueCanShareStarts(h *harness) {
	var m tenants.Meter
	h.ok(h.client.SetQueue(h.ctx, tenants.Kind(0).Name(), weir.QueueSettings{Share: weir.ShareJobs}))
	h.send(tenant("slow", 3*time.Second), 200)
	h.send(tenant("quick", time.Second), 200)
	h.meteredWorker(&m, 20, 1).start()
	m.Measure(0, 20*time.Second)
	h.between("how many more starts the quick key has had", m.Of("quick").Starts-m.Of("slow").Starts, -2, 2)
}

func remoteWorkerSharesTime(h *harness) {
	api, _ := h.serve()
	for range 40 {
		h.add("s", weir.Key("slow"))
	}
	h.add("q", weir.Key("quick"), weir.Delay(time.Hour))
	w := h.remoteWorker(api, `{"queues":["q","other"],"concurrency":20}`)
	slow, _, _ := w.exchange("0s")
	h.equal("slots of a key by itself", len(slow), 16)

	for range 100 {
		h.add("q", weir.Key("quick"), weir.Queue("other"))
	}
	// A slow job ends in each round, and all the quick ones do.
	var quick []string
	for range 12 {
		sleep(time.Second)
		updates := slices.Concat(withStatus(slow[:1], "succeeded"), withStatus(slow[1:], "running"))
		claims, names, _ := w.exchange("0s", append(updates, withStatus(quick, "succeeded")...)...)
		slow = slow[1:]
		quick = nil
		for i, name := range strings.Split(names, "") {
			if name == "s" {
				slow = append(slow, claims[i])
			} else {
				quick = append(quick, claims[i])
			}
		}
	}
	h.equal("slots of the two keys", []int{len(slow), len(quick)}, []int{9, 9})
}

func withStatus(claims []string, status string) (updates []string) {
	for _, claim := range claims {
		updates = append(updates, claim+" "+status)
	}
	return updates
}
