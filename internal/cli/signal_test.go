package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir"
	"github.com/weir/weir/store/remote"
)

// drainOrders is the script command "orders". It works off jobs that have steps, which only a Go handler can take.
func drainOrders(ts *testscript.TestScript, _ bool, _ []string) {
	pack := weir.Define[struct{}]("pack")
	order := func(ctx context.Context, job *weir.Job[struct{}]) error {
		receipt, err := weir.Step(ctx, "charge", func(context.Context) (string, error) {
			return fmt.Sprint("receipt ", job.ID), nil
		})
		if err != nil {
			return err
		}
		if _, err := weir.Call[struct{}](ctx, "pack", pack.Spec(struct{}{})); err != nil {
			return err
		}
		isApproved, err := weir.Receive[bool](ctx, "approval", 0)
		if err != nil {
			return err
		}
		if !isApproved {
			return weir.Permanent(errors.New("not approved"))
		}
		return job.SetResult(receipt)
	}

	ctx := context.Background()
	s, err := openScriptsStore(ctx, ts)
	ts.Check(err)
	c := weir.New(s, &weir.Config{Logger: slog.New(slog.DiscardHandler)})
	w := weir.Worker{Client: c, Handlers: []weir.Handler{
		weir.Define[struct{}]("order").Handle(order),
		pack.Handle(func(context.Context, *weir.Job[struct{}]) error { return nil }),
	}}
	ts.Check(errors.Join(w.Drain(ctx), s.Close()))
}

func openScriptsStore(ctx context.Context, ts *testscript.TestScript) (weir.Store, error) {
	if token := ts.Getenv("WEIR_TOKEN"); token != "" {
		return remote.Open(ctx, ts.Getenv("WEIR_STORE"), remote.Token(token))
	}
	return openStore(ctx, ts.Getenv("WEIR_STORE"))
}
