package guide

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

func setPlans(ctx context.Context, q *weir.Client) error {
	return errors.Join(
		q.SetPlan(ctx, weir.DefaultPlan, weir.PlanSettings{Concurrency: 2, MaxBacklog: 10_000}),
		q.SetPlan(ctx, "pro", weir.PlanSettings{Weight: 3, Concurrency: 10}),
		q.SetTenant(ctx, "acme", weir.TenantSettings{Plan: "pro"}),
	)
}

var errRateLimited = errors.New("too many requests")

func complete(_ context.Context, prompt string) (tokens int, err error) {
	if prompt == "one too many" {
		return 0, errRateLimited
	}
	return 900, nil
}

var summarize = weir.Define[string]("summarize")

func shareQuota(ctx context.Context, q *weir.Client) error {
	return errors.Join(
		q.SetLimit(ctx, "llm", weir.LimitSettings{Rate: weir.Rate{Count: 90_000, Per: time.Minute}}),
		q.SetQueue(ctx, "summarize", weir.QueueSettings{Uses: []string{"llm"}}),
	)
}

var summarizer = summarize.Handle(func(ctx context.Context, job *weir.Job[string]) error {
	tokens, err := complete(ctx, job.Args)
	if errors.Is(err, errRateLimited) {
		return weir.SnoozeLimit("llm", 30*time.Second)
	}
	job.SetCost("llm", tokens)
	return err
})

func TestAQuotaThatIsUsedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		q := weirtest.NewClient(t, nil)
		if err := errors.Join(setPlans(ctx, q), shareQuota(ctx, q)); err != nil {
			t.Fatal(err)
		}
		for _, prompt := range []string{"first", "one too many", "last"} {
			if _, err := summarize.Enqueue(ctx, q, prompt, weir.Key("acme"), weir.Cost("llm", 1200)); err != nil {
				t.Fatal(err)
			}
		}
		working, stop := context.WithTimeout(ctx, 20*time.Second)
		defer stop()
		w := weir.Worker{Client: q, Handlers: []weir.Handler{summarizer}}
		if err := w.Run(working); err != nil {
			t.Fatal(err)
		}
		tenant, err := q.Tenant(ctx, "acme")
		if err != nil || tenant.Ready != 1 || tenant.Scheduled != 1 {
			t.Errorf("got %+v and %v, want one job snoozed and one held", tenant, err)
		}
	})
}
