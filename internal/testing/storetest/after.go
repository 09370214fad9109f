package storetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for jobs that follow from others: dependencies, failure hooks and follow-ups.

// addAll adds jobs in one call, and returns their ids.
func (h *harness) addAll(specs ...weir.Spec) (ids []int64) {
	h.Helper()
	receipts, err := h.client.Enqueue(h.ctx, specs...)
	h.ok(err)
	for _, receipt := range receipts {
		ids = append(ids, receipt.ID)
	}
	return ids
}

// joinResults gives its job a result like "d(b c)": its name, and what its dependencies have come to.
func joinResults(ctx context.Context, j *job) error {
	if j.Args == "fails" {
		return weir.Permanent(errBoom)
	}
	endings, err := j.Dependencies(ctx)
	if err != nil {
		return err
	}
	var parts []string
	for _, ending := range endings {
		part := string(ending.State)
		if err := ending.Decode(&part); err != nil {
			return err
		}
		parts = append(parts, part)
	}
	if parts == nil {
		return j.SetResult(j.Args)
	}
	return j.SetResult(j.Args + "(" + strings.Join(parts, " ") + ")")
}

func (h *harness) expectResult(id int64, want string) {
	h.Helper()
	job := h.get(id)
	h.equal(fmt.Sprintf("the result of job %s, which is %s (%s)", job.Payload, job.State, job.Error),
		strings.Trim(string(job.Result), `"`), want)
}

// reasons returns the causes for which a job waits, each with the job that it names, if any.
func (h *harness) reasons(id int64) (all []string) {
	h.Helper()
	job, err := h.client.Explain(h.ctx, id)
	h.ok(err)
	for _, reason := range job.Waiting {
		if reason.Cause != weir.CauseNoWorker {
			all = append(all, strings.TrimSuffix(fmt.Sprint(reason.Cause, " ", reason.Job), " 0"))
		}
	}
	return all
}

func diamondPassesResults(h *harness) {
	ids := h.addAll(
		kind.Spec("d", weir.AfterLabel("c", "b")),
		kind.Spec("a", weir.Label("a")),
		kind.Spec("b", weir.Label("b"), weir.AfterLabel("a"), weir.Queue("second"), weir.Key("other")),
		kind.Spec("c", weir.Label("c"), weir.AfterLabel("a"), weir.Queue("unserved")),
	)
	last := h.add("e", weir.After(ids[0]), weir.After(ids[1]))
	h.workerOn(flowQueues, 4, joinResults).drain()
	waiting := h.get(ids[0])
	h.equal("the job that waits", []any{waiting.State, waiting.Held, waiting.RunAt.IsZero(), waiting.After},
		[]any{weir.Scheduled, true, true, weir.IDs{ids[3], ids[2]}})
	h.equal("its reasons", h.reasons(ids[0]), []string{fmt.Sprint("dependency ", ids[3])})
	h.expectIs("a retry of it", h.client.Retry(h.ctx, ids[0]), weir.ErrWrongState)

	h.jump(48 * time.Hour)
	h.sweep() // The results that it has been told of outlast their jobs.
	h.workerOn(append([]string{"unserved"}, flowQueues...), 4, joinResults).drain()
	h.expectResult(last, "e(d(c(a) b(a)) a)")
}

func failureCancelsDependents(h *harness) {
	isMended := false
	handle := func(ctx context.Context, j *job) error {
		if j.Args == "a" && !isMended {
			return weir.Permanent(errBoom)
		}
		return joinResults(ctx, j)
	}
	ids := h.addAll(
		kind.Spec("a", weir.Label("a"), weir.Queue("second")),
		kind.Spec("b", weir.Label("b"), weir.AfterLabel("a")),
		kind.Spec("c", weir.AfterLabel("b")),
		kind.Spec("anyway", weir.AfterLabel("a", "b"), weir.Anyway()),
	)
	deleted := h.add("deleted", weir.Delay(time.Hour))
	orphan := h.add("orphan", weir.After(deleted))
	h.ok(h.client.Delete(h.ctx, deleted))
	h.workerOn(flowQueues, 4, handle).drain()
	h.expect(ids[2], jobStatus{State: weir.Cancelled})
	h.expectError(ids[2], fmt.Sprintf("job %d failed: boom", ids[0]))
	h.expectResult(ids[3], "anyway(failed cancelled)")
	h.expectError(orphan, "deleted")

	isMended = true
	h.jump(48 * time.Hour)
	h.upkeep() // The labels are forgotten by now.
	_, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionRetry, Filter: weir.Filter{IDs: ids[:3]}})
	h.ok(err)
	h.workerOn(flowQueues, 4, handle).drain()
	h.expectResult(ids[2], "c(b(a))")
}

func badDependenciesAreRefused(h *harness) {
	id := h.add("a")
	refuse := func(part string, specs ...weir.Spec) {
		h.Helper()
		_, err := h.client.Enqueue(h.ctx, append(specs, kind.Spec("beside them"))...)
		h.expectBadInput(err, part)
	}
	refuse(fmt.Sprint("no job ", id+1000), kind.Spec("b", weir.After(id, id+1000)))
	refuse(`label "x"`, kind.Spec("b", weir.AfterLabel("x")))
	refuse("x → x", kind.Spec("b", weir.Label("x"), weir.AfterLabel("x")))
	refuse("y → x → y",
		kind.Spec("b", weir.Label("x"), weir.AfterLabel("y")), kind.Spec("c", weir.Label("y"), weir.AfterLabel("x")))
	refuse("two jobs", kind.Spec("b", weir.Label("x")), kind.Spec("c", weir.Label("x")))
	refuse("unique", kind.Spec("b", weir.Label("x"), weir.Unique("n")))
	refuse("replace", kind.Spec("b", weir.After(id), weir.Unique("n"), weir.OnDuplicate(weir.Replace)))
	refuse("use a group", kind.Spec("b", weir.After(make([]int64, 1001)...)))
	refuse("only that one's group", kind.Spec("b", weir.OnFailure(kind.Spec("hook", weir.Group("other")))))
	refuse("reserved", kind.Spec("b", weir.Meta("weir:group", "g")))
	h.equal("jobs", h.list(weir.Filter{}), []int64{id})
}

func dependencyKeepsTimes(h *harness) {
	ended := h.add("a")
	h.workerOn(flowQueues, 4, joinResults).start()
	slow := h.add("slow", weir.Delay(time.Minute))
	afterEnded := h.add("b", weir.After(ended))
	delayed := h.add("c", weir.After(ended), weir.Delay(30*time.Second))
	expiring := h.add("d", weir.After(slow), weir.Expire(10*time.Second))
	sleep(29 * time.Second)
	h.expectResult(afterEnded, "b(a)")
	h.expect(delayed, jobStatus{State: weir.Scheduled})
	sleep(2 * time.Second)
	h.expectResult(delayed, "c(a)")
	sleep(29*time.Second + 100*time.Millisecond)
	h.expectResult(expiring, "d(slow)")
}

func retriedDiamondRunsInOrder(h *harness) {
	ids := h.addAll(
		kind.Spec("a", weir.Label("a")),
		kind.Spec("b", weir.Label("b"), weir.Queue("second")),
		kind.Spec("c", weir.AfterLabel("a", "b")),
	)
	h.workerOn(flowQueues, 4, joinResults).drain()
	sleep(time.Second)
	for _, id := range ids {
		h.ok(h.client.Retry(h.ctx, id))
	}
	h.workerOn(flowQueues, 4, func(ctx context.Context, j *job) error {
		if j.Args == "b" {
			h.ok(work(ctx, 5*time.Second))
		}
		j.Args += "2"
		return joinResults(ctx, j)
	}).drain()
	h.expectResult(ids[2], "c2(a2 b2)")
}

func manyJobsWaitForOneLabel(h *harness) {
	specs := slices.Repeat([]weir.Spec{kind.Spec("waits", weir.AfterLabel("root"), weir.Queue("unserved"))}, 1100)
	h.addAll(append(specs, kind.Spec("root", weir.Label("root")))...)
	h.worker(1, nothing).drain()
	h.equal("jobs that were let go", len(h.list(weir.Filter{States: []weir.State{weir.Ready}})), len(specs))
}

func clientFollowsUpItsChanges(h *harness) {
	ended := h.add("a")
	h.worker(1, nothing).drain()
	later := h.add("after a job that has ended", weir.After(ended), weir.Queue("unserved"))
	h.expect(later, jobStatus{State: weir.Ready})

	cancelled := h.add("b")
	dependent := h.add("c", weir.After(cancelled))
	h.ok(h.client.Cancel(h.ctx, cancelled))
	h.expect(dependent, jobStatus{State: weir.Cancelled})

	throttled := weir.OnDuplicate(weir.Throttle)
	ids := h.addAll(kind.Spec("d", weir.Unique("n"), weir.After(ended)), kind.Spec("e", weir.Unique("n"), throttled))
	h.equal("a job that throttles a held one is held", h.get(ids[1]).Held, false)
}

func afterInTx(h *harness) {
	if h.refusesTx() {
		return
	}
	tx := h.Begin()
	first, err := kind.Enqueue(h.ctx, h.client.In(tx.Tx), "a")
	h.ok(err)
	_, err = kind.Enqueue(h.ctx, h.client.In(tx.Tx), "refused", weir.After(first.ID+1000))
	h.expectBadInput(err, "no job")
	second, err := kind.Enqueue(h.ctx, h.client.In(tx.Tx), "b", weir.After(first.ID))
	h.ok(err)
	h.ok(tx.Commit())
	h.worker(1, joinResults).drain()
	h.expectResult(second.ID, "b(a)")
}

func failureHookIsAddedOnce(h *harness) {
	hook := weir.OnFailure(kind.Spec("hook", weir.Queue("second")))
	add := func(name string, options ...weir.Option) int64 {
		return h.add(name, append(options, hook, weir.Key("a"))...)
	}
	h.ok(h.client.SetQueue(h.ctx, "second", weir.QueueSettings{MaxBacklog: 1}))
	h.add("fills the backlog", weir.Queue("second"), weir.Delay(time.Hour))

	stalls := add("stalls", weir.MaxStalls(0))
	h.lease().start(1)
	fails := add("fails", weir.Attempts(2))
	expires := add("expires", weir.Queue("unserved"), weir.Expire(time.Second))
	add("succeeds")
	h.ok(h.client.Cancel(h.ctx, add("cancelled")))
	recurring := kind.Spec("fails", hook, weir.Attempts(1), weir.Key("b"))
	h.schedule(weir.Schedule{Name: "s", Cron: "@every 15s", Job: recurring})

	var seen recorder
	h.workerOn(flowQueues, 4, func(_ context.Context, j *job) error {
		switch {
		case j.Failure != nil && j.Key == "a":
			seen.record(fmt.Sprintf("%d %s %.4s", j.Failure.ID, j.Failure.State, j.Failure.Error))
		case j.Failure != nil:
			seen.record("of the schedule")
		case j.Args == "fails":
			return errBoom
		}
		return nil
	}).start()
	sleep(ttl + 5*time.Second)
	for _, want := range []string{
		fmt.Sprint(stalls, " failed stal"),
		fmt.Sprint(fails, " failed boom"),
		fmt.Sprint(expires, " expired "),
		"of the schedule",
	} {
		h.equal("hooks that saw "+want+", among "+seen.String(), seen.count(want), 1)
	}
	h.equal("jobs in the hook's queue", len(h.list(weir.Filter{Queues: []string{"second"}})), 5)
}

func thenFollowsOnlySuccess(h *harness) {
	h.ok(h.client.SetQueue(h.ctx, "second", weir.QueueSettings{MaxBacklog: 1}))
	h.setTenant("a", weir.TenantSettings{MaxBacklog: 3})
	h.add("succeeds at last", weir.Key("a"))
	h.add("fails", weir.Key("a"))
	invalid := h.add("ignores an error", weir.Key("a"))
	handle := func(_ context.Context, j *job) error {
		next := kind.Spec(fmt.Sprint("after attempt ", j.Attempt), weir.Queue("second"))
		h.ok(j.Then(next, next))
		h.ok(j.Then(next, next.With(weir.Key("b"))))
		switch {
		case j.Args == "fails":
			return weir.Permanent(errBoom)
		case j.Args == "ignores an error":
			_ = j.Then(next.With(weir.Attempts(-1)))
		case j.Attempt == 1:
			return errBoom
		}
		return nil
	}
	w := h.worker(4, handle)
	w.link.loseEvery = 3
	w.drain()

	var added []string
	for job, err := range h.client.List(h.ctx, weir.Filter{Queues: []string{"second"}}) {
		h.ok(err)
		added = append(added, job.Key+string(job.Payload))
	}
	const ofA = `a"after attempt 2"`
	h.equal("follow-ups", added, []string{ofA, ofA, ofA, `b"after attempt 2"`})
	h.expectError(invalid, "attempts")
}

func nestedHookHasItsJobsKey(h *harness) {
	once := weir.Attempts(1)
	second := kind.Spec("second", once, weir.OnFailure(kind.Spec("third", once)))
	h.add("first", once, weir.Key("a"), weir.OnFailure(second))
	h.workerOn(flowQueues, 1, func(context.Context, *job) error { return errBoom }).drain()

	var keys []string
	for job, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		keys = append(keys, job.Key)
	}
	h.equal("the keys of the job and its hooks", keys, []string{"a", "a", "a"})
}
