package storetest

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/tenants"
)

// This file has the cases for the slots that a worker keeps from keys whose jobs hang.

// expectPromptStart checks that a job of a key with nothing running starts at once.
func (h *harness) expectPromptStart(m *tenants.Meter) {
	h.Helper()
	m.Reset()
	h.send(tenant("other", time.Millisecond), 1)
	sleep(100 * time.Millisecond)
	h.equal("starts of the other key", m.Of("other").Starts, 1)
}

func hangingKeysLeaveASlot(h *harness) {
	var m tenants.Meter
	h.meteredWorker(&m, 20, 3).start()
	h.expectPromptStart(&m)
	for i, want := range []int{16, 2, 1} {
		hanging := tenant(fmt.Sprint(i), tenants.Forever, 0, i)
		hanging.Priority = -1 - i
		h.send(hanging, 30)
		sleep(2 * time.Second)
		h.equal("slots of key "+hanging.Key, m.Of(hanging.Key).Running, want)
		h.expectPromptStart(&m)
	}
}

func manyHangingKeysLeaveASlot(h *harness) {
	var m tenants.Meter
	for i := range 19 {
		h.send(tenant(fmt.Sprint(i), tenants.Forever), 5)
	}
	w := h.meteredWorker(&m, 30, 1).start()
	sleep(time.Second)
	before := w.link.exchanges.Load()
	m.Measure(0, 10*time.Second)
	h.equal("busy slots", int(m.BusySlots()), 29)
	h.between("exchanges in 10 s", int(w.link.exchanges.Load()-before), 9, 12)
	h.expectPromptStart(&m)
}

func nearlyAsManyHangingKeysAsSlots(h *harness) {
	h.expectCrowdToLeaveASlot(18, 20)
}

func largeHangingCrowdLeavesASlot(h *harness) {
	h.expectCrowdToLeaveASlot(70, 80)
}

// expectCrowdToLeaveASlot starts a worker of two queues on the backlogs of keys whose jobs hang.
func (h *harness) expectCrowdToLeaveASlot(keys, slots int) {
	h.Helper()
	var m tenants.Meter
	for i := range keys {
		h.send(tenant(fmt.Sprint(i), tenants.Forever), 3)
	}
	h.meteredWorker(&m, slots, 2).start()
	m.Measure(time.Second, time.Second)
	h.equal("busy slots", int(m.BusySlots()), slots-1)
	h.expectPromptStart(&m)
}

func moreHangingKeysThanAWantCanName(h *harness) {
	var m tenants.Meter
	for i := range store.MaxSteered + 6 {
		h.send(tenant(fmt.Sprint(i), tenants.Forever), 3)
	}
	w := h.meteredWorker(&m, 100, 1).start()
	sleep(time.Second)
	before := w.link.exchanges.Load()
	m.Measure(0, 5*time.Second)
	h.equal("busy slots", int(m.BusySlots()), 99)
	h.between("exchanges in 5 s", int(w.link.exchanges.Load()-before), 4, 30)
	h.expectPromptStart(&m)
}

func reserveOutlivesAWorker(h *harness) {
	var m tenants.Meter
	h.send(tenant("other", time.Millisecond), 1)
	h.meteredWorker(&m, 20, 1).drain()
	_, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionDelete, Filter: weir.Filter{Keys: []string{"other"}}})
	h.ok(err)

	h.send(tenant("hanging", tenants.Forever), 50)
	w := h.meteredWorker(&m, 20, 1).start()
	sleep(5 * time.Second)
	h.equal("slots of the key that hangs", m.Of("hanging").Running, 16)
	h.ok(w.stop())

	h.jump(8 * 24 * time.Hour)
	h.meteredWorker(&m, 20, 1).start()
	sleep(time.Second)
	h.equal("its slots once the other key has been gone for over a week", m.Of("hanging").Running, 20)
}

func idleWorkerLearnsOfAnotherKey(h *harness) {
	var m tenants.Meter
	h.send(tenant("hanging", time.Millisecond), 1)
	h.meteredWorker(&m, 20, 1).start()
	sleep(time.Second)

	h.add("elsewhere", weir.Key("other"))
	h.worker(1, func(context.Context, *job) error { return nil }).drain()
	sleep(time.Minute)

	h.send(tenant("hanging", tenants.Forever), 50)
	sleep(time.Second)
	h.equal("slots of the key that hangs", m.Of("hanging").Running, 16)
}

func idleServerLearnsOfAnotherKey(h *harness) {
	api, _ := h.serve()
	h.add("a", weir.Key("hanging"))
	w := h.remoteWorker(api, `{"queues":["q"],"concurrency":20}`)
	claims, _, _ := w.exchange("0s")
	w.exchange("0s", withStatus(claims, "succeeded")...)

	var m tenants.Meter
	h.send(tenant("other", time.Millisecond), 1)
	h.meteredWorker(&m, 1, 1).drain()
	sleep(5 * time.Second)

	h.addBacklog("hanging", 50)
	claims, _, _ = w.exchange("0s")
	h.equal("slots of the key that hangs", len(claims), 16)
}

func unmetKeyCounts(h *harness) {
	var m tenants.Meter
	h.add("later", weir.Key("other"), weir.Delay(time.Hour))
	h.send(tenant("hanging", tenants.Forever), 50)
	h.meteredWorker(&m, 20, 1).start()
	sleep(5 * time.Second)
	h.equal("slots of the key that hangs", m.Of("hanging").Running, 16)
}

func whoKeepsNoReserve(h *harness) {
	var m tenants.Meter
	h.send(tenant("a", time.Second), 100)
	w := h.meteredWorker(&m, 20, 1).start()
	m.Measure(0, 4500*time.Millisecond)
	h.equal("busy slots in a store with one key", int(m.BusySlots()), 20)
	sleep(time.Second)
	h.expectPromptStart(&m)
	h.ok(w.stop())

	h.send(tenant("a", time.Second), 100)
	m.Reset()
	began := time.Now()
	w.drain()
	h.equal("seconds that a drain takes for five jobs a slot", int(time.Since(began).Seconds()), 5)
}

func reserveCanBeSet(h *harness) {
	var m tenants.Meter
	h.setWeight("other", 2)
	h.send(tenant("hanging", tenants.Forever), 50)
	for reserve, want := range map[int]int{-1: 20, 1: 19, 12: 8} {
		w := h.meteredWorker(&m, 20, 1)
		w.Reserve = reserve
		w.start()
		sleep(time.Second)
		h.equal(fmt.Sprint("slots at a reserve of ", reserve), m.Of("hanging").Running, want)
		h.ok(w.stop())
	}
}

func batchesLeaveTheReserve(h *harness) {
	h.setWeight("other", 2)
	h.addBacklog("hanging", 50)
	var calls recorder
	w := h.batchWorker(weir.Batch{Size: 10, Wait: time.Minute}, func(ctx context.Context, jobs batch) error {
		calls.record(fmt.Sprint(jobs[0].Key, len(jobs)))
		return work(ctx, time.Hour)
	})
	w.Grace = -1
	w.start()
	sleep(time.Second)
	h.equal("calls with ten jobs, and with six", []int{calls.count("hanging10"), calls.count("hanging6")}, []int{1, 1})
	h.add("b", weir.Key("other"))
	sleep(time.Second)
	h.equal("calls for the other key", calls.count("other1"), 1)
}
