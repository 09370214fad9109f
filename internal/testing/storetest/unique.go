package storetest

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for unique names.

var (
	named      = weir.Unique("n")
	replacing  = weir.OnDuplicate(weir.Replace)
	throttling = weir.OnDuplicate(weir.Throttle)
)

// addUnique enqueues a job with the unique name "n", checks the outcome in its receipt, and returns its id.
func (h *harness) addUnique(name string, want weir.Outcome, options ...weir.Option) int64 {
	h.Helper()
	receipt, err := kind.Enqueue(h.ctx, h.client, name, append([]weir.Option{named}, options...)...)
	h.ok(err)
	h.equal("what became of "+name, receipt.Outcome, want)
	return receipt.ID
}

func (h *harness) expectDueIn(id int64, d time.Duration) {
	h.Helper()
	h.equal("the time until it is due", h.get(id).RunAt.Sub(h.now()), d)
}

func duplicateIsSkipped(h *harness) {
	first := h.addUnique("first", weir.Added)
	h.equal("the id of a duplicate", h.addUnique("second", weir.Skipped), first)
	h.addUnique("of another key", weir.Added, weir.Key("b"))
	h.addUnique("in another queue", weir.Added, weir.Queue("other"))
	h.addUnique("with another name", weir.Added, weir.Unique("N"))

	l := h.lease()
	held := l.start(10)
	h.equal("started", held.names(), "first of another key with another name")
	h.equal("while it runs", h.addUnique("third", weir.Skipped), first)
	l.settle(held, store.Outcome{Verdict: store.Retry, Delay: time.Hour})
	h.equal("while it waits to retry", h.addUnique("fourth", weir.Skipped), first)
	h.equal("its name", h.get(first).Unique, "n")
}

func replaceDebounces(h *harness) {
	options := []weir.Option{replacing, weir.Delay(4 * time.Second), weir.MaxWait(9 * time.Second)}
	first := h.addUnique("1", weir.Added, options...)
	h.jump(3 * time.Second)
	h.expectDueIn(h.addUnique("2", weir.Replaced, options...), 4*time.Second)
	h.jump(3 * time.Second)
	h.expectDueIn(h.addUnique("3", weir.Replaced, options...), 3*time.Second)
	h.equal("the first", h.history(first), "enqueued replaced")
	s := h.stats()
	h.equal("scheduled and cancelled", []int{s.Scheduled, s.Cancelled}, []int{1, 2})

	h.jump(3 * time.Second)
	h.equal("started", h.lease().start(10).names(), "3")
	h.expectDueIn(h.addUnique("4", weir.Added, options...), 4*time.Second)
}

func throttleKeepsTheTime(h *harness) {
	h.addUnique("1", weir.Added, throttling, weir.Delay(4*time.Second))
	h.jump(3 * time.Second)
	h.expectDueIn(h.addUnique("2", weir.Replaced, throttling, weir.Delay(4*time.Second)), time.Second)
	h.jump(time.Second)
	h.equal("started", h.lease().start(10).names(), "2")
}

func replacementKeepsItsPlace(h *harness) {
	_, err := h.client.Enqueue(h.ctx, kind.Spec("a"), kind.Spec("old", named), kind.Spec("b"))
	h.ok(err)
	h.addUnique("newer", weir.Replaced, replacing)
	h.add("c")
	h.addUnique("newest", weir.Replaced, throttling)
	h.equal("started", h.lease().start(10).names(), "a newest b c")
}

func successorWaits(h *harness) {
	for name, c := range map[string]struct {
		end  store.Outcome // The zero value closes the lease instead.
		want weir.State
	}{
		"success":   {succeed, weir.Succeeded},
		"failure":   {store.Outcome{Verdict: store.Fail}, weir.Failed},
		"retry":     {store.Outcome{Verdict: store.Retry, Delay: time.Hour}, weir.Cancelled},
		"snooze":    {store.Outcome{Verdict: store.Snooze}, weir.Cancelled},
		"shutdown":  {store.Outcome{Verdict: store.Interrupt}, weir.Cancelled},
		"hand-back": {release, weir.Cancelled},
		"stall":     {store.Outcome{}, weir.Cancelled},
	} {
		predecessor := h.addUnique("predecessor", weir.Added, replacing)
		l := h.lease()
		held := l.start(1)
		h.addUnique("first successor", weir.Added, replacing)
		successor := h.addUnique("second successor", weir.Replaced, throttling)
		h.equal("started beside the predecessor", h.lease().start(10).names(), "")
		waiting, err := h.client.Explain(h.ctx, successor)
		h.ok(err)
		h.equal("why it waits",
			[]any{waiting.Waiting[0].Cause, waiting.Waiting[0].Job},
			[]any{weir.CauseBehindJob, predecessor})

		if c.end.Verdict == 0 {
			l.exchange(store.Request{Close: true})
		} else {
			l.settle(held, c.end)
		}
		h.equal("the predecessor after a "+name, h.get(predecessor).State, c.want)
		l = h.lease()
		held = l.start(10)
		h.equal("started after a "+name, held.names(), "second successor")
		l.settle(held, succeed)
	}
}

func failureWithASuccessor(h *harness) {
	var log recorder
	first := h.addUnique("k1", weir.Added, replacing)
	h.worker(3, func(ctx context.Context, j *job) error {
		log.record(j.Args)
		defer log.record("/" + j.Args)
		if j.Args == "k1" {
			return errors.Join(work(ctx, time.Second), errors.New("no luck"))
		}
		return nil
	}).start()
	second := h.addUnique("k2", weir.Added, replacing)
	sleep(time.Second + 100*time.Millisecond)
	h.add("l")
	sleep(100 * time.Millisecond)
	h.equal("runs", log.String(), "k1 /k1 k2 /k2 l /l")
	h.equal("the first", h.history(first), "enqueued retrying replaced")
	h.expect(second, jobStatus{State: weir.Succeeded, Spent: 1})
}

// versions tracks the jobs of one unique name. Each job's payload has a version number.
type versions struct {
	sending   sync.Mutex // held during an enqueue, so that versions are sent in order
	accepted  int        // the latest version that was sent
	processed atomic.Int64
	running   atomic.Int64
}

// sendNextVersion enqueues the next version of a name, unless another producer is doing so.
func (h *harness) sendNextVersion(name string, v *versions) {
	if !v.sending.TryLock() {
		return
	}
	defer v.sending.Unlock()
	v.accepted++
	receipt, err := kind.Enqueue(h.ctx, h.client, name+" "+strconv.Itoa(v.accepted), weir.Unique(name), replacing)
	if err != nil || receipt.ID == 0 || receipt.Outcome == weir.Skipped {
		h.Errorf("got the receipt %+v and the error %v", receipt, err)
	}
}

func lastVersionIsProcessed(h *harness) {
	var names [10]versions
	w := h.worker(10, func(ctx context.Context, j *job) error {
		name, number, _ := strings.Cut(j.Args, " ")
		version, _ := strconv.ParseInt(number, 10, 64)
		v := &names[name[0]-'0']
		running := v.running.Add(1)
		defer v.running.Add(-1)
		previous := v.processed.Swap(version)
		if running > 1 || previous >= version {
			h.Errorf("job %q overlaps or follows a later version", j.Args)
		}
		return work(ctx, 3*time.Second)
	}).start()

	var producers sync.WaitGroup
	for p := range 4 {
		producers.Go(func() {
			for i := range sized(30, 100) {
				name := (i*3 + p) % len(names)
				h.sendNextVersion(strconv.Itoa(name), &names[name])
				time.Sleep(time.Duration(297+p) * time.Millisecond)
			}
		})
	}
	producers.Wait()
	sleep(7 * time.Second)
	h.ok(w.stop())
	for i := range names {
		h.equal("the last version processed", int(names[i].processed.Load()), names[i].accepted)
	}
}

func everyEndFreesTheName(h *harness) {
	l := h.lease()
	kept := weir.UniqueFor(time.Hour)
	h.addUnique("succeeds", weir.Added)
	l.settle(l.start(1), succeed)
	h.addUnique("fails", weir.Added, kept)
	l.settle(l.start(1), store.Outcome{Verdict: store.Fail})
	h.ok(h.client.Cancel(h.ctx, h.addUnique("is cancelled", weir.Added, kept)))
	h.ok(h.client.Delete(h.ctx, h.addUnique("is deleted", weir.Added, kept)))
	h.addUnique("expires", weir.Added, kept, weir.Expire(time.Second))
	h.elapse(time.Second)
	h.addUnique("stalls", weir.Added, kept, weir.MaxStalls(0))
	l.start(1)
	h.elapse(ttl)
	h.addUnique("last", weir.Added)
}

func periodOutlastsItsJob(h *harness) {
	h.setQueue(weir.QueueSettings{Keep: time.Second})
	id := h.addUnique("first", weir.Added, weir.UniqueFor(time.Hour))
	l := h.lease()
	l.settle(l.start(1), succeed)
	h.equal("the id of a duplicate", h.addUnique("second", weir.Skipped, replacing), id)

	h.jump(time.Hour - time.Second)
	h.sweep()
	_, err := h.client.Get(h.ctx, id)
	h.equal("the job", err, weir.ErrNotFound)
	h.equal("the id of a duplicate", h.addUnique("third", weir.Skipped), id)
	h.jump(time.Second)
	h.addUnique("fourth", weir.Added)
}

func retryRespectsTheName(h *harness) {
	first := h.addUnique("first", weir.Added)
	h.ok(h.client.Cancel(h.ctx, first))
	h.ok(h.client.Retry(h.ctx, first))
	h.equal("a retried job has its name", h.addUnique("duplicate", weir.Skipped), first)

	second := h.addUnique("second", weir.Replaced, replacing)
	h.equal("retrying the first", h.client.Retry(h.ctx, first), weir.ErrWrongState)
	h.ok(h.client.Cancel(h.ctx, second))
	n, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionRetry, All: true})
	h.ok(err)
	h.equal("retried together", []any{n, h.lease().start(10).names()}, []any{1, "second"})
}

func repeatedInOneCall(h *harness) {
	m := weir.Unique("m")
	receipts, err := h.client.Enqueue(h.ctx,
		kind.Spec("n1", named),
		kind.Spec("m1", m, replacing),
		kind.Spec("plain"),
		kind.Spec("n2", named),
		kind.Spec("m2", m, replacing))
	h.ok(err)
	h.equal("receipts", receipts, []weir.Receipt{
		{ID: receipts[0].ID, Outcome: weir.Added},
		{ID: receipts[1].ID, Outcome: weir.Added},
		{ID: receipts[2].ID, Outcome: weir.Added},
		{ID: receipts[0].ID, Outcome: weir.Skipped},
		{ID: receipts[1].ID, Outcome: weir.Replaced},
	})
	h.equal("started", h.lease().start(10).names(), "n1 m2 plain")

	for _, options := range [][]weir.Option{nil, nil, {replacing}} {
		h.fill(2500, func(i int) []weir.Option { return append([]weir.Option{weir.Unique(strconv.Itoa(i))}, options...) })
		h.equal("ready", h.stats().Ready, 2500)
	}
}

func concurrentDuplicates(h *harness) {
	for _, mode := range []weir.Duplicate{weir.Skip, weir.Replace} {
		var callers sync.WaitGroup
		var outcomes recorder
		for i := range 20 {
			specs := []weir.Spec{kind.Spec("", named), kind.Spec("", weir.Unique("m"))}
			for j := range specs {
				specs[j] = specs[j].With(weir.Key(string(mode)), weir.OnDuplicate(mode))
			}
			callers.Go(func() { // The callers give the names in both orders, which could deadlock.
				receipts, err := h.client.Enqueue(h.ctx, specs[i%2], specs[1-i%2])
				if err != nil {
					h.Error(err)
				}
				for _, receipt := range receipts {
					outcomes.record(string(receipt.Outcome))
				}
			})
		}
		callers.Wait()
		h.equal("added, and started", []int{outcomes.count("added"), len(h.lease().start(50))}, []int{2, 2})
	}
}

func duplicatesPassACap(h *harness) {
	h.setQueue(weir.QueueSettings{MaxBacklog: 1})
	h.addUnique("first", weir.Added)
	h.addUnique("second", weir.Skipped)
	h.addUnique("third", weir.Replaced, replacing)
	_, err := h.client.Enqueue(h.ctx, kind.Spec("refused", weir.Unique("m")), kind.Spec("refused", named, replacing))
	h.equal("with a new name", err, weir.ErrBacklogFull)
	h.equal("started", h.lease().start(10).names(), "third")
	h.addUnique("the refused name is free", weir.Added, weir.Unique("m"))
}

func cancelByName(h *harness) {
	cancel := func(wantID int64, wantErr error) {
		h.Helper()
		id, err := h.client.CancelUnique(h.ctx, queue, "", "n")
		h.equal("id and error", []any{id, err}, []any{wantID, wantErr})
	}
	cancel(0, weir.ErrNotFound)
	cancel(h.addUnique("waiting", weir.Added), nil)
	running := h.addUnique("running", weir.Added)
	h.lease().start(1)
	cancel(h.addUnique("successor", weir.Added, replacing), nil)
	cancel(0, weir.ErrWrongState)
	h.equal("the running job still has the name", h.addUnique("duplicate", weir.Skipped), running)
}

func uniqueInTx(h *harness) {
	if h.refusesTx() {
		return
	}
	addUnique := func(tx Tx, name string, want weir.Outcome, options ...weir.Option) {
		h.Helper()
		receipt, err := kind.Enqueue(h.ctx, h.client.In(tx.Tx), name, append(options, named)...)
		h.ok(err)
		h.equal("what became of "+name, receipt.Outcome, want)
	}
	first := h.addUnique("first", weir.Added)
	tx := h.Begin()
	addUnique(tx, "undone", weir.Replaced, replacing)
	h.ok(tx.Rollback())
	h.expect(first, jobStatus{State: weir.Ready})

	tx = h.Begin()
	addUnique(tx, "second", weir.Skipped)
	addUnique(tx, "third", weir.Replaced, replacing)
	addUnique(tx, "fourth", weir.Replaced, replacing)
	h.ok(tx.Commit())
	h.equal("started", h.lease().start(10).names(), "fourth")
	h.equal("the first", h.history(first), "enqueued replaced")
}

func namesLeaveNothingBehind(h *harness) {
	empty := h.CountStored()
	l := h.lease()
	each := func(i int) []weir.Option {
		return []weir.Option{
			weir.Unique(strconv.Itoa(i)),
			weir.Key(strconv.Itoa(i % 3)),
			replacing,
			weir.UniqueFor(time.Duration(i) * 24 * time.Hour),
		}
	}
	h.fill(40, each)
	held := l.start(20)
	h.fill(40, each)
	h.ok(h.client.Delete(h.ctx, held[0].ID))
	l.exchange(store.Request{Outcomes: held.outcomes(succeed), Close: true})
	h.worker(10, nothing).drain()
	h.equal("succeeded", h.stats().Succeeded, 59)

	for range 2 {
		h.jump(31 * 24 * time.Hour)
		h.upkeep()
	}
	h.equal("records", h.CountStored(), empty)
}
