package guide

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

var webhook = weir.Define[string]("webhook")

func shape(ctx context.Context, q *weir.Client) error {
	return errors.Join(
		q.SetQueue(ctx, "webhook", weir.QueueSettings{KeyConcurrency: 5, KeyMaxBacklog: 10_000}),
		q.SetKey(ctx, "webhook", "acme", weir.KeySettings{Weight: 3, Rate: weir.Rate{Count: 600, Per: time.Minute}}),
	)
}

func post(context.Context, string) (int, error) { return http.StatusTooManyRequests, nil }

var caller = webhook.Handle(func(ctx context.Context, job *weir.Job[string]) error {
	status, err := post(ctx, job.Args)
	if status == http.StatusTooManyRequests {
		return weir.SnoozeKey(time.Minute)
	}
	return err
})

func TestTenantThatIsToldToSlowDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, nil)
		_, err := webhook.Enqueue(t.Context(), q, "https://example.com", weir.Key("acme"))
		working, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		w := weir.Worker{Client: q, Handlers: []weir.Handler{caller}}
		if err := errors.Join(err, shape(t.Context(), q), w.Run(working)); err != nil {
			t.Fatal(err)
		}

		acme, err := q.Key(t.Context(), "webhook", "acme")
		if err != nil || acme.InForce.Concurrency != 5 || len(acme.Blocked) != 1 || acme.Blocked[0].Cause != weir.CauseKeySnoozed {
			t.Errorf("the key is %+v, %v", acme, err)
		}
	})
}
