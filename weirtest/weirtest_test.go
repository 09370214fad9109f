package weirtest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

var (
	halve  = weir.Define[int]("halve", weir.Backoff(0))
	errOdd = errors.New("odd")

	halver = halve.Handle(func(_ context.Context, job *weir.Job[int]) error {
		if job.Args%2 != 0 {
			return errOdd
		}
		return job.SetResult(job.Args / 2)
	})
)

func TestRun(t *testing.T) {
	job, err := weirtest.Run(t, halver, halve.Spec(8, weir.Delay(time.Hour)))
	if err != nil || job.State != weir.Succeeded || string(job.Result) != "4" {
		t.Errorf("got %+v, %v", job, err)
	}

	job, err = weirtest.Run(t, halver, halve.Spec(7))
	if !errors.Is(err, errOdd) || job.State != weir.Ready || job.AttemptsSpent != 1 {
		t.Errorf("got %+v, %v", job, err)
	}

	_, err = weirtest.Run(t, halver, weir.Define[int]("other").Spec(1))
	if err == nil {
		t.Error("a job of another kind gave no error")
	}
}

func TestEnqueuedAndDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, nil)
		_, err := q.Enqueue(t.Context(),
			halve.Spec(2, weir.Key("acme")), weir.Define[int]("other").Spec(3), halve.Spec(4, weir.Delay(time.Minute)))
		if err != nil {
			t.Fatal(err)
		}
		jobs := weirtest.Enqueued(t, q, halve)
		if len(jobs) != 2 || jobs[0].Args != 2 || jobs[0].Key != "acme" || jobs[1].Args != 4 {
			t.Fatalf("enqueued: %+v", jobs)
		}

		weirtest.Drain(t, q, halver)
		if left := weirtest.Enqueued(t, q, halve); len(left) != 0 {
			t.Errorf("left after a drain: %+v", left)
		}
	})
}

func TestHandlersCanCorrectCostsAndSnoozeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		isBanned := true
		handler := halve.Handle(func(_ context.Context, job *weir.Job[int]) error {
			job.SetCost("llm", job.Args)
			if isBanned {
				isBanned = false
				return weir.SnoozeLimit("llm", time.Minute)
			}
			return nil
		})
		spec := halve.Spec(8, weir.Cost("llm", 2))

		// The store of Run has no such limit, so only the job is snoozed.
		job, err := weirtest.Run(t, handler, spec)
		if err != nil || job.State != weir.Scheduled || job.AttemptsSpent != 0 {
			t.Errorf("got %+v, %v", job, err)
		}

		isBanned = true
		q := weirtest.NewClient(t, nil)
		err = errors.Join(
			q.SetLimit(t.Context(), "llm", weir.LimitSettings{Concurrency: 2}),
			q.SetQueue(t.Context(), "halve", weir.QueueSettings{Uses: []string{"llm"}}),
		)
		if _, enqueueErr := q.Enqueue(t.Context(), spec, spec); err != nil || enqueueErr != nil {
			t.Fatal(err, enqueueErr)
		}
		began := time.Now()
		weirtest.Drain(t, q, handler)
		if left := weirtest.Enqueued(t, q, halve); len(left) > 0 || time.Since(began) < time.Minute {
			t.Errorf("%d jobs are left after %v", len(left), time.Since(began))
		}
	})
}
