package storetest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for listings, bulk actions and statistics.

func listing(h *harness) {
	failed := h.add("failed", weir.Key("a"))
	running := h.add("running", weir.Key("a"))
	ready := h.add("ready", weir.Priority(1))
	scheduled := h.add("scheduled", weir.Queue("other"), weir.Delay(time.Hour))
	l := h.lease()
	sleep(time.Second)
	changed := h.now()
	l.settle(l.start(2)[:1], store.Outcome{Verdict: store.Fail, Error: "disk 100% full"})

	for _, c := range []struct {
		filter weir.Filter
		want   []int64
	}{
		{weir.Filter{}, []int64{failed, running, ready, scheduled}},
		{weir.Filter{Newest: true, Limit: 2}, []int64{scheduled, ready}},
		{weir.Filter{After: running}, []int64{ready, scheduled}},
		{weir.Filter{After: running, Newest: true}, []int64{failed}},
		{weir.Filter{IDs: []int64{ready, 999, failed, ready}}, []int64{failed, ready}},
		{weir.Filter{Queues: []string{"other"}}, []int64{scheduled}},
		{weir.Filter{Keys: []string{""}}, []int64{ready, scheduled}},
		{weir.Filter{Kinds: []string{"none"}}, nil},
		{weir.Filter{States: []weir.State{weir.Running}}, []int64{running}},
		{weir.Filter{States: []weir.State{weir.Failed, weir.Scheduled}}, []int64{failed, scheduled}},
		{weir.Filter{States: []weir.State{weir.Failed, weir.Ready}, Keys: []string{"a"}}, []int64{failed}},
		{weir.Filter{Error: "0% f"}, []int64{failed}},
		{weir.Filter{Error: "disk%full"}, nil},
		{weir.Filter{Since: changed}, []int64{failed, running}},
		{weir.Filter{Until: changed}, []int64{ready, scheduled}},
		{weir.Filter{Since: changed.AddDate(-500, 0, 0), Until: changed.AddDate(500, 0, 0), Limit: 1}, []int64{failed}},
		{weir.Filter{Until: changed.AddDate(-500, 0, 0)}, nil},
	} {
		h.equal(fmt.Sprintf("%+v", c.filter), h.list(c.filter), c.want)
	}

	h.addBacklog("many", 2*store.MaxPage+1)
	for range 10 {
		h.add(strings.Repeat("x", 1_000_000), weir.Key("large"))
	}
	many := h.list(weir.Filter{Keys: []string{"many"}})
	h.equal("across pages", len(slices.Compact(many)), 2*store.MaxPage+1)
	page, err := h.direct.List(h.ctx, store.Filter{Keys: []string{"large"}, Limit: store.MaxPage})
	h.ok(err)
	h.equal("large jobs on one page", len(page.Jobs), 9)
	h.equal("large jobs in all", len(h.list(weir.Filter{Keys: []string{"large"}})), 10)
}

func searchesAreBounded(h *harness) {
	first := h.add("first", weir.Key("rare"))
	h.addBacklog("many", 21_000)
	last := h.add("last", weir.Key("rare"))
	rare := []string{"rare", ""} // The empty key keeps a store from using its index by key.
	h.equal("oldest first", h.list(weir.Filter{Keys: rare}), []int64{first, last})
	h.equal("newest first", h.list(weir.Filter{Keys: rare, Newest: true}), []int64{last, first})
	page, err := h.direct.List(h.ctx, store.Filter{Keys: rare, Limit: 10})
	h.ok(err)
	h.equal("jobs on the first page", len(page.Jobs), 1)
}

func bulkActions(h *harness) {
	apply := func(b weir.Bulk) int {
		n, err := h.client.Apply(h.ctx, b)
		h.ok(err)
		return n
	}
	const n = store.MaxPage + 200
	done := h.add("done", weir.Key("a"))
	l := h.lease()
	l.settle(l.start(1), succeed)
	h.addBacklog("a", n)
	h.addBacklog("b", 5)
	ofA := weir.Filter{Keys: []string{"a"}}

	h.equal("would cancel", apply(weir.Bulk{Action: weir.ActionCancel, Filter: ofA, DryRun: true}), n)
	h.equal("ready after a dry run", h.stats().Ready, n+5)
	h.equal("cancelled", apply(weir.Bulk{Action: weir.ActionCancel, Filter: ofA}), n)
	h.equal("retried", apply(weir.Bulk{Action: weir.ActionRetry, Filter: ofA}), n)
	h.expect(done, jobStatus{State: weir.Succeeded, Spent: 1})

	// A bulk action ends even if a producer adds jobs as fast as it deletes them.
	late := 0
	h.equal("deleted", apply(weir.Bulk{Action: weir.ActionDelete, All: true, Progress: func(int) {
		h.addBacklog("late", n)
		late += n
	}}), n+6)
	h.equal("left", h.stats().Ready, late)
	h.between("added meanwhile", late, 2*n, 20*n)
}

func statsAndWorkers(h *harness) {
	h.addBacklog("a", 2)
	h.jump(time.Second)
	h.addBacklog("b", 3)
	h.add("later", weir.Delay(time.Hour))
	h.ok(h.client.SetQueue(h.ctx, queue, weir.QueueSettings{Keep: time.Hour}))
	h.jump(time.Second)
	h.equal("oldest", h.stats().OldestReady, 2*time.Second)

	l := h.lease()
	began := h.now()
	held := l.start(4)
	l.settle(held[:1], succeed)
	l.settle(held[1:2], store.Outcome{Verdict: store.Fail})
	h.equal("stats", h.stats(), weir.QueueStats{
		Name: queue, Scheduled: 1, Ready: 1, Running: 2, Succeeded: 1, Failed: 1, OldestReady: time.Second,
		Settings: weir.QueueSettings{
			Concurrency:    weir.NoLimit,
			Rate:           weir.Rate{Count: weir.NoLimit},
			MaxBacklog:     weir.NoLimit,
			KeyConcurrency: weir.NoLimit,
			KeyRate:        weir.Rate{Count: weir.NoLimit},
			KeyMaxBacklog:  weir.NoLimit,
			Share:          weir.ShareTime,
			Ordered:        new(false),
			Keep:           time.Hour,
			KeepFailed:     30 * 24 * time.Hour,
			KeepCount:      h.KeepCount,
		},
	})

	h.jump(ttl)
	workers, err := h.client.Workers(h.ctx)
	h.ok(err)
	h.equal("workers", workers, []weir.WorkerInfo{
		{Name: "scripted", Queues: []string{queue}, Concurrency: 1, Held: 2, StartedAt: began, SeenAt: began, Overdue: true},
	})
}
