package storetest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for the reasons that weir gives for a waiting job or a blocked key.

// why returns the reasons for which a job is waiting.
func (h *harness) why(id int64) []weir.Reason {
	h.Helper()
	job, err := h.client.Explain(h.ctx, id)
	h.ok(err)
	return job.Waiting
}

// expectCauses checks the causes for which a job is waiting. They are separated by spaces in want.
func (h *harness) expectCauses(id int64, want string) {
	h.Helper()
	var causes []string
	for _, reason := range h.why(id) {
		causes = append(causes, string(reason.Cause))
	}
	h.equal("causes", strings.Join(causes, " "), want)
}

func waitingIsExplained(h *harness) {
	first := h.add("first", weir.Key("a"))
	id := h.add("second", weir.Key("a"))
	later := h.add("later", weir.Delay(time.Hour))
	h.expectCauses(id, "no_worker backlog")
	l := h.lease()
	l.exchange(store.Request{})
	h.equal("the first job",
		h.why(first),
		[]weir.Reason{{Cause: weir.CauseBacklog, Text: "it is next in its queue, once a worker has a slot for it"}})
	h.equal("a delayed job", h.why(later)[0].Until, h.get(later).RunAt)
	h.expectCauses(later, "not_due")

	hourly := weir.Rate{Count: 1, Per: time.Hour}
	h.setQueue(weir.QueueSettings{Concurrency: 1, Rate: hourly, KeyConcurrency: 1, KeyRate: hourly})
	held := l.start(1)
	h.ok(h.client.Pause(h.ctx, queue))
	h.ok(h.client.PauseKey(h.ctx, queue, "a"))
	h.expectCauses(id, "queue_paused key_paused key_concurrency key_rate queue_concurrency queue_rate")
	h.expectCauses(first, "")

	none := weir.Rate{Count: weir.NoLimit}
	h.setQueue(weir.QueueSettings{Concurrency: weir.NoLimit, Rate: none, KeyRate: none, Ordered: new(true)})
	h.ok(h.client.Resume(h.ctx, queue))
	h.ok(h.client.ResumeKey(h.ctx, queue, "a"))
	behind := func(doing string) []weir.Reason {
		text := `key "a" runs in order, and job ` + strconv.FormatInt(first, 10) + " is " + doing
		return []weir.Reason{{Cause: weir.CauseBehindJob, Text: text, Job: first}}
	}
	h.equal("behind a running job", h.why(id), behind("running"))
	l.settle(held, store.Outcome{Verdict: store.Retry, Delay: time.Second})
	h.equal("behind a retry", h.why(id), behind("waiting to run again"))
	h.expectCauses(first, "not_due")

	h.jump(time.Second)
	l.settle(l.start(1), store.Outcome{Verdict: store.SnoozeKey, Delay: time.Hour})
	h.expectCauses(first, "key_snoozed")
	h.jump(ttl)
	h.expectCauses(first, "no_worker key_snoozed")
}

func jobsAheadAreEstimated(h *harness) {
	h.setWeight("heavy", 2)
	h.addBacklog("urgent", 7, weir.Priority(-1))
	h.addBacklog("heavy", 9000)
	h.addBacklog("a", 4000)
	id := h.add("probe", weir.Key("a"))
	h.addBacklog("a", 50)
	h.addBacklog("idle", 500, weir.Priority(1))
	l := h.lease()
	l.exchange(store.Request{})

	const caveat = "take as long as its key's"
	h.equal("the caveat, if time is shared", strings.HasSuffix(h.why(id)[0].Text, caveat), true)
	h.setQueue(weir.QueueSettings{Share: weir.ShareJobs})
	h.equal("the caveat, if starts are shared", strings.HasSuffix(h.why(id)[0].Text, caveat), false)

	estimate := h.why(id)[0].Ahead
	ahead := 0
	for _, c := range l.start(14_000) {
		if c.ID == id {
			break
		}
		ahead++
	}
	h.between("the estimate", estimate, ahead-100, ahead+100)
}

// holdSlots opens a lease that serves some queues, and starts the given number of jobs from each.
func (h *harness) holdSlots(name string, slots int, starts map[string]int) *lease {
	l := h.lease()
	req := l.request(store.Request{})
	req.Worker.Name = name
	req.Worker.Concurrency = slots
	req.Worker.Queues = slices.Sorted(maps.Keys(starts))
	for _, q := range req.Worker.Queues {
		req.Wants = append(req.Wants, store.Want{Queue: q, Count: starts[q], Slots: starts[q]})
	}
	_, err := h.direct.Exchange(h.ctx, req)
	h.ok(err)
	return l
}

func slotHoldersAreNamed(h *harness) {
	h.addBacklog("big", 4)
	h.addBacklog("c", 1)
	h.addBacklog("d", 1)
	h.addBacklog("big", 2, weir.Queue("other"))
	h.addBacklog("b", 2, weir.Queue("other"))
	h.addBacklog("elsewhere", 9, weir.Queue("unrelated"))
	h.holdSlots("one", 7, map[string]int{queue: 3, "other": 4})
	h.holdSlots("two", 3, map[string]int{queue: 3})
	h.holdSlots("three", 9, map[string]int{"unrelated": 9})

	id := h.add("waiting", weir.Key("d"))
	h.expectCauses(id, "slots backlog")
	h.equal("who holds the slots", h.why(id)[0], weir.Reason{
		Cause: weir.CauseSlots,
		Text:  `of its workers' 10 slots, key "big" holds 6, key "b" holds 2, key "c" holds 1, other keys hold 1`,
		Slots: &weir.Slots{
			Total: 10, Held: 10, Own: 1,
			Keys: []weir.KeySlots{{Key: "big", Held: 6}, {Key: "b", Held: 2}, {Key: "c", Held: 1}},
		},
	})

	h.ok(h.client.PauseKey(h.ctx, queue, "d"))
	h.expectCauses(id, "key_paused")
}

func reserveIsExplained(h *harness) {
	h.addBacklog("big", 10)
	l := h.holdSlots("one", 10, map[string]int{queue: 8})
	l.exchange(store.Request{Wants: []store.Want{{Queue: queue, Count: 2, Bytes: 1 << 20}}}) // These take no slots.
	id := h.add("waiting", weir.Key("big"))
	h.expectCauses(id, "reserve slots backlog")
	h.equal("the reserve", h.why(id)[0].Text,
		"its key holds 8 of its workers' 10 slots, and the free ones are probably reserved for other keys")
	h.expectCauses(h.add("another key's", weir.Key("small")), "slots backlog")

	h.holdSlots("idle", 10, map[string]int{queue: 0})
	h.expectCauses(id, "slots backlog")
}

func slotTimeIsShown(h *harness) {
	h.addBacklog("hangs", 1)
	h.worker(10, func(ctx context.Context, j *job) error {
		if j.Key == "hangs" {
			return work(ctx, time.Hour)
		}
		return work(ctx, time.Second)
	}).start()
	h.ok(h.client.PauseKey(h.ctx, queue, "quick"))
	h.addBacklog("quick", 2)
	sleep(3 * time.Second)
	h.ok(h.client.ResumeKey(h.ctx, queue, "quick"))
	sleep(10 * time.Second)

	keys, err := h.client.Keys(h.ctx, queue)
	h.ok(err)
	h.equal("keys", len(keys), 2)
	hangs, quick := keys[0], keys[1]
	h.equal("their names", hangs.Key+" "+quick.Key, "hangs quick")
	h.between("milliseconds of a run that goes on", int(hangs.SlotTime.Milliseconds()), 11_000, 11_500)
	h.between("milliseconds of runs that have ended", int(quick.SlotTime.Milliseconds()), 1600, 2000)
	h.between("their percentage", int(100*quick.SlotShare), 12, 15)
	h.between("their wait in milliseconds", int(quick.Wait.Milliseconds()), 2999, 3200)

	h.ok(h.client.Cancel(h.ctx, h.list(weir.Filter{Keys: []string{"hangs"}})[0]))
	sleep(12 * time.Second)
	hangs, err = h.client.Key(h.ctx, queue, "hangs")
	h.ok(err)
	h.between("milliseconds of a run that was cancelled", int(hangs.SlotTime.Milliseconds()), 8000, 14_000)

	sleep(2 * time.Minute)
	keys, err = h.client.Keys(h.ctx, queue)
	h.ok(err)
	h.equal("keys after a quiet time", len(keys), 0)
}

func keysAreListed(h *harness) {
	h.setQueue(weir.QueueSettings{KeyMaxBacklog: 100})
	h.setKey("idle", weir.KeySettings{Weight: 2, MaxBacklog: weir.NoLimit})
	h.setKey("b", weir.KeySettings{Concurrency: 1})
	h.addBacklog("a", 4)
	h.jump(time.Second)
	h.addBacklog("b", 6)
	h.addBacklog("a", 1, weir.Priority(1))
	h.addBacklog("a", 3, weir.Delay(time.Hour))
	h.lease().start(3)
	h.jump(time.Second)

	keys, err := h.client.Keys(h.ctx, queue)
	h.ok(err)
	var got []string
	for _, k := range keys {
		text, err := k.MarshalJSON()
		h.ok(err)
		got = append(got, string(text))
	}
	h.equal("keys", got, []string{
		`{"key":"a","scheduled":3,"ready":3,"running":2,"slot_share":0.6667,"paused":false,` +
			`"oldest_ready_seconds":2,"slot_seconds":1.977072,"wait_seconds":1,` +
			`"weight":1,"concurrency":null,"rate":null,"max_backlog":100}`,
		`{"key":"b","scheduled":0,"ready":5,"running":1,"slot_share":0.3333,"paused":false,` +
			`"blocked":[{"cause":"key_concurrency","text":"key \"b\" is at its concurrency of 1"}],` +
			`"oldest_ready_seconds":1,"slot_seconds":0.988536,"wait_seconds":0,` +
			`"weight":1,"concurrency":1,"rate":null,"max_backlog":100}`,
		`{"key":"idle","scheduled":0,"ready":0,"running":0,"slot_share":0,"paused":false,` +
			`"oldest_ready_seconds":0,"slot_seconds":0,"wait_seconds":0,` +
			`"weight":2,"concurrency":null,"rate":null,"max_backlog":null}`,
	})

	b, err := h.client.Key(h.ctx, queue, "b")
	h.ok(err)
	h.equal("one key", b, keys[1])
	h.equal("its own settings",
		b.Settings,
		weir.KeySettings{Weight: 1, Concurrency: 1, Rate: weir.Rate{Count: weir.Inherit}, MaxBacklog: weir.Inherit})
}
