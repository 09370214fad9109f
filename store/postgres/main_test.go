package postgres_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testserver"
	"github.com/weir/weir/store/postgres"
)

// Tests share one server, where each has a role and a schema of its own.
var shared struct {
	sync.Once
	*testserver.Postgres
	err error
}

func TestMain(m *testing.M) {
	m.Run()
	if shared.Postgres != nil {
		check(shared.Close())
	}
}

// server must not be first called inside a synctest bubble.
func server(t *testing.T) *testserver.Postgres {
	t.Helper()
	shared.Do(func() {
		shared.Postgres, shared.err = testserver.StartPostgres("", "max_connections=200", "autovacuum=off")
	})
	testserver.Require(t, shared.err)
	return shared.Postgres
}

// ownServer is for a test that would disturb others.
func ownServer(t *testing.T, settings ...string) *testserver.Postgres {
	t.Helper()
	p, err := testserver.StartPostgres("", settings...)
	testserver.Require(t, err)
	t.Cleanup(func() { check(p.Close()) })
	return p
}

// place is where a store can go.
type place struct {
	role   string // and the schema
	direct string // the URL without the schema
}

func newPlace(p *testserver.Postgres) place {
	role := must(p.NewRole())
	return place{role, p.URL(role)}
}

func (p place) url() string { return p.direct + "&schema=" + p.role }

// connect returns a connection on which the schema is the default.
func (p place) connect(t *testing.T) *pgx.Conn {
	conn := must(pgx.Connect(t.Context(), p.direct))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func open(t *testing.T, url string) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(s.Close()) })
	return s
}

// diary is a log that tests can read.
type diary struct {
	mu   sync.Mutex
	text strings.Builder
}

func (d *diary) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.Write(p)
}

func (d *diary) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.String()
}

func client(t *testing.T, url string) (*weir.Client, *diary) {
	t.Helper()
	log := &diary{}
	return weir.New(open(t, url), &weir.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}), log
}

// fresh returns a client of a new store on the shared server, and a connection to its schema.
func fresh(t *testing.T) (*weir.Client, place, *pgx.Conn) {
	t.Helper()
	t.Parallel()
	at := newPlace(server(t))
	q, _ := client(t, at.url())
	return q, at, at.connect(t)
}

func add(t *testing.T, q weir.Enqueuer, name string, options ...weir.Option) int64 {
	t.Helper()
	receipt, err := kind.Enqueue(t.Context(), q, name, options...)
	if err != nil {
		t.Fatal(err)
	}
	return receipt.ID
}

func run(conn *pgx.Conn, sql string) { must(conn.Exec(context.Background(), sql)) }

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

var kind = weir.Define[string]("q")

// work runs a worker until the test ends.
func work(t *testing.T, w weir.Worker, handle func(context.Context, *weir.Job[string]) error) {
	w.Handlers, w.Grace = []weir.Handler{kind.Handle(handle)}, -1
	done := make(chan error)
	go func() { done <- w.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func nothing(context.Context, *weir.Job[string]) error { return nil }

// await gives up long after what it waits for should have happened.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func awaitState(t *testing.T, c *weir.Client, id int64, state weir.State) (job *weir.JobInfo) {
	t.Helper()
	await(t, "the job is "+string(state), func() bool {
		job, _ = c.Get(t.Context(), id)
		return job != nil && job.State == state
	})
	return job
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func scalar[T any](conn *pgx.Conn, query string, args ...any) (v T) {
	check(conn.QueryRow(context.Background(), query, args...).Scan(&v))
	return v
}

// check and must are for steps that only set a test up.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
