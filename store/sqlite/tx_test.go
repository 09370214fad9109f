package sqlite_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/store/sqlite"
)

// application returns a database with a table of its own, and weir in it.
func application(t *testing.T, options string) (*sql.DB, *weir.Client) {
	db := connect(t, newPath(t)+options)
	must(db.Exec("CREATE TABLE orders (item TEXT)"))
	s := must(sqlite.Wrap(t.Context(), db))
	t.Cleanup(func() { check(s.Close()) })
	return db, weir.New(s, nil)
}

func TestJobsShareTheFateOfTheirTransaction(t *testing.T) {
	db, q := application(t, "?_busy_timeout=60000")
	ran := make(chan string, 2)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	w := weir.Worker{Client: q, Handlers: []weir.Handler{note.Handle(func(_ context.Context, j *weir.Job[string]) error {
		ran <- j.Args
		return nil
	})}}
	go func() { done <- w.Run(ctx) }()

	for _, item := range []string{"rolled back", "committed"} {
		tx := must(db.Begin())
		must(tx.Exec("INSERT INTO orders VALUES (?)", item))
		must(note.Enqueue(ctx, q.In(sqlite.Tx(tx)), item, weir.Key(item)))
		if got := payloads(t, q); got != "" {
			t.Errorf("before the commit there are jobs: %s", got)
		}
		if item == "committed" {
			check(tx.Commit())
		} else {
			check(tx.Rollback())
		}
	}
	if got := <-ran; got != "committed" {
		t.Errorf("ran %q", got)
	}
	stop()
	check(<-done)
	if s := must(q.Stats(t.Context()))[0]; s.Ready != 0 || s.Succeeded != 1 || payloads(t, q) != "committed" {
		t.Errorf("stats are %+v, and jobs %q", s, payloads(t, q))
	}
}

func TestFailedEnqueueLeavesTheTransactionUsable(t *testing.T) {
	db, q := application(t, "")
	must(db.Exec("CREATE TRIGGER fault BEFORE INSERT ON weir_ready BEGIN SELECT raise(FAIL, 'planted'); END"))
	tx := must(db.Begin())
	must(tx.Exec("INSERT INTO orders VALUES ('kept')"))
	_, err := note.Enqueue(t.Context(), q.In(sqlite.Tx(tx)), "half written")
	wantError(t, err, "planted")
	check(tx.Commit())

	if orders, jobs := scalar[int](db, "SELECT count(*) FROM orders"), scalar[int](db, "SELECT count(*) FROM weir_job"); orders != 1 || jobs != 0 {
		t.Errorf("got %d orders and %d jobs, want 1 and 0", orders, jobs)
	}
}

func TestTransactionWaitsForTheLock(t *testing.T) {
	db, q := application(t, "") // with no busy timeout of its own
	other := must(db.Begin())
	must(other.Exec("INSERT INTO orders VALUES ('other')"))
	time.AfterFunc(50*time.Millisecond, func() { check(other.Commit()) })

	tx := must(db.Begin())
	must(note.Enqueue(t.Context(), q.In(sqlite.Tx(tx)), "a"))
	check(tx.Commit())
	if got := payloads(t, q); got != "a" {
		t.Errorf("jobs: %s", got)
	}
}

func TestTransactionMistakesAreNamed(t *testing.T) {
	db, q := application(t, "")
	enqueue := func(tx weir.Tx) error {
		_, err := note.Enqueue(t.Context(), q.In(tx), "a")
		return err
	}

	stale := must(db.Begin())
	check(stale.QueryRow("SELECT count(*) FROM orders").Scan(new(int)))
	must(note.Enqueue(t.Context(), q, "meanwhile"))
	wantError(t, enqueue(sqlite.Tx(stale)), "_txlock=immediate")
	check(stale.Rollback())
	wantError(t, enqueue(sqlite.Tx(stale)), "already been committed or rolled back")

	elsewhere := must(connect(t, newPath(t)).Begin())
	wantError(t, enqueue(sqlite.Tx(elsewhere)), "not on the store's file")
	check(elsewhere.Rollback())
	wantError(t, enqueue(sqlite.Tx(nil)), "nil")
	wantError(t, enqueue(weir.Tx{}), "invalid transaction: it is empty")
}

func TestATransactionThatHasTheLastConnectionAddsJobs(t *testing.T) {
	db, q := application(t, "?_busy_timeout=60000")
	db.SetMaxOpenConns(2)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tx := must(db.BeginTx(ctx, nil))
	must(tx.Exec("INSERT INTO orders VALUES ('anvil')"))
	if _, err := q.In(sqlite.Tx(tx)).Enqueue(ctx, note.Spec("plain"), note.Spec("urgent", weir.Urgent())); err != nil {
		t.Fatal(err)
	}
	check(tx.Commit())
	if got := payloads(t, q); !strings.Contains(got, "plain") || !strings.Contains(got, "urgent") {
		t.Errorf("the jobs are %s", got)
	}
}

func TestWrapLeavesThePoolAsItWas(t *testing.T) {
	db := connect(t, newPath(t)+"?_busy_timeout=1234")
	db.SetMaxOpenConns(1)
	_, err := sqlite.Wrap(t.Context(), db)
	wantError(t, err, "SetMaxOpenConns")

	db.SetMaxOpenConns(2)
	check(must(sqlite.Wrap(t.Context(), db)).Close())
	var timeouts []string
	for range 2 {
		conn := must(db.Conn(t.Context()))
		t.Cleanup(func() { check(conn.Close()) })
		var ms int
		check(conn.QueryRowContext(t.Context(), "PRAGMA busy_timeout").Scan(&ms))
		timeouts = append(timeouts, fmt.Sprint(ms))
	}
	if got := strings.Join(timeouts, " "); got != "1234 1234" {
		t.Errorf("the pool's busy timeouts are %s", got)
	}

	_, err = sqlite.Wrap(t.Context(), connect(t, ":memory:"))
	wantError(t, err, "needs WAL")
}
