package postgres_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testserver"
	"github.com/weir/weir/store/postgres"
)

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	role := newPlace(server(t)).role
	pooler, err := server(t).StartPgBouncer(role)
	testserver.Require(t, err)
	t.Cleanup(func() { check(pooler.Close()) })
	at := place{role, pooler.URL}
	check(postgres.Migrate(t.Context(), at.url()))

	// Each worker has a store of its own, so it hears nothing from this process.
	q, _ := client(t, at.url())
	var logs []*diary
	for range 3 {
		c, log := client(t, at.url())
		logs = append(logs, log)
		work(t, weir.Worker{Client: c}, func(ctx context.Context, j *weir.Job[string]) error {
			switch j.Args {
			case "endless":
				<-ctx.Done()
			case "completed":
				return pgx.BeginFunc(ctx, at.connect(t), func(tx pgx.Tx) error { return j.CompleteIn(ctx, postgres.Tx(tx)) })
			}
			return errors.Join(ctx.Err(), j.SetResult(j.Args))
		})
	}

	tx := begin(t, at, "")
	inTx := add(t, q.In(postgres.Tx(tx)), "in a transaction")
	check(tx.Commit(t.Context()))
	equal(t, "result", must(weir.Result[string](t.Context(), q, inTx)), "in a transaction")
	awaitState(t, q, add(t, q, "completed"), weir.Succeeded)

	endless := add(t, q, "endless")
	awaitState(t, q, endless, weir.Running)
	check(q.Cancel(t.Context(), endless))
	awaitState(t, q, endless, weir.Cancelled)

	check(q.PauseKey(t.Context(), "q", "held"))
	held := add(t, q, "held", weir.Key("held"))
	for range 50 {
		awaitState(t, q, add(t, q, "free"), weir.Succeeded)
	}
	equal(t, "the paused job", must(q.Get(t.Context(), held)).State, weir.Ready)
	check(q.ResumeKey(t.Context(), "q", "held"))
	awaitState(t, q, held, weir.Succeeded)

	for _, log := range logs {
		if text := log.String(); !strings.Contains(text, "polling for jobs") || strings.Count(text, "\n") != 1 {
			t.Errorf("want one line, about polling, and the log has:\n%s", text)
		}
	}
}
