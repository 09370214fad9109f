package sqlite_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/sqlite"
)

var note = weir.Define[string]("note")

func open(t testing.TB, path string) (*sqlite.Store, *weir.Client) {
	t.Helper()
	s, err := sqlite.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(s.Close()) })
	return s, weir.New(s, nil)
}

// connect opens the file as an application would.
func connect(t *testing.T, dsn string) *sql.DB {
	db := must(sql.Open("sqlite", dsn))
	t.Cleanup(func() { check(db.Close()) })
	return db
}

func payloads(t *testing.T, q *weir.Client) string {
	var all []string
	for job, err := range q.List(t.Context(), weir.Filter{}) {
		check(err)
		all = append(all, strings.Trim(string(job.Payload), `"`))
	}
	return strings.Join(all, " ")
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestEveryCommitIsSynced(t *testing.T) {
	s, _ := open(t, newPath(t))
	_, writer := s.Conns()
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"} {
		var got string
		check(writer.QueryRowContext(t.Context(), "PRAGMA "+pragma).Scan(&got))
		if got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
}

// Before 3.51.3, a checkpoint that races with a write can corrupt the file.
func TestSQLiteHasTheWALResetFix(t *testing.T) {
	version := make([]int, 3)
	must(fmt.Sscanf(scalar[string](connect(t, newPath(t)), "SELECT sqlite_version()"), "%d.%d.%d", &version[0], &version[1], &version[2]))
	if slices.Compare(version, []int{3, 51, 3}) < 0 {
		t.Errorf("SQLite is version %v", version)
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	text, content := filepath.Join(dir, "notes.txt"), strings.Repeat("not a database\n", 100)
	check(os.WriteFile(text, []byte(content), 0o600))
	for path, want := range map[string]string{
		"":                               "needs the path of a file",
		":memory:":                       "store/memory",
		dir:                              "is a directory",
		filepath.Join(dir, "no", "a.db"): "directory is not there",
		text:                             "not a database",
	} {
		_, err := sqlite.Open(t.Context(), path)
		wantError(t, err, want)
	}
	if string(must(os.ReadFile(text))) != content {
		t.Error("Open changed a file that is not a database")
	}
}

func TestPathIsTakenLiterally(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b#%41&mode=memory é.db")
	_, q := open(t, path)
	must(note.Enqueue(t.Context(), q, "a"))
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	path := newPath(t)
	_, q := open(t, path)
	must(connect(t, path).Exec("UPDATE weir_meta SET version = 99"))

	_, err := sqlite.Open(t.Context(), path)
	wantError(t, err, "version 99")
	wantError(t, err, "upgrade weir")

	// A program that was running already stops too.
	_, writeErr := note.Enqueue(t.Context(), q, "a")
	_, readErr := q.Stats(t.Context())
	w := weir.Worker{Client: q, Queues: []string{"note"}, Handlers: []weir.Handler{weir.HandleAny(func(context.Context, *weir.Run) error { return nil })}}
	for _, err := range []error{writeErr, readErr, w.Run(t.Context())} {
		if !errors.Is(err, store.ErrNewerFormat) {
			t.Errorf("got %v, want the format refused", err)
		}
	}
}

func TestManyOpenAtOnce(t *testing.T) {
	path := newPath(t)
	var all sync.WaitGroup
	for range 10 {
		all.Go(func() {
			s, err := sqlite.Open(t.Context(), path)
			if err == nil {
				_, err = note.Enqueue(t.Context(), weir.New(s, nil), "a")
				err = errors.Join(err, s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if _, q := open(t, path); strings.Count(payloads(t, q), "a") != 10 {
		t.Errorf("jobs: %s", payloads(t, q))
	}
}

func TestAnotherWriterIsWaitedFor(t *testing.T) {
	path := newPath(t)
	open(t, path)
	tx := must(connect(t, path+"?_txlock=immediate").Begin())
	_, q := open(t, path) // opening and reading need no lock
	must(q.Stats(t.Context()))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := note.Enqueue(ctx, q, "impatient")
	wantError(t, err, "waiting for another transaction")
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, weir.ErrUncertain) {
		t.Errorf("got %v, want a certain failure by the deadline", err)
	}

	time.AfterFunc(50*time.Millisecond, func() { check(tx.Commit()) })
	must(note.Enqueue(t.Context(), q, "patient"))
	if got := payloads(t, q); got != "patient" {
		t.Errorf("jobs: %s", got)
	}
}

func TestFullDiskRefusesOnlyWhatDoesNotFit(t *testing.T) {
	s, q := open(t, newPath(t))
	db, writer := s.Conns()
	must(writer.ExecContext(t.Context(), fmt.Sprint("PRAGMA max_page_count = ", scalar[int](db, "PRAGMA page_count")+20)))

	// Calls that arrive together share a transaction, and must not share a failure.
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() {
			_, err := q.Enqueue(t.Context(), note.Spec("half"), note.Spec(strings.Repeat("x", 500_000)))
			wantError(t, err, "full")
			if errors.Is(err, weir.ErrUncertain) {
				t.Errorf("got %v, want a certain failure", err)
			}
		})
		all.Go(func() {
			if _, err := q.Enqueue(t.Context(), note.Spec("a"), note.Spec("a")); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got, ready := payloads(t, q), must(q.Stats(t.Context()))[0].Ready; got != strings.Repeat(" a", 40)[1:] || ready != 40 {
		t.Errorf("%d jobs are ready: %.100s", ready, got)
	}
}

func TestDamageIsReported(t *testing.T) {
	path := newPath(t)
	s, q := open(t, path)
	must(note.Enqueue(t.Context(), q, "a"))
	must(connect(t, path).Exec("DELETE FROM weir_job"))
	_, err := store.Of(s).Exchange(t.Context(), &store.Request{
		Lease: 1, Number: 1, TTL: time.Second, Worker: &store.Worker{}, Wants: []store.Want{{Queue: "note", Count: 1, Slots: 1}},
	})
	wantError(t, err, "something other than weir")
}

func TestRebaseKeepsTheOrder(t *testing.T) {
	order := func(offset int64) (keys string) {
		path := newPath(t)
		s, q := open(t, path)
		check(q.SetKey(t.Context(), "note", "a", weir.KeySettings{Weight: 3}))
		for _, key := range []string{"a", "b"} {
			must(q.Enqueue(t.Context(), slices.Repeat([]weir.Spec{note.Spec("", weir.Key(key))}, 20)...))
		}
		db := connect(t, path)
		must(db.Exec("UPDATE weir_lane SET pass = pass + ?1; UPDATE weir_tier SET level = level + ?1, top = top + ?1", offset))

		for n := range int64(4) {
			reply := must(store.Of(s).Exchange(t.Context(), &store.Request{
				Lease: 1, Number: n + 1, LastReply: n, TTL: time.Minute, Worker: &store.Worker{}, Wants: []store.Want{{Queue: "note", Count: 5, Slots: 5}},
			}))
			for _, c := range reply.Queues[0].Claims {
				keys += c.Key
			}
			must(store.Of(s).Sweep(t.Context(), store.SweepRequest{}))
			must(note.Enqueue(t.Context(), q, "", weir.Key("c")))
		}
		if virtualTime := scalar[int64](db, "SELECT level FROM weir_tier"); virtualTime >= 1<<52 {
			t.Errorf("the virtual time is still %d", virtualTime)
		}
		return keys
	}
	if got, want := order(1<<52), order(0); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
