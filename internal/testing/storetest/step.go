package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for steps.

// countedStep takes a step that records its runs, and whose result is its name.
func countedStep(ctx context.Context, runs *recorder, name string) (string, error) {
	return weir.Step(ctx, name, func(context.Context) (string, error) {
		runs.record(name)
		return name, nil
	})
}

// steps describes a job's steps by name. An unfinished one has a question mark, and a failed one an exclamation mark.
func (h *harness) steps(id int64) string {
	h.Helper()
	var names []string
	for _, step := range h.get(id).Steps {
		switch {
		case step.Error != "":
			step.Name += "!"
		case step.FinishedAt.IsZero():
			step.Name += "?"
		}
		names = append(names, step.Name)
	}
	return strings.Join(names, " ")
}

func (h *harness) signal(id int64, name string, value any) {
	h.Helper()
	h.ok(h.client.Signal(h.ctx, id, name, value))
}

func recordedStepNeverRunsAgain(h *harness) {
	id := h.add("a")
	var runs, lateErrors recorder
	cutOff := h.worker(1, func(ctx context.Context, _ *job) error {
		_, err := countedStep(ctx, &runs, "first")
		h.ok(err)
		_, err = weir.Step(context.WithoutCancel(ctx), "late", func(context.Context) (string, error) {
			time.Sleep(2 * ttl)
			return "from the worker that lost the job", nil
		})
		lateErrors.record(fmt.Sprint(errors.Is(err, weir.ErrLeaseLost)))
		return err
	}).start()
	cutOff.link.cut.Store(true)

	h.worker(1, func(ctx context.Context, j *job) error { // A deploy has added steps, and changed their order.
		var sideBySide sync.WaitGroup
		for _, name := range []string{"left", "right"} {
			sideBySide.Go(func() {
				_, err := countedStep(ctx, &runs, name)
				h.ok(err)
			})
		}
		sideBySide.Wait()
		first, err := countedStep(ctx, &runs, "first")
		h.ok(err)
		if j.Attempt == 1 {
			return weir.RetryAfter(2*ttl, errBoom)
		}
		late, err := countedStep(ctx, &runs, "late")
		h.ok(err)
		return j.SetResult(first + " " + late)
	}).start()
	sleep(2*ttl - time.Second)
	cutOff.link.cut.Store(false)
	sleep(2 * time.Second)
	h.ok(cutOff.stop())
	sleep(2 * ttl)

	h.expectResult(id, "first late")
	h.equal("the step of the worker that was cut off found its lease lost", lateErrors.String(), "true")
	for _, name := range []string{"first", "left", "right", "late"} {
		h.equal("runs of "+name, runs.count(name), 1)
	}
}

func jobSleepsReceivesAndCalls(h *harness) {
	h.setTenant("a", weir.TenantSettings{MaxBacklog: 1})
	var runs recorder
	w := h.workerOn(flowQueues, 1, func(ctx context.Context, j *job) error {
		if j.Args != "parent" {
			return j.SetResult(j.Key + "/" + j.Args)
		}
		charge, err := countedStep(ctx, &runs, "charge")
		if err != nil {
			return err
		}
		approver, err := weir.Receive[string](ctx, "approval", 72*time.Hour)
		if err != nil {
			return err
		}
		if err := weir.Sleep(ctx, "cool-off", 20*time.Second); err != nil {
			return fmt.Errorf("wrapped: %w", err)
		}
		child := kind.Spec(approver, weir.Queue("second"), weir.Delay(5*time.Second))
		left, leftErr := weir.Call[string](ctx, "left", child)
		right, rightErr := weir.Call[string](ctx, "right", child.With(weir.Key("b")))
		if err := errors.Join(leftErr, rightErr); err != nil {
			return err
		}
		return j.SetResult(charge + " " + left + " " + right)
	}).start()
	id := h.add("parent", weir.Key("a"), weir.Attempts(1))
	sleep(2 * time.Second)
	h.expect(id, jobStatus{State: weir.Scheduled})
	h.equal("as it waits for the signal", []any{h.steps(id), h.reasons(id)}, []any{"charge approval?", []string{"signal"}})
	other := h.add("needs the slot and the backlog", weir.Key("a"))
	sleep(time.Second)
	h.expect(other, jobStatus{State: weir.Succeeded, Spent: 1})

	h.signal(id, "approval", "ann")
	sleep(10 * time.Second)
	h.signal(id, "unrelated", 1)
	sleep(9 * time.Second)
	h.equal("as it sleeps", []any{h.steps(id), h.reasons(id)}, []any{"charge approval cool-off?", []string{"sleep"}})
	sleep(3 * time.Second)
	steps := h.get(id).Steps
	children := []string{fmt.Sprint("child ", steps[3].Child), fmt.Sprint("child ", steps[4].Child)}
	h.equal("as it calls", h.reasons(id), children)
	h.equal("the child's parent", h.get(steps[3].Child).Parent, id)

	sleep(5 * time.Second)
	h.expectResult(id, "charge a/ann b/ann")
	h.expect(id, jobStatus{State: weir.Succeeded, Spent: 1})
	h.equal("at the end", []any{h.steps(id), h.get(id).Signals, runs.String(), len(h.list(weir.Filter{}))},
		[]any{"charge approval cool-off left right", []string{"unrelated"}, "charge", 4})
	h.equal("it was reported as parked", w.events.count("parked") > 0, true)
}

func endlessWaitHasNoDueTime(h *harness) {
	id := h.add("a")
	h.worker(1, func(ctx context.Context, _ *job) error {
		_, err := weir.Receive[bool](ctx, "approval", 0)
		return err
	}).start()
	for _, change := range []func(context.Context, int64) error{h.client.Urge, h.client.Cancel} {
		sleep(time.Second)
		h.ok(change(h.ctx, id))
		h.equal("the due time", h.get(id).RunAt, time.Time{})
		for listed, err := range h.client.List(h.ctx, weir.Filter{}) {
			h.ok(err)
			h.equal("the due time in a listing", listed.RunAt, time.Time{})
		}
	}
}

func noSignalIsLost(h *harness) {
	early := h.add("early")
	running := h.add("running")
	never := h.add("never")
	h.signal(early, "s", "before")
	h.signal(early, "s", "before")
	h.expectIs("another value", h.client.Signal(h.ctx, early, "s", "other"), weir.ErrWrongState)
	h.expectIs("a signal to no job", h.client.Signal(h.ctx, never+1000, "s", 1), weir.ErrNotFound)
	h.expectBadInput(h.client.Signal(h.ctx, never, "s", strings.Repeat("x", 65<<10)), "limit")

	h.worker(4, func(ctx context.Context, j *job) error {
		_, err := weir.Step(ctx, "slow", func(ctx context.Context) (bool, error) { return true, work(ctx, 2*time.Second) })
		h.ok(err)
		value, err := weir.Receive[string](ctx, "s", 10*time.Second)
		if errors.Is(err, weir.ErrNoSignal) {
			value = "none"
			err = weir.Sleep(ctx, "afterwards", 10*time.Second)
		}
		return errors.Join(err, j.SetResult(value))
	}).start()
	sleep(time.Second)
	h.signal(running, "s", "meanwhile")
	sleep(2 * time.Second)
	h.expectResult(early, "before")
	h.expectResult(running, "meanwhile")
	h.expectIs("a signal to a job that has ended", h.client.Signal(h.ctx, early, "s", "before"), weir.ErrWrongState)

	sleep(10 * time.Second)
	h.expectIs("a signal after the timeout", h.client.Signal(h.ctx, never, "s", "late"), weir.ErrWrongState)
	sleep(10 * time.Second)
	h.expectResult(never, "none")
}

func handlerCannotSucceedPastAWait(h *harness) {
	swallows := h.add("swallows")
	repeats := h.add("repeats")
	misfits := h.add("misfits", weir.Attempts(1))
	h.signal(misfits, "number", "no number")
	failsBeside := h.add("fails beside", weir.Attempts(1))
	var runs recorder
	h.worker(4, func(ctx context.Context, j *job) error {
		waitErr := weir.Sleep(ctx, "wait", time.Hour)
		switch j.Args {
		case "repeats":
			_, err := countedStep(ctx, &runs, "wait")
			return err
		case "misfits":
			_, err := weir.Receive[int](ctx, "number", 0)
			return errors.Join(waitErr, err)
		case "fails beside":
			_, err := weir.Step(ctx, "other", func(context.Context) (int, error) { return 0, errBoom })
			return errors.Join(waitErr, err)
		default:
			return nil
		}
	}).drain()
	h.expect(swallows, jobStatus{State: weir.Scheduled})
	h.expect(repeats, jobStatus{State: weir.Failed, Spent: 1})
	h.expectError(repeats, `step "wait": its name is used twice`)
	h.expectError(misfits, "does not fit")
	h.expectError(failsBeside, `step "other": boom`)

	_, err := countedStep(h.ctx, &runs, "outside a handler")
	h.equal("a step outside a handler fails, and does not run", []any{err != nil, runs.String()}, []any{true, ""})
}

func childrenEndWithTheirParent(h *harness) {
	handle := func(ctx context.Context, j *job) error {
		if j.Args == "leaf" {
			return j.SetResult("leaf")
		}
		child := kind.Spec("middle", weir.Queue("second"))
		if j.Args == "middle" {
			child = kind.Spec("leaf", weir.Queue("third"))
		}
		result, err := weir.Call[string](ctx, "child", child)
		return errors.Join(err, j.SetResult(j.Args+" "+result))
	}
	top := h.add("top")
	h.workerOn(flowQueues[:2], 4, handle).drain()
	h.ok(h.client.Cancel(h.ctx, top))
	h.workerOn(flowQueues[:2], 4, handle).drain()
	h.equal("cancelled jobs", len(h.list(weir.Filter{States: []weir.State{weir.Cancelled}})), 3)

	h.ok(h.client.Retry(h.ctx, top))
	h.workerOn(flowQueues, 4, handle).drain()
	h.expectResult(top, "top middle leaf")
	h.equal("jobs", len(h.list(weir.Filter{})), 5)
}

func manualRetryGoesOn(h *harness) {
	var runs recorder
	childFails := true
	handle := func(ctx context.Context, j *job) error {
		if j.Args == "child" {
			runs.record("child")
			if childFails {
				return weir.Permanent(errBoom)
			}
			return nil
		}
		if _, err := countedStep(ctx, &runs, "charge"); err != nil {
			return err
		}
		if _, err := weir.Receive[bool](ctx, "approval", 10*time.Second); errors.Is(err, weir.ErrNoSignal) {
			return weir.Permanent(errors.New("not approved"))
		} else if err != nil {
			return err
		}
		_, err := weir.Call[any](ctx, "ship", kind.Spec("child"))
		return err
	}
	id := h.add("parent")
	h.worker(4, handle).drain()
	h.equal("after the timeout", []any{h.steps(id), h.get(id).Error}, []any{"charge approval!", "not approved"})

	h.ok(h.client.Retry(h.ctx, id))
	h.signal(id, "approval", true)
	h.worker(4, handle).drain()
	h.expect(id, jobStatus{State: weir.Failed, Spent: 1})
	h.expectError(id, "failed: boom")

	childFails = false
	h.ok(h.client.Retry(h.ctx, id))
	h.worker(4, handle).drain()
	h.equal("after two retries", []any{h.steps(id), runs.String()}, []any{"charge approval ship", "charge child child"})

	for i, again := range []func(context.Context, int64) error{h.client.Retry, h.client.Restart} {
		h.ok(again(h.ctx, id))
		h.worker(4, handle).drain()
		h.equal("runs of the first step", runs.count("charge"), i+2)
	}
}

func manualRetryRenewsEveryWait(h *harness) {
	handle := func(ctx context.Context, j *job) error {
		first, firstErr := weir.Receive[string](ctx, "first", time.Second)
		second, secondErr := weir.Receive[string](ctx, "second", time.Second)
		if err := errors.Join(firstErr, secondErr); errors.Is(err, weir.ErrParked) {
			return err
		}
		_, cleanUpErr := countedStep(ctx, &recorder{}, "clean up")
		return errors.Join(firstErr, secondErr, cleanUpErr, j.SetResult(first+second))
	}
	id := h.add("a")
	h.worker(1, handle).drain()
	h.expect(id, jobStatus{State: weir.Failed, Spent: 1})

	h.ok(h.client.Retry(h.ctx, id))
	h.signal(id, "first", "x")
	h.signal(id, "second", "y")
	h.worker(1, handle).drain()
	h.expectResult(id, "xy")
}

func stepInTx(h *harness) {
	if h.refusesTx() {
		return
	}
	id := h.add("a")
	var runs recorder
	h.worker(1, func(ctx context.Context, j *job) error {
		tx := h.Begin()
		attempt, err := weir.StepIn(ctx, tx.Tx, "write", func(ctx context.Context) (int, error) {
			runs.record("write")
			_, err := kind.Enqueue(ctx, h.client.In(tx.Tx), "written", weir.Queue("unserved"))
			return j.Attempt, err
		})
		h.ok(err)
		if j.Attempt == 1 {
			return errors.Join(tx.Rollback(), errBoom)
		}
		if j.Attempt == 2 {
			return errors.Join(tx.Commit(), errBoom)
		}
		h.ok(errors.Join(j.SetResult(attempt), j.Then(kind.Spec("follows", weir.Queue("unserved")))))
		return errors.Join(j.CompleteIn(ctx, tx.Tx), tx.Commit())
	}).drain()
	h.expectResult(id, "2")
	h.equal("runs, and jobs added", []any{runs.count("write"), len(h.list(weir.Filter{Queues: []string{"unserved"}}))},
		[]any{2, 2})
}

func stepsSurviveKills(h *harness) {
	const jobs = 20
	patient := weir.MaxStalls(100)
	var ids []int64
	for i := range jobs {
		ids = append(ids, h.add("parent", patient, weir.Delay(time.Duration(i)*100*time.Millisecond)))
	}
	var returned, repeated recorder // steps that have returned, and those that have run again after that
	handle := func(ctx context.Context, j *job) error {
		if j.Args == "child" {
			return j.SetResult("child")
		}
		for _, name := range []string{"first", "second"} {
			word := fmt.Sprint(j.ID, name)
			_, err := weir.Step(ctx, name, func(ctx context.Context) (bool, error) {
				if returned.count(word) > 0 {
					repeated.record(word)
				}
				return true, work(ctx, 20*time.Millisecond)
			})
			if err != nil {
				return err
			}
			returned.record(word)
			if err := weir.Sleep(ctx, "after "+name, 100*time.Millisecond); err != nil {
				return err
			}
		}
		child, err := weir.Call[string](ctx, "child", kind.Spec("child", patient, weir.Queue("second")))
		if err != nil {
			return err
		}
		signal, err := weir.Receive[string](ctx, "signal", 0)
		return errors.Join(err, j.SetResult(child+" "+signal))
	}
	var signals sync.WaitGroup
	signals.Go(func() {
		for _, id := range ids {
			time.Sleep(150 * time.Millisecond)
			if err := h.client.Signal(h.ctx, id, "signal", "signal"); err != nil {
				h.Error(err)
			}
		}
	})
	h.churn(30, func() *worker { return h.workerOn(flowQueues, 4, handle) })
	signals.Wait()
	h.workerOn(flowQueues, 4, handle).drain()

	for _, id := range ids {
		h.expectResult(id, "child signal")
	}
	h.equal("steps that ran again", repeated.String(), "")
	h.equal("jobs", len(h.list(weir.Filter{})), 2*jobs)
}
