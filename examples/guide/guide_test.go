// Package guide holds the code of docs/guide.md and the pages beside it, so that it is compiled and run.
package guide

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/store/sqlite"
	"github.com/weir/weir/weirtest"
)

type Mail struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
}

var sendMail = weir.Define[Mail]("send_mail", weir.Attempts(10), weir.Timeout(time.Minute))

var (
	errNoSuchAddress = errors.New("no such address")
	errMailboxFull   = errors.New("mailbox full")
)

func deliver(_ context.Context, m Mail) error {
	if m.To == "nobody" {
		return errNoSuchAddress
	}
	return nil
}

var mailer = sendMail.Handle(func(ctx context.Context, job *weir.Job[Mail]) error {
	err := deliver(ctx, job.Args)
	switch {
	case errors.Is(err, errNoSuchAddress):
		return weir.Permanent(err)
	case errors.Is(err, errMailboxFull):
		return weir.RetryAfter(time.Hour, err)
	}
	return err
})

func remind(ctx context.Context, q *weir.Client, tenant string, mail Mail) (int64, error) {
	receipt, err := sendMail.Enqueue(ctx, q, mail, weir.Key(tenant), weir.Delay(24*time.Hour))
	return receipt.ID, err
}

func newsletter(ctx context.Context, q *weir.Client, tenant string, addresses []string) error {
	var specs []weir.Spec
	for _, to := range addresses {
		specs = append(specs, sendMail.Spec(Mail{To: to, Subject: "News"}, weir.Key(tenant)))
	}
	_, err := q.Enqueue(ctx, specs...)
	return err
}

func signUp(ctx context.Context, db *sql.DB, q *weir.Client, address string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO users (address) VALUES (?)", address); err != nil {
		return err
	}
	if _, err := sendMail.Enqueue(ctx, q.In(sqlite.Tx(tx)), Mail{To: address, Subject: "Welcome"}); err != nil {
		return err
	}
	return tx.Commit()
}

func work(ctx context.Context, q *weir.Client) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	w := weir.Worker{Client: q, Concurrency: 50, Handlers: []weir.Handler{mailer}}
	return w.Run(ctx)
}

func retryBounces(ctx context.Context, q *weir.Client, tenant string) (int, error) {
	return q.Apply(ctx, weir.Bulk{
		Action: weir.ActionRetry,
		Filter: weir.Filter{Keys: []string{tenant}, Error: "no such address"},
	})
}

type tenantKey struct{}

var config = &weir.Config{
	Middleware: []weir.Middleware{{
		Run: func(ctx context.Context, run *weir.Run, next weir.RunFunc) error {
			return next(context.WithValue(ctx, tenantKey{}, run.Key), run)
		},
	}},
	OnEvent: func(e weir.Event) {
		if e.Type == weir.EventSucceeded {
			slog.Debug("done", "kind", e.Kind, "waited", e.Waited, "ran", e.Ran)
		}
	},
}

func TestNewsletter(t *testing.T) {
	q := weirtest.NewClient(t, nil)
	if err := newsletter(t.Context(), q, "acme", []string{"ada@example.com", "nobody"}); err != nil {
		t.Fatal(err)
	}
	if jobs := weirtest.Enqueued(t, q, sendMail); len(jobs) != 2 || jobs[1].Args.To != "nobody" {
		t.Errorf("enqueued %+v", jobs)
	}

	job, err := weirtest.Run(t, mailer, sendMail.Spec(Mail{To: "nobody"}))
	if job.State != weir.Failed || !errors.Is(err, errNoSuchAddress) {
		t.Errorf("the job is %s, with %v", job.State, err)
	}
}

func TestOnSQLite(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "app.db")
	db, err := sql.Open("sqlite", "file:"+path+"?_txlock=immediate&_busy_timeout=30000")
	check(err)
	defer db.Close()
	_, err = db.Exec("CREATE TABLE users (address TEXT)")
	check(err)
	store, err := sqlite.Wrap(ctx, db)
	check(err)
	defer store.Close()
	q := weir.New(store, config)

	check(signUp(ctx, db, q, "ada@example.com"))
	id, err := remind(ctx, q, "acme", Mail{To: "nobody"})
	check(err)
	check(q.Retry(ctx, id))

	working, stop := context.WithCancel(ctx)
	go func() {
		q.Wait(working, id)
		stop()
	}()
	check(work(working, q))

	retried, err := retryBounces(ctx, q, "acme")
	check(err)
	stats, err := q.Stats(ctx)
	check(err)
	if retried != 1 || stats[0].Succeeded != 1 || stats[0].Ready != 1 {
		t.Errorf("retried %d, and the stats are %+v", retried, stats)
	}
}
