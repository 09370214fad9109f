package weirtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/weirtest"
)

var order = weir.Define[int]("order")

// orderer takes a step of each type, and notes in ran the steps that it runs.
func orderer(ran *[]string) weir.Handler {
	return order.Handle(func(ctx context.Context, job *weir.Job[int]) error {
		note := func(name string) func(context.Context) (int, error) {
			return func(context.Context) (int, error) {
				*ran = append(*ran, name)
				return job.Args, nil
			}
		}
		if _, err := weir.Step(ctx, "charge", note("charge")); err != nil {
			return err
		}
		tx := weirtest.Begin()
		if _, err := weir.StepIn(ctx, tx.Tx, "book", note("book")); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		if err := tx.Commit(); err != nil {
			return err
		}
		if _, err := weir.Step(ctx, "pack", note("pack")); err != nil {
			return err
		}
		approver, err := weir.Receive[string](ctx, "approval", 72*time.Hour)
		if err != nil {
			return err
		}
		if err := weir.Sleep(ctx, "cool-off", 30*24*time.Hour); err != nil {
			return err
		}
		half, err := weir.Call[int](ctx, "half", halve.Spec(job.Args))
		if err != nil {
			return err
		}
		return job.SetResult(fmt.Sprint(approver, half))
	})
}

var allGoesWell = []weirtest.Option{weirtest.Signal("approval", "ann"), weirtest.SkipSleeps(), weirtest.Children(halver)}

func expect(t *testing.T, job *weir.JobInfo, err error, state weir.State, wantErr error) {
	t.Helper()
	if job.State != state || !errors.Is(err, wantErr) {
		t.Fatalf("the job is %s, with %v; want %s, with %v", job.State, err, state, wantErr)
	}
}

func TestACrashAfterAnyStepRepeatsNone(t *testing.T) {
	for i, step := range []string{"charge", "book", "pack", "approval", "cool-off", "half"} {
		t.Run(step, func(t *testing.T) {
			var ran []string
			h := weirtest.New(t, nil)
			job, err := h.Run(orderer(&ran), order.Spec(8), append(allGoesWell, weirtest.CrashAfter(step))...)
			expect(t, job, err, weir.Ready, weirtest.ErrCrashed)
			live.Equal(t, "steps recorded and run, stalls and attempts",
				[]int{len(job.Steps), len(ran), job.Stalls, job.AttemptsSpent}, []int{i + 1, min(i+1, 3), 1, 0})

			job, err = h.Resume(orderer(&ran), job.ID, allGoesWell...)
			expect(t, job, err, weir.Succeeded, nil)
			live.Equal(t, "result", string(job.Result), `"ann4"`)
			live.Equal(t, "steps run", ran, []string{"charge", "book", "pack"})
		})
	}
}

func TestAJobStaysParkedUntilAnOptionEndsItsWait(t *testing.T) {
	h := weirtest.New(t, nil)
	handler := orderer(new([]string))
	job, err := h.Run(handler, order.Spec(7, weir.Delay(time.Hour)))
	for i, waitsIn := range []string{"approval", "cool-off", "half"} {
		expect(t, job, err, weir.Scheduled, nil)
		live.Equal(t, "the last step", job.Steps[len(job.Steps)-1].Name, waitsIn)
		job, err = h.Resume(handler, job.ID, allGoesWell[i])
	}
	expect(t, job, err, weir.Scheduled, errOdd)

	job, err = h.Run(handler, order.Spec(8), weirtest.TimeOut("approval"))
	expect(t, job, err, weir.Failed, weir.ErrNoSignal)
}

func TestConfigAndAttempt(t *testing.T) {
	var seen []string
	h := weirtest.New(t, &weir.Config{
		Middleware: []weir.Middleware{{Run: func(ctx context.Context, run *weir.Run, next weir.RunFunc) error {
			seen = append(seen, fmt.Sprint("attempt ", run.Attempt))
			return next(ctx, run)
		}}},
		OnEvent: func(e weir.Event) {
			if e.Err != nil {
				seen = append(seen, string(e.Type))
			}
		},
	})
	job, err := h.Run(halver, halve.Spec(7, weir.Backoff(time.Hour)), weirtest.Attempt(24))
	expect(t, job, err, weir.Scheduled, errOdd)
	job, err = h.Resume(halver, job.ID)
	expect(t, job, err, weir.Failed, errOdd)
	live.Equal(t, "seen", strings.Join(seen, ", "), "attempt 24, retrying, attempt 25, failed")
}

func TestOnlyTheChosenJobRuns(t *testing.T) {
	h := weirtest.New(t, nil)
	_, err := halve.Enqueue(t.Context(), h, 1)
	live.Equal(t, "error", err, nil)
	handler := halve.HandleBatch(weir.Batch{}, func(_ context.Context, jobs []*weir.BatchJob[int]) error {
		return jobs[0].Then(halve.Spec(len(jobs) + jobs[0].Args))
	})
	job, err := h.Run(handler, halve.Spec(2))
	expect(t, job, err, weir.Succeeded, nil)
	live.Equal(t, "waiting", waiting(t, h.Client), []int{1, 3})

	weirtest.Drain(t, h.Client, halve.Handle(func(context.Context, *weir.Job[int]) error { return nil }))
	live.Equal(t, "waiting after a drain", waiting(t, h.Client), []int{})
}

func waiting(t *testing.T, q *weir.Client) (args []int) {
	for _, job := range weirtest.Enqueued(t, q, halve) {
		args = append(args, job.Args)
	}
	return args
}

func TestATransactionTakesEffectWhenItCommits(t *testing.T) {
	q, ctx := weirtest.NewClient(t, nil), t.Context()
	fill := func() *weirtest.Tx {
		tx := weirtest.Begin()
		first, err1 := halve.Enqueue(ctx, q.In(tx.Tx), 2, weir.Unique("u"), weir.Group("g"))
		again, err2 := halve.Enqueue(ctx, q.In(tx.Tx), 3, weir.Unique("u"))
		_, err3 := halve.Enqueue(ctx, q.In(tx.Tx), 4, weir.After(first.ID), weir.Group("g"))
		live.Equal(t, "errors", errors.Join(err1, err2, err3, q.Groups("").CloseIn(ctx, tx.Tx, "g", halve.Spec(6))), nil)
		live.Equal(t, "a duplicate", again, weir.Receipt{ID: first.ID, Outcome: weir.Skipped})
		_, err := halve.Enqueue(ctx, q.In(tx.Tx), 5, weir.Group("g"))
		live.Equal(t, "a late member is refused", errors.Is(err, weir.ErrGroupClosed), true)
		live.Equal(t, "waiting before the commit", waiting(t, q), []int{})
		return tx
	}
	live.Equal(t, "rollback", fill().Rollback(), nil)
	tx, rival := fill(), fill()
	live.Equal(t, "commit", tx.Commit(), nil)
	live.Equal(t, "a commit that comes second is refused", errors.Is(rival.Commit(), weir.ErrGroupClosed), true)
	live.WantError(t, tx.Rollback(), "already")
	live.Equal(t, "waiting", waiting(t, q), []int{2, 4})

	weirtest.Drain(t, q, halver)
	final, err := weir.Result[int](ctx, q, 10)
	live.Equal(t, "the final job", []any{final, err}, []any{3, nil})

	_, err = halve.Enqueue(ctx, q.In(store.NewTx("of a database")), 8)
	live.Equal(t, "in another store's transaction", []any{waiting(t, q), err}, []any{[]int{8}, nil})
}

func TestCompleteIn(t *testing.T) {
	h := weirtest.New(t, nil)
	handler := order.Handle(func(ctx context.Context, job *weir.Job[int]) error {
		tx := weirtest.Begin()
		_, err := halve.Enqueue(ctx, h.In(tx.Tx), job.Attempt)
		if err := errors.Join(err, job.SetResult("done"), job.CompleteIn(ctx, tx.Tx)); err != nil {
			return err
		}
		if job.Attempt == 1 {
			return errors.Join(tx.Rollback(), errOdd)
		}
		return errors.Join(tx.Commit(), errOdd)
	})
	job, err := h.Run(handler, order.Spec(0))
	expect(t, job, err, weir.Scheduled, errOdd)
	job, _ = h.Resume(handler, job.ID)
	live.Equal(t, "state, result and jobs added", []any{job.State, string(job.Result), waiting(t, h.Client)},
		[]any{weir.Succeeded, `"done"`, []int{2}})
}
