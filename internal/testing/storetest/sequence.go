package storetest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// This file has the cases for sequences, as a user meets them.

// recordStarts returns a handler that records each job's name, and then works for d.
func recordStarts(starts *recorder, d time.Duration) handler {
	return func(ctx context.Context, j *job) error {
		starts.record(j.Args)
		return work(ctx, d)
	}
}

func sequencesRunInOrderSideBySide(h *harness) {
	const length, took = 10, time.Second
	type lane struct {
		running atomic.Int64
		starts  recorder
	}
	// The same name under another key is another sequence.
	lanes := map[string]*lane{"acme/a": {}, "acme/b": {}, "globex/a": {}}
	for i := range length {
		for path := range lanes {
			key, name, _ := strings.Cut(path, "/")
			// A later job has a better priority, which must not let it overtake.
			h.add(strconv.Itoa(i), weir.Key(key), weir.Sequence(name), weir.Meta("lane", path), weir.Priority(-i))
		}
	}
	handle := func(ctx context.Context, j *job) error {
		l := lanes[j.Meta["lane"]]
		if l.running.Add(1) > 1 {
			h.Errorf("two jobs of %s run at once", j.Meta["lane"])
		}
		defer l.running.Add(-1)
		l.starts.record(j.Args)
		return work(ctx, took)
	}
	h.worker(5, handle).start()
	h.worker(5, handle).start()

	sleep((length + 1) * took)
	for path, l := range lanes {
		h.equal(path, l.starts.String(), "0 1 2 3 4 5 6 7 8 9")
	}
	h.equal("succeeded", h.stats().Succeeded, 3*length)
}

func retryHoldsBackOnlyItsSequence(h *harness) {
	h.add("a1", weir.Sequence("a"), weir.Backoff(time.Minute))
	h.add("a2", weir.Sequence("a"))
	h.add("b1", weir.Sequence("b"), weir.Attempts(1))
	h.add("b2", weir.Sequence("b"))
	var starts recorder
	h.worker(1, func(_ context.Context, j *job) error {
		starts.record(j.Args)
		if strings.HasSuffix(j.Args, "1") && j.Attempt == 1 {
			return errors.New("the endpoint is down")
		}
		return nil
	}).start()

	sleep(10 * time.Second)
	h.add("plain")
	sleep(10 * time.Second)
	h.equal("during the backoff", starts.String(), "a1 b1 b2 plain")
	sleep(2 * time.Minute)
	h.equal("after it", starts.String(), "a1 b1 b2 plain a1 a2")
}

func sequenceOutlivesItsWorker(h *harness) {
	h.add("first", weir.Sequence("s"))
	h.add("second", weir.Sequence("s"))
	var starts recorder
	dying := h.worker(2, recordStarts(&starts, time.Hour)).start()
	sleep(2 * time.Second)
	dying.kill()
	h.worker(2, recordStarts(&starts, time.Second)).start()
	sleep(2 * time.Minute)
	h.equal("starts", starts.String(), "first first second")
}

func drainFinishesASequence(h *harness) {
	const length, took = 50, 10 * time.Millisecond
	h.addBacklog("acme", length, weir.Sequence("s"))
	began := time.Now()
	h.worker(4, recordStarts(&recorder{}, took)).drain()
	h.equal("succeeded", h.stats().Succeeded, length)
	if elapsed := time.Since(began); elapsed > 3*length*took {
		h.Fatalf("the drain took %v, so jobs have waited for a poll", elapsed)
	}
}

func turnInASequenceIsExplained(h *harness) {
	h.add("of another sequence", weir.Sequence("other"), weir.Delay(time.Hour))
	first := h.add("first", weir.Sequence("s"))
	second := h.add("second", weir.Sequence("s"))
	third := h.add("third", weir.Sequence("s"), weir.Urgent())
	l := h.lease()
	l.exchange(store.Request{})
	expectBehind := func(id int64, state weir.State) {
		h.Helper()
		text := fmt.Sprintf(`it waits for its turn in sequence "s", where job %d is first, and is %s`, id, state)
		h.equal("the reason", h.why(third)[0], weir.Reason{Cause: weir.CauseBehindJob, Text: text, Job: id})
	}

	h.expectCauses(first, "backlog")
	h.equal("the job with its unique name", h.get(third).Behind, int64(0))
	expectBehind(first, weir.Ready)
	held := l.start(3)
	h.equal("started", held.names(), "first")
	expectBehind(first, weir.Running)
	l.settle(held, succeed)
	expectBehind(second, weir.Ready)
	l.settle(l.start(1), store.Outcome{Verdict: store.Snooze, Delay: time.Hour})
	expectBehind(second, weir.Scheduled)
	h.expectCauses(second, "not_due")
}

func scheduleKeepsOrderAndCosts(h *harness) {
	spec := kind.Spec("tick", weir.Sequence("s"), weir.Urgent(), weir.Cost("tokens", 7))
	nightly := weir.Schedule{Name: "nightly", Cron: "@daily", Job: spec}
	_, err := h.client.SetSchedule(h.ctx, nightly)
	h.ok(err)
	stored := h.scheduleInfo("nightly").Job
	want := []any{"s", true, map[string]int64{"tokens": 7}}
	h.equal("the schedule", []any{stored.Sequence(), stored.Urgent(), stored.Costs()}, want)
	h.equal("its metadata", stored.Meta(), map[string]string{})

	receipt, err := h.client.RunSchedule(h.ctx, "nightly")
	h.ok(err)
	added := h.get(receipt.ID)
	h.equal("its job", []any{added.Sequence, added.Urgent, added.Costs}, want)

	nightly.Overlap = weir.OverlapWait
	_, err = h.client.SetSchedule(h.ctx, nightly)
	_, isInvalid := errors.AsType[*weir.InvalidError](err)
	h.equal("a job in a sequence cannot also wait under a unique name", isInvalid, true)
}

func exportKeepsOrderAndCosts(h *harness) {
	h.add("s1", weir.Sequence("s"))
	h.add("s2", weir.Sequence("s"))
	h.add("s3", weir.Sequence("s"), weir.Priority(-1), weir.Cost("tokens", 7))
	h.add("s4", weir.Sequence("s"), weir.Priority(-2))
	l := h.lease()
	l.settle(l.start(1), succeed)
	h.equal("running during the export", l.start(1).names(), "s2")
	h.add("plain", weir.Priority(1))
	h.add("urgent", weir.Priority(1), weir.Urgent())
	h.ok(h.client.Urge(h.ctx, h.add("urged", weir.Priority(1))))

	// The jobs go to another store, and come back.
	other := newHarness(h.T, Fixture{Store: memory.New()})
	other.restore(h.export())
	h.deleteQueue(queue)
	l.exchange(store.Request{Close: true})
	h.restore(other.export())

	jobs := h.list(weir.Filter{})
	h.equal("the finished job's sequence", h.get(jobs[0]).Sequence, "s")
	h.equal("costs", h.get(jobs[2]).Costs, map[string]int64{"tokens": 7})
	var order []string
	l = h.lease()
	for range 6 {
		held := l.start(1)
		order = append(order, held.names())
		l.settle(held, succeed)
	}
	h.equal("the order", strings.Join(order, " "), "s2 s3 s4 urgent urged plain")
}
