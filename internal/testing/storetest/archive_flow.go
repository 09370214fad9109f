package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/archive"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// This file has the cases for exporting and importing groups, dependencies and steps.

// laterQueue is served only after the import.
const laterQueue = "later"

var allFlowQueues = append([]string{laterQueue}, flowQueues...)

// flowScene is flows in every state. It records what their jobs do, in whichever store.
type flowScene struct {
	finals finals
	runs   recorder
}

func (s *flowScene) handle(ctx context.Context, j *job) error {
	if isFinal, err := s.finals.handle(ctx, j); isFinal {
		return err
	}
	switch {
	case strings.HasPrefix(j.Args, "parent"):
		return s.runParent(ctx, j)
	case j.Failure != nil:
		s.runs.record("hook:" + j.Failure.Error)
	case j.Args == "follow-up", j.Args == "child":
		s.runs.record(j.Args)
	case j.Args == "plain":
		return nil
	}
	return joinResults(ctx, j)
}

func (s *flowScene) runParent(ctx context.Context, j *job) error {
	if _, err := countedStep(ctx, &s.runs, "step"); err != nil {
		return err
	}
	first, firstErr := weir.Call[string](ctx, "first", kind.Spec("child", weir.Queue("second")))
	second, secondErr := weir.Call[string](ctx, "second", kind.Spec("child", weir.Queue(laterQueue)))
	if err := errors.Join(firstErr, secondErr); err != nil {
		return err
	}
	signal, err := weir.Receive[string](ctx, "go", 0)
	if err != nil {
		return err
	}
	return j.SetResult(first + " " + second + " " + signal)
}

// build leaves flows that workers have dealt with, and others whose messages are all still in the outbox.
func (s *flowScene) build(h *harness) {
	later := weir.Queue(laterQueue)
	for _, name := range []string{"open", "closed", "done", "cancelled"} {
		in := weir.Group(name)
		h.add("pruned", in)
		h.add("fails", in, weir.Queue("second"))
		h.add("plain", in)
		if name != "done" {
			h.add("last", in, later)
		}
	}
	h.closeGroup("", "closed")
	h.ok(h.client.CloseGroup(h.ctx, "done", kind.Spec("final", later)))
	h.ok(h.client.CloseGroup(h.ctx, "cancelled", kind.Spec("final", later)))
	h.addAll(
		kind.Spec("d", weir.AfterLabel("c", "b")),
		kind.Spec("pruned", weir.Label("a")),
		kind.Spec("b", weir.Label("b"), weir.AfterLabel("a"), weir.Queue("second")),
		kind.Spec("c", weir.Label("c"), weir.AfterLabel("a"), later),
	)
	h.add("delayed", weir.After(h.named("c")), weir.Delay(time.Hour))
	h.add("fails", later, weir.OnFailure(kind.Spec("hook")))
	h.add("parent")
	h.add("parent with a signal")
	h.workerOn(flowQueues, 4, s.handle).drain()
	for _, id := range h.allNamed("pruned") {
		h.ok(h.client.Delete(h.ctx, id))
	}
	h.ok(h.client.CancelGroup(h.ctx, "cancelled"))

	h.signal(h.named("parent with a signal"), "go", "early")
	h.lease().start(1) // The signal has woken it, and it is running at the export.
	h.add("fails", weir.Group("uncounted"), weir.OnFailure(kind.Spec("hook")))
	h.add("has a follow-up", weir.Group("uncounted"))
	h.add("last", weir.Group("uncounted"), later)
	h.closeGroup("", "uncounted")
	h.addAll(kind.Spec("y", weir.AfterLabel("x")), kind.Spec("x", weir.Label("x"), later))
	l := h.lease()
	held := l.start(2)
	l.settle(held[:1], store.Outcome{Verdict: store.Fail, Error: "early"})
	l.settle(held[1:], store.Outcome{Verdict: store.Succeed, Post: h.followUpIn("uncounted")})
}

// followUpIn returns the post of a member that adds another.
func (h *harness) followUpIn(group string) *store.Post {
	spec := store.Spec{Body: store.Body{Kind: queue, Queue: "third", Policy: store.DefaultPolicy}}
	spec.Payload = []byte(`"follow-up"`)
	h.ok((&flow.Links{Group: group}).Write(&spec.Body))
	post, err := flow.Then("", group, []flow.Job{flow.JobOf(&spec)})
	h.ok(err)
	return post
}

// allNamed returns the ids of the jobs whose payload is a name.
func (h *harness) allNamed(name string) (ids []int64) {
	h.Helper()
	for job, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		if string(job.Payload) == `"`+name+`"` {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

func (h *harness) named(name string) int64 {
	h.Helper()
	ids := h.allNamed(name)
	h.equal("jobs named "+name, len(ids), 1)
	return ids[0]
}

// occupy gives a store unfinished jobs with the ids that an export has too.
func (h *harness) occupy() {
	h.jump(10 * time.Minute) // Jobs are recognized by when they were added.
	h.addBacklog("other", 60, weir.Queue("occupied"))
}

// finish runs the scene to its end in the store that has imported it, and checks every promise.
func (s *flowScene) finish(h *harness) {
	drain := func() { h.workerOn(allFlowQueues, 4, s.handle).drain() }
	drain()
	h.equal("the job whose delay is not over", h.get(h.named("delayed")).State, weir.Scheduled)
	h.equal("the group that is open", []any{countsOf(h.group("", "open")), s.finals.of("open")},
		[]any{"4=3+1+0+0", []string(nil)})
	s.retryFailedMember(h, "open")
	h.closeGroup("", "open")
	h.signal(h.named("parent"), "go", "late")
	h.jump(time.Hour)
	drain()

	for name, want := range map[string]string{
		"open":      `4=3+1+0+0; failed boom; succeeded "last"; succeeded "pruned"`,
		"closed":    `4=3+1+0+0; failed boom; succeeded "last"; succeeded "pruned"`,
		"done":      `3=2+1+0+0; failed boom; succeeded "pruned"`,
		"cancelled": `4=2+1+1+0; cancelled; failed boom; succeeded "pruned"`,
		"uncounted": `4=3+1+0+0; failed early; succeeded "follow-up"; succeeded "last"`,
	} {
		seen := s.finals.of(name)
		h.equal("final jobs of "+name, len(seen), 1)
		h.equal("what it saw in "+name, slices.Sorted(strings.SplitSeq(seen[0], "; ")), strings.Split(want, "; "))
	}
	h.expectResult(h.named("d"), "d(c(pruned) b(pruned))")
	h.equal("what it has waited for", h.get(h.named("d")).After, weir.IDs{h.named("c"), h.named("b")})
	h.expectResult(h.named("delayed"), "delayed(c(pruned))")
	h.expectResult(h.named("y"), "y(x)")
	for name, signal := range map[string]string{"parent": "late", "parent with a signal": "early"} {
		id := h.named(name)
		h.expectResult(id, "child child "+signal)
		for _, call := range h.get(id).Steps[1:3] {
			h.equal("the parent of a child", h.get(call.Child).Parent, id)
		}
	}
	for _, id := range h.allNamed("hook") {
		h.equal("the job that a hook is for", string(h.get(h.get(id).Failure.ID).Payload), `"fails"`)
	}
	for word, want := range map[string]int{"step": 2, "child": 4, "follow-up": 1, "hook:boom": 1, "hook:early": 1} {
		h.equal("runs of "+word, s.runs.count(word), want)
	}
}

// retryFailedMember finds a member by its kept ending, and checks that no other ending names an unrelated job.
func (s *flowScene) retryFailedMember(h *harness, group string) {
	for ending, err := range h.client.Groups("").Endings(h.ctx, group) {
		h.ok(err)
		if job, err := h.client.Get(h.ctx, ending.ID); !errors.Is(err, weir.ErrNotFound) {
			h.ok(err)
			h.equal("the group of an ending's job", job.Group, group)
		}
		if ending.State == weir.Failed {
			h.ok(h.client.Retry(h.ctx, ending.ID))
		}
	}
	h.equal("after a manual retry", countsOf(h.group("", group)), "4=3+0+0+0")
}

func (h *harness) another() *harness { return newHarness(h.T, Fixture{Store: memory.New()}) }

func flowsAreExported(h *harness) {
	var s flowScene
	s.build(h)
	file := h.export()
	h.equal("the file has hidden entries", bytes.Contains(file, []byte("weir:")), false)
	target := h.another()
	target.occupy()
	target.restore(file)

	// Once more, before any worker has seen the first import.
	last := h.another()
	last.restore(target.export())
	s.finish(last)
}

func flowsAreImported(h *harness) {
	var s flowScene
	source := h.another()
	s.build(source)
	file := source.export()
	h.occupy()
	var importers sync.WaitGroup
	for _, plan := range []*archive.Plan{h.prepare(file), h.prepare(file)} {
		importers.Go(func() {
			_, err := plan.Import(h.ctx, bytes.NewReader(file), func(int) {})
			h.ok(err)
		})
	}
	importers.Wait()
	h.equal("a third import", h.restore(file), archive.Imported{Skipped: len(source.list(weir.Filter{}))})
	s.finish(h)
}

// cutStore makes some writes, and loses the reply to the last of them.
type cutStore struct {
	*faultyLink
	writes int
}

func (c *cutStore) wrote(err error) error {
	c.writes--
	if err == nil && c.writes <= 0 {
		return errCut
	}
	return err
}

func (c *cutStore) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (bool, error) {
	keptIDs, err := c.Store.Restore(ctx, swap, jobs)
	return keptIDs, c.wrote(err)
}

func (c *cutStore) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	receipts, err := c.Store.Swap(ctx, swaps, jobs)
	if err != nil || swaps[0].NextAt.IsZero() {
		return receipts, c.wrote(err)
	}
	return receipts, nil // Setting when a record expires is repeated by every run.
}

func cutImportKeepsFlows(h *harness) {
	var s flowScene
	source := h.another()
	s.build(source)
	file := source.export()
	h.occupy()
	cuts := 0
	for ; ; cuts++ {
		cut := &cutStore{faultyLink: &faultyLink{Store: h.direct}, writes: 1}
		plan, err := archive.Prepare(h.ctx, cut, bytes.NewReader(file), nil)
		h.ok(err)
		_, err = plan.Import(h.ctx, bytes.NewReader(file), func(int) {})
		if err == nil {
			break
		}
		h.expectIs("the import", err, errCut)
		h.workerOn(allFlowQueues, 4, s.handle).drain()
	}
	h.between("cuts", cuts, 10, 100)
	s.finish(h)
}

// liveExportKeepsFlowsSafe exports a store whose jobs run and end between any two pages.
func liveExportKeepsFlowsSafe(h *harness) {
	const members = 8
	var atSource flowScene
	for range members {
		h.add("plain", weir.Group("g"))
	}
	h.closeGroup("", "g")
	h.add("parent")
	h.add("waits", weir.After(h.named("parent")))
	h.signal(h.named("parent"), "go", "now")
	var file bytes.Buffer
	readings := 0
	advance := func() {
		readings++
		h.jump(time.Second)
		h.workerOn(allFlowQueues, 4, atSource.handle).drain()
		h.jump(time.Second)
	}
	_, err := archive.Export(h.ctx, afterPages{&faultyLink{Store: h.direct}, advance}, &file, func(int) {})
	h.ok(err)
	h.between("pages", readings, 2, 100)

	var s flowScene
	target := h.another()
	target.occupy()
	target.restore(file.Bytes())
	target.workerOn(allFlowQueues, 4, s.handle).drain()
	h.equal("the final job", s.finals.of("g"), []string{fmt.Sprint(members, "=", members, "+0+0+0")})
	h.equal("final jobs in the store", len(target.allNamed("final")), 1)
	target.expectResult(target.named("waits"), "waits(child child now)")
}

// afterPages is a store that calls f after it has read each page of whole jobs.
type afterPages struct {
	*faultyLink
	f func()
}

func (s afterPages) List(ctx context.Context, filter store.Filter) (store.Page, error) {
	page, err := s.Store.List(ctx, filter)
	if !filter.Brief {
		s.f()
	}
	return page, err
}

func linksKeepTheirIDs(h *harness) {
	source := h.another()
	first := source.add("fails", weir.Group("g"), weir.OnFailure(kind.Spec("hook", weir.Queue(laterQueue))))
	source.add("parent", weir.Cost("tokens", 3))
	waiter := source.add("waits", weir.After(first, source.named("parent")), weir.Anyway())
	source.ok(source.client.CloseGroup(h.ctx, "g", kind.Spec("final", weir.After(waiter))))
	source.ok(source.client.CloseGroup(h.ctx, "empty"))
	source.add("member", weir.Group("unfinished"), weir.Queue(laterQueue))
	source.ok(source.client.CloseGroup(h.ctx, "unfinished", kind.Spec("last", weir.After(waiter))))
	var s flowScene
	source.workerOn(flowQueues, 4, s.handle).drain()

	done := h.restore(source.export())
	lastIDs, err := store.LastIDs(h.ctx, h.direct)
	h.ok(err)
	if len(lastIDs) == 1 {
		h.equal("renumbered jobs", done.Renumbered, 0)
		for _, id := range source.list(weir.Filter{}) {
			got, want := h.get(id), source.get(id)
			got.UpdatedAt = want.UpdatedAt
			h.equal("a job", got, want)
		}
	}
	h.workerOn(allFlowQueues, 4, s.handle).drain()
	h.equal("what a final job waits for", h.get(h.named("last")).After, weir.IDs{h.named("waits")})
	for _, name := range []string{"g", "empty"} {
		h.equal("the group "+name, h.group("", name), source.group("", name))
	}

	h.jump(8 * 24 * time.Hour)
	h.workerOn(allFlowQueues, 4, s.handle).start()
	sleep(time.Second)
	_, err = h.client.Group(h.ctx, "empty")
	h.expectIs("a group a week after it was done", err, flow.ErrNoGroup)
}

func importRefusesToBreakFlows(h *harness) {
	source := h.another()
	source.add("plain", weir.Group("g"))
	source.add("plain", weir.Group("g"), weir.Queue("second"))
	source.add("named", weir.Group("g"), weir.Unique("n"))
	source.closeGroup("", "g")
	source.add("waits", weir.After(source.add("awaited", weir.Queue("third"))), weir.Queue(laterQueue))
	file := source.export()
	refuse := func(part string, queues ...string) {
		h.Helper()
		_, err := archive.Prepare(h.ctx, h.direct, bytes.NewReader(file), queues)
		h.equal(fmt.Sprintf("the error %q has %q", err, part), strings.Contains(fmt.Sprint(err), part), true)
	}
	refuse(`members in the queue "second"`, queue)
	refuse(`of the queue "third"`, laterQueue)
	h.jump(time.Second)
	h.ok(h.client.CloseGroup(h.ctx, "g"))
	refuse("another group of that name")
	h.ok(h.client.Groups("").Delete(h.ctx, "g"))

	h.add("has the name", weir.Unique("n"))
	h.equal("cancelled", h.restore(file, queue, "second").Cancelled, 1)
	h.restore(file, laterQueue, "third")
	var s flowScene
	h.workerOn(allFlowQueues, 4, s.handle).drain()
	h.equal("the final job", s.finals.of("g"), []string{"3=2+0+1+0; cancelled"})
	h.expectResult(h.named("waits"), "waits(awaited)")
}
