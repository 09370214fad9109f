package server_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func drainMail(t *testing.T, s weir.Store, run func(context.Context, *weir.Job[string]) error, queues ...string) {
	t.Helper()
	worker := weir.Worker{Client: quietClient(s), Handlers: []weir.Handler{mail.Handle(run)}, Queues: queues}
	live.Equal(t, "the drain", worker.Drain(t.Context()), nil)
}

func TestFinalJobsMustFitAtTheClose(t *testing.T) {
	for _, path := range []string{"queues/mail", "queues/mail/keys/acme", "tenants/acme"} {
		withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
			const closing = `POST /v1/groups/%s/close?key=acme {"jobs":[{"kind":"mail"},{"kind":"mail"}]}`
			must(mail.Enqueue(t.Context(), quietClient(w.db), "", weir.Key("acme")))
			drainMail(t, w.db, func(ctx context.Context, _ *weir.Job[string]) error {
				_, err := weir.Receive[string](ctx, "parks", 0)
				return err
			})
			w.as("admin").Do(`PATCH /v1/%s {"max_backlog":2}`, path).Is(200)

			w.as("producer").Do(closing, "first").Is(204)
			w.as("producer").Do(closing, "first").Is(204)
			w.as("producer").Do(closing, "second").Is(429, "backlog_full")
			err := quietClient(open("mailer")).Groups("acme").Close(t.Context(), "second", mail.Spec(""))
			_, isFull := errors.AsType[*weir.BacklogError](err)
			live.Equal(t, "refused over the wire", isFull, true)
			w.as("admin").Do("GET /v1/groups/second?key=acme").Is(404)
			w.as("admin").Do(closing, "second").Is(204)
		})
	}
}

func TestOnlyARunningMemberAddsToAClosedGroupOverTheWire(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		producer := quietClient(open("producer"))
		join := func(ctx context.Context, group string) error {
			_, err := producer.Enqueue(ctx, mail.Spec("", weir.Group(group), weir.Queue("later")))
			return err
		}
		as := func(id int64, group string) context.Context {
			member := flow.RunningMember{ID: id, Group: flow.GroupRef{Name: group}}
			return context.WithValue(t.Context(), flow.MemberKey{}, member)
		}
		id := must(mail.Enqueue(t.Context(), producer, "", weir.Group("g"))).ID
		for _, group := range []string{"g", "h"} {
			live.Equal(t, "the close", producer.CloseGroup(t.Context(), group), nil)
		}
		for _, claimed := range []int64{0, id, 99} {
			live.Equal(t, "refused", errors.Is(join(as(claimed, "g"), "g"), weir.ErrGroupClosed), true)
		}
		var ownErr, otherErr error
		drainMail(t, w.db, func(ctx context.Context, _ *weir.Job[string]) error {
			ownErr = join(ctx, "g")
			otherErr = join(as(id, "h"), "h")
			return nil
		})
		live.Equal(t, "its own group", ownErr, nil)
		live.Equal(t, "another group is refused", errors.Is(otherErr, weir.ErrGroupClosed), true)
	})
}

func TestAConfinedTokenWaitsOnlyForItsOwnLabels(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		ctx := t.Context()
		hidden := linked("", flow.Links{Label: "a", Call: "c"})
		hidden.Queue = "sms"
		must(store.Of(open("admin")).Enqueue(ctx, store.Tx{}, []store.Spec{hidden}))
		time.Sleep(2 * time.Second)

		mailer := store.Of(open("mailer"))
		waiter := linked("", flow.Links{AfterLabels: []string{"a"}, Call: "c"})
		_, err := mailer.Enqueue(ctx, store.Tx{}, []store.Spec{waiter})
		live.WantError(t, err, "no job of the call has the label")
		final := []flow.Job{flow.JobOf(&waiter)}
		err = flow.ServiceOf(mailer, nil).CloseGroup(ctx, store.Tx{}, flow.GroupRef{Name: "g"}, final)
		live.WantError(t, err, "no job of the call has the label")

		must(mailer.Enqueue(ctx, store.Tx{}, []store.Spec{linked("", flow.Links{Label: "a", Call: "c"}), waiter}))
		drainMail(t, open("worker"), func(_ context.Context, j *weir.Job[string]) error {
			if j.ID != 3 {
				return nil
			}
			return j.Then(mail.Spec("", weir.Label("b")), mail.Spec("", weir.AfterLabel("b")))
		})
		for _, id := range []int{3, 5} {
			w.as("admin").Do("GET /v1/jobs/%d", id).Is(200, `"state":"succeeded"`)
		}
	})
}

func TestAHiddenChildsResultIsHidden(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, _ func(string) weir.Store) {
		must(mail.Enqueue(t.Context(), quietClient(w.db), "parent"))
		drainMail(t, w.db, func(ctx context.Context, j *weir.Job[string]) error {
			if j.Args != "parent" {
				return j.SetResult("from " + j.Queue)
			}
			_, mailErr := weir.Call[string](ctx, "shown", mail.Spec(""))
			_, smsErr := weir.Call[string](ctx, "hidden", mail.Spec("", weir.Queue("sms")))
			return errors.Join(mailErr, smsErr)
		}, "mail", "sms")
		w.as("admin").Do("GET /v1/jobs/1").Is(200, "from mail", "from sms")
		shown := w.as("mailer").Do("GET /v1/jobs/1").Is(200, "from mail").Body.String()
		live.Equal(t, "the hidden result is shown", strings.Contains(shown, "from sms"), false)
	})
}

func TestSealedFinalJobsAreOnlyForRepeatingAClose(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, _ world, open func(string) weir.Store) {
		ctx := t.Context()
		producer := weir.New(open("producer"), &weir.Config{Codec: must(weir.AESGCM(bytes.Repeat([]byte{1}, 32)))})
		must(mail.Enqueue(ctx, producer, "", weir.Group("g")))
		for range 2 {
			live.Equal(t, "the close", producer.CloseGroup(ctx, "g", mail.Spec("", weir.Queue("sms"))), nil)
		}
		for _, name := range []string{"reader", "mailer"} {
			group := must(flow.ServiceOf(store.Of(open(name)), nil).Group(ctx, flow.GroupRef{Name: "g"}, true))
			live.Equal(t, "payloads for "+name, len(group.SealedFinal), 0)
		}
	})
}
