package guide

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

var notify = weir.Define[Mail]("notify").Formerly("send_mail")

func TestRename(t *testing.T) {
	job, err := weirtest.Run(t, notify.Handle(func(ctx context.Context, job *weir.Job[Mail]) error {
		return deliver(ctx, job.Args)
	}), sendMail.Spec(Mail{To: "ada@example.com"}))
	if err != nil || job.State != weir.Succeeded {
		t.Errorf("the job is %s, with %v", job.State, err)
	}
}

func TestLastAttempt(t *testing.T) {
	h := weirtest.New(t, &weir.Config{MaxPayload: 4096})
	busy := sendMail.Handle(func(context.Context, *weir.Job[Mail]) error { return errMailboxFull })

	job, err := h.Run(busy, sendMail.Spec(Mail{To: "ada@example.com"}), weirtest.Attempt(10))
	if job.State != weir.Failed || !errors.Is(err, errMailboxFull) {
		t.Errorf("the job is %s, with %v", job.State, err)
	}
}

var refund = weir.Define[int]("refund")

func refunder(pay func(context.Context) (string, error)) weir.Handler {
	return refund.Handle(func(ctx context.Context, _ *weir.Job[int]) error {
		if isApproved, err := weir.Receive[bool](ctx, "approval", 72*time.Hour); err != nil || !isApproved {
			return err
		}
		if _, err := weir.Step(ctx, "pay", pay); err != nil {
			return err
		}
		return weir.Sleep(ctx, "settle", 48*time.Hour)
	})
}

func TestRefundIsPaidOnce(t *testing.T) {
	payments := 0
	handler := refunder(func(context.Context) (string, error) {
		payments++
		return "receipt", nil
	})
	h := weirtest.New(t, nil)

	job, err := h.Run(handler, refund.Spec(40), weirtest.Signal("approval", true), weirtest.CrashAfter("pay"))
	if !errors.Is(err, weirtest.ErrCrashed) {
		t.Fatalf("got %v, want a crash", err)
	}
	job, err = h.Resume(handler, job.ID, weirtest.SkipSleeps())
	if job.State != weir.Succeeded || payments != 1 {
		t.Errorf("the job is %s, with %v, after %d payments", job.State, err, payments)
	}
}

func TestNoMailAfterARollback(t *testing.T) {
	q := weirtest.NewClient(t, nil)
	tx := weirtest.Begin()
	if _, err := sendMail.Enqueue(t.Context(), q.In(tx.Tx), Mail{To: "ada@example.com"}); err != nil {
		t.Fatal(err)
	}
	if err := tx.Rollback(); err != nil {
		t.Fatal(err)
	}
	if jobs := weirtest.Enqueued(t, q, sendMail); len(jobs) > 0 {
		t.Errorf("enqueued %+v", jobs)
	}
}
