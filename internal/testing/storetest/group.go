package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for groups. They use several queues, which a store with partitions keeps apart.

var flowQueues = []string{queue, "second", "third"}

var errBoom = errors.New("boom")

// finals records what the final jobs have seen, by the name of the group.
type finals struct {
	mu   sync.Mutex
	seen map[string][]string
}

// handle deals with a final job, and reports whether j is one.
func (f *finals) handle(ctx context.Context, j *job) (isFinal bool, err error) {
	g := j.FinalOf
	if g == nil {
		return false, nil
	}
	words := []string{countsOf(g)}
	for ending, err := range j.Members(ctx) {
		if err != nil {
			return true, err
		}
		words = append(words, strings.TrimSpace(fmt.Sprintf("%s %s%s", ending.State, ending.Result, ending.Error)))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seen == nil {
		f.seen = map[string][]string{}
	}
	f.seen[g.Name] = append(f.seen[g.Name], strings.Join(words, "; "))
	return true, nil
}

func (f *finals) of(group string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen[group]
}

// countsOf gives a group's total, and then how many members have succeeded, failed, been cancelled and expired.
func countsOf(g *weir.GroupInfo) string {
	return fmt.Sprint(g.Total, "=", g.Succeeded, "+", g.Failed, "+", g.Cancelled, "+", g.Expired)
}

// groupWorker returns a worker whose jobs do what their names say.
func (h *harness) groupWorker(f *finals) *worker {
	return h.workerOn(flowQueues, 8, func(ctx context.Context, j *job) error {
		if isFinal, err := f.handle(ctx, j); isFinal {
			return err
		}
		switch j.Args {
		case "fails":
			return weir.Permanent(errBoom)
		case "fails until retried":
			if len(h.get(j.ID).History) < 3 {
				return weir.Permanent(errBoom)
			}
		case "has a result":
			return j.SetResult(7)
		case "hangs":
			return work(ctx, time.Hour)
		}
		return nil
	})
}

func (h *harness) group(key, name string) *weir.GroupInfo {
	h.Helper()
	g, err := h.client.Groups(key).Get(h.ctx, name)
	h.ok(err)
	return g
}

func (h *harness) closeGroup(key, name string) {
	h.Helper()
	h.ok(h.client.Groups(key).Close(h.ctx, name, kind.Spec("final", weir.Queue("third"))))
}

func (h *harness) expectIs(what string, err, want error) {
	h.Helper()
	if !errors.Is(err, want) {
		h.Fatalf("%s: got the error %v, want %v", what, err, want)
	}
}

// expectBadInput checks that an error refuses some input, with a reason that contains part.
func (h *harness) expectBadInput(err error, part string) {
	h.Helper()
	if _, isInvalid := errors.AsType[*weir.InvalidError](err); !isInvalid || !strings.Contains(err.Error(), part) {
		h.Fatalf("got the error %v, want a refusal with %q", err, part)
	}
}

func finalJobCountsEveryEnding(h *harness) {
	add := func(name string, options ...weir.Option) int64 {
		return h.add(name, append(options, weir.Key("a"), weir.Group("g"))...)
	}
	add("stalls", weir.MaxStalls(0))
	h.lease().start(1)
	add("succeeds", weir.Queue("second"))
	add("has a result")
	add("fails")
	h.ok(h.client.Cancel(h.ctx, add("cancelled")))
	h.ok(h.client.Delete(h.ctx, add("deleted")))
	add("expires", weir.Queue("unserved"), weir.Expire(time.Second))
	add("replaced", weir.Unique("n"))
	add("skipped", weir.Unique("n"))
	h.add("replaces, and is no member", weir.Key("a"), weir.Unique("n"), weir.OnDuplicate(weir.Replace))
	add("later", weir.Delay(10*time.Second))
	h.add("of another key", weir.Key("b"), weir.Group("g"), weir.Delay(time.Hour))

	g := h.group("a", "g")
	h.equal("before any worker", []any{countsOf(g), g.Scheduled, g.Ready, g.Running}, []any{"9=0+0+3+0", 1, 4, 1})
	h.equal("its members", len(h.list(weir.Filter{Keys: []string{"a"}, Group: "g"})), 8)
	h.closeGroup("a", "g")
	var f finals
	h.groupWorker(&f).start()
	sleep(ttl - time.Second)
	h.equal("final jobs while a member is unfinished", f.of("g"), []string(nil))

	g, err := h.client.Groups("a").Wait(h.ctx, "g")
	h.ok(err)
	h.equal("the group", []any{g.Closed, g.Done, g.Unfinished, countsOf(g)}, []any{true, true, 0, "9=3+2+3+1"})
	sleep(5 * time.Second)
	h.equal("final jobs", len(f.of("g")), 1)
	parts := []string{"9=3+2+3+1", "failed stalled", "succeeded 7", "failed boom", "cancelled replaced", "expired"}
	for _, part := range parts {
		h.equal("the final job has seen "+part, strings.Contains(f.of("g")[0], part), true)
	}
	h.equal("endings that it has seen", strings.Count(f.of("g")[0], ";"), 7)
}

func onlyMembersAddAfterTheClose(h *harness) {
	member := weir.Group("g")
	h.add("", member)
	h.ok(h.client.CloseGroup(h.ctx, "g", kind.Spec("final")))
	for _, q := range flowQueues {
		_, err := kind.Enqueue(h.ctx, h.client, "outsider", member, weir.Queue(q))
		h.expectIs("an enqueue from outside", err, weir.ErrGroupClosed)
	}

	var f finals
	h.workerOn(flowQueues, 4, func(ctx context.Context, j *job) error {
		if isFinal, err := f.handle(ctx, j); isFinal || len(j.Args) == 3 {
			return err
		}
		if _, err := kind.Enqueue(ctx, h.client, j.Args+"e", member, weir.Queue("second")); err != nil {
			return err
		}
		return j.Then(kind.Spec(j.Args+"t", member, weir.Queue("third")))
	}).drain()
	h.equal("final jobs", f.of("g"), []string{"15=15+0+0+0"})
}

func closingHasNoSurprises(h *harness) {
	_, err := h.client.Group(h.ctx, "empty")
	h.expectIs("a group that nobody has joined", err, weir.ErrNoGroup)
	for range 2 {
		h.ok(h.client.CloseGroup(h.ctx, "empty", kind.Spec("final")))
	}
	h.equal("jobs of an empty group that was closed twice", len(h.list(weir.Filter{})), 1)
	h.expectIs("deleting it before its final job has run", h.client.Groups("").Delete(h.ctx, "empty"), weir.ErrGroupBusy)
	h.expectIs("a close with other jobs", h.client.CloseGroup(h.ctx, "empty"), weir.ErrGroupClosed)

	h.add("a", weir.Key("acme"), weir.Group("keyed"))
	h.expectBadInput(h.client.CloseGroup(h.ctx, "keyed", kind.Spec("final")), "give the key")
	h.expectBadInput(h.client.Groups("acme").Close(h.ctx, "keyed", kind.Spec("final", weir.Key("b"))), "group's")
	h.expectIs("deleting it", h.client.Groups("acme").Delete(h.ctx, "keyed"), weir.ErrGroupBusy)

	var f finals
	h.groupWorker(&f).drain()
	names := map[string]bool{}
	for g, err := range h.client.AllGroups(h.ctx) {
		h.ok(err)
		names[g.Key+"/"+g.Name] = g.Done
	}
	h.equal("groups, and whether they are done", names, map[string]bool{"/empty": true, "acme/keyed": false})

	h.ok(h.client.CloseGroup(h.ctx, "keyed", kind.Spec("final", weir.Key("acme"))))
	h.groupWorker(&f).drain()
	h.equal("final jobs", [][]string{f.of("empty"), f.of("keyed")}, [][]string{{"0=0+0+0+0"}, {"1=1+0+0+0"}})

	h.ok(h.client.Groups("").Delete(h.ctx, "empty"))
	h.add("under the name that is free again", weir.Group("empty"))
	h.equal("the new group is closed", h.group("", "empty").Closed, false)
	h.expectBadInput(h.client.CloseGroup(h.ctx, "empty", kind.Spec("final", weir.Key("acme"))), "have no key")
}

func manualRetryCountsUntilDone(h *harness) {
	early := h.add("fails until retried", weir.Group("g"))
	late := h.add("fails until retried", weir.Group("g"))
	var f finals
	h.groupWorker(&f).drain()
	h.ok(h.client.Retry(h.ctx, early))
	h.closeGroup("", "g")
	h.equal("after a retry", countsOf(h.group("", "g")), "2=0+1+0+0")
	h.groupWorker(&f).drain()

	h.ok(h.client.Retry(h.ctx, late))
	h.groupWorker(&f).drain()
	h.expect(late, jobStatus{State: weir.Succeeded, Spent: 1})
	h.equal("after a retry that came too late", countsOf(h.group("", "g")), "2=1+1+0+0")
	h.equal("final jobs", f.of("g"), []string{"2=1+1+0+0; failed boom"})
}

func groupsOutlastTheirJobs(h *harness) {
	h.add("has a result", weir.Group("g"))
	h.add("fails", weir.Group("g"))
	var f finals
	h.groupWorker(&f).drain()
	h.jump(60 * 24 * time.Hour)
	h.sweep()
	h.equal("jobs", h.list(weir.Filter{}), []int64(nil))

	h.ok(h.client.CloseGroup(h.ctx, "g", kind.Spec("final", weir.Delay(10*24*time.Hour))))
	h.jump(8 * 24 * time.Hour)
	h.upkeep()
	h.equal("while its final job waits, the group is kept", h.group("", "g").Done, true)
	h.jump(3 * 24 * time.Hour)
	h.groupWorker(&f).drain()
	h.equal("final jobs", f.of("g"), []string{"2=1+1+0+0; succeeded 7; failed boom"})

	h.jump(8 * 24 * time.Hour)
	h.upkeep()
	_, err := h.client.Group(h.ctx, "g")
	h.expectIs("a week later", err, weir.ErrNoGroup)
	h.expectNoRecords(store.InternalPrefix+"flow ", store.OutboxPrefix)
}

func (h *harness) expectNoRecords(prefixes ...string) {
	h.Helper()
	for _, prefix := range prefixes {
		for record, err := range store.RecordsWithPrefix(h.ctx, h.direct, prefix) {
			h.ok(err)
			h.Fatalf("the store still has the record %q: %s", record.Name, record.Value)
		}
	}
}

func groupIsDoneWithNoWorker(h *harness) {
	id := h.add("a", weir.Group("g"))
	h.ok(h.client.CloseGroup(h.ctx, "g", kind.Spec("final")))
	h.ok(h.client.Cancel(h.ctx, id))
	h.equal("the group is done", h.group("", "g").Done, true)
	h.equal("final jobs", len(h.list(weir.Filter{States: []weir.State{weir.Ready}})), 1)
}

func strayMemberHidesNoOther(h *harness) {
	stray := h.add("a", weir.Group("g"))
	h.ok(h.client.CancelGroup(h.ctx, "g"))
	h.ok(h.client.Groups("").Delete(h.ctx, "g"))
	h.add("b", weir.Group("g"))
	h.ok(h.client.Retry(h.ctx, stray))
	h.closeGroup("", "g")
	l := h.lease()
	l.settle(l.start(2), succeed) // A store may write one message for both.
	var f finals
	h.groupWorker(&f).drain()
	h.equal("final jobs", f.of("g"), []string{"2=2+0+0+0"})
}

func cancelEndsAllMembers(h *harness) {
	member := weir.Group("g")
	var f finals
	var sawCancel recorder
	h.workerOn(flowQueues, 4, func(ctx context.Context, j *job) error {
		if isFinal, err := f.handle(ctx, j); isFinal {
			sawCancel.record(fmt.Sprint(!j.FinalOf.CancelledAt.IsZero()))
			return err
		}
		err := work(ctx, time.Hour)
		if j.Args == "ignores the cancel" {
			return j.Then(kind.Spec("added meanwhile", member))
		}
		return err
	}).start()
	h.add("runs", member)
	h.add("ignores the cancel", member, weir.Queue("second"))
	h.add("waits", member, weir.Delay(time.Hour))
	other := h.add("of another group", weir.Group("other"), weir.Delay(time.Hour))
	h.closeGroup("", "g")
	sleep(time.Second)

	h.ok(h.client.CancelGroup(h.ctx, "g"))
	sleep(5 * time.Second)
	h.equal("final jobs", f.of("g"), []string{"4=1+0+3+0; cancelled; cancelled; cancelled"})
	h.equal("it knew of the cancel", sawCancel.String(), "true")
	h.expect(other, jobStatus{State: weir.Scheduled})

	h.ok(h.client.CancelGroup(h.ctx, "other"))
	h.equal("an open group that was cancelled is done", h.group("", "other").Done, true)
	h.expectIs("cancelling no group", h.client.CancelGroup(h.ctx, "none"), weir.ErrNoGroup)
}

func groupInTx(h *harness) {
	if h.refusesTx() {
		return
	}
	fill := func(name string) Tx {
		tx := h.Begin()
		for range 2 {
			_, err := kind.Enqueue(h.ctx, h.client.In(tx.Tx), "a", weir.Group(name))
			h.ok(err)
		}
		h.ok(h.client.Groups("").CloseIn(h.ctx, tx.Tx, name, kind.Spec("final")))
		return tx
	}
	h.ok(fill("rolled back").Rollback())
	h.ok(fill("committed").Commit())
	var f finals
	h.groupWorker(&f).drain()
	h.equal("final jobs", f.seen, map[string][]string{"committed": {"2=2+0+0+0"}})
	_, err := h.client.Group(h.ctx, "rolled back")
	h.expectIs("the other group", err, weir.ErrNoGroup)
}

// churn keeps three workers running for a while. Their links lose replies, and they are killed in turn.
func (h *harness) churn(rounds int, newWorker func() *worker) {
	random := rand.New(rand.NewPCG(1, 2))
	workers := make([]*worker, 3)
	for round := range rounds {
		i := round % len(workers)
		if workers[i] != nil {
			workers[i].kill()
		}
		workers[i] = newWorker()
		workers[i].Lease = time.Second
		workers[i].link.loseEvery = 5 + random.Int64N(5)
		workers[i].start()
		sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
	}
	for _, w := range workers {
		w.kill()
	}
}

func finalJobsAreAddedOnce(h *harness) {
	const groups = 12
	patient := weir.MaxStalls(100)
	for i := range groups {
		member := weir.Group(fmt.Sprint(i))
		for n, name := range []string{"succeeds", "fails", "adds", "succeeds"} {
			h.add(name, member, patient, weir.Queue(flowQueues[(i+n)%3]), weir.Delay(time.Duration(i)*200*time.Millisecond),
				weir.OnFailure(kind.Spec("hook", member, patient, weir.Queue("second"))))
		}
		h.ok(h.client.CloseGroup(h.ctx, fmt.Sprint(i), kind.Spec("final", patient, weir.Queue(flowQueues[i%3]))))
	}
	newWorker := func() *worker {
		return h.workerOn(flowQueues, 4, func(ctx context.Context, j *job) error {
			switch err := work(ctx, 30*time.Millisecond); {
			case err != nil:
				return err
			case j.Args == "fails":
				return weir.Permanent(errBoom)
			case j.Args == "adds":
				return j.Then(kind.Spec("added", weir.Group(j.Group), patient, weir.Queue("third")))
			default:
				return nil
			}
		})
	}
	h.churn(30, newWorker)
	newWorker().drain()

	got := map[string][]string{}
	want := map[string][]string{}
	for job, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		if job.FinalOf != nil {
			got[job.FinalOf.Name] = append(got[job.FinalOf.Name], countsOf(job.FinalOf))
		}
	}
	for i := range groups {
		want[fmt.Sprint(i)] = []string{"6=5+1+0+0"}
	}
	h.equal("final jobs", got, want)
	h.equal("jobs", len(h.list(weir.Filter{})), 7*groups)
	h.expectNoRecords(store.OutboxPrefix)
}

func erasureTakesFlows(h *harness) {
	key := weir.Key(erasedKey)
	secret := func(options ...weir.Option) weir.Spec { return kind.Spec("secret", append(options, key)...) }
	_, err := h.client.Enqueue(h.ctx,
		secret(weir.Group("secret"), weir.Label("secret")),
		secret(weir.Group("secret"), weir.AfterLabel("secret"), weir.Delay(time.Hour), weir.OnFailure(secret())),
		kind.Spec("parent", key),
		kind.Spec("kept", weir.Key("kept"), weir.Group("kept")),
	)
	h.ok(err)
	h.ok(h.client.CloseGroup(h.ctx, "secret", secret()))
	h.workerOn(flowQueues, 4, func(ctx context.Context, j *job) error {
		if j.Args != "parent" {
			return j.SetResult(j.Args)
		}
		_, err := weir.Call[string](ctx, "secret", secret(weir.Queue("unserved")))
		return err
	}).drain()
	h.add("secret that no worker has counted", key, weir.Group("another secret"))

	_, err = h.client.EraseTenant(h.ctx, erasedKey)
	h.ok(err)
	h.expectNoTrace()
	h.equal("the other tenant's group", countsOf(h.group("kept", "kept")), "1=1+0+0+0")
}

func groupNameIsFreeAtOnce(h *harness) {
	for range 2 {
		h.ok(h.client.CloseGroup(h.ctx, "g"))
		h.equal("the empty group is done", h.group("", "g").Done, true)
		h.ok(h.client.Groups("").Delete(h.ctx, "g"))
	}
}
