package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

func TestTenOpenAtOnce(t *testing.T) {
	t.Parallel()
	at := newPlace(server(t))
	var all errgroup.Group
	for range 10 {
		all.Go(func() error {
			s, err := postgres.Open(t.Context(), at.url())
			if err != nil {
				return err
			}
			_, err = live.Kind.Enqueue(t.Context(), weir.New(s, nil), "a")
			return errors.Join(err, s.Close())
		})
	}
	check(all.Wait())
	live.Equal(t, "jobs", scalar[int](at.connect(t), "SELECT count(*) FROM jobs"), 10)
}

func TestANewerFormatIsRefused(t *testing.T) {
	q, at, conn := fresh(t)
	live.Add(t, q, "a")
	run(conn, "UPDATE meta SET version = 99; CREATE OR REPLACE FUNCTION "+at.role+".format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 99'")

	_, openErr := postgres.Open(t.Context(), at.url())
	_, enqueueErr := live.Kind.Enqueue(t.Context(), q, "b")
	w := weir.Worker{Client: q, Handlers: []weir.Handler{live.Kind.Handle(live.Nothing)}}
	for _, err := range []error{openErr, enqueueErr, w.Run(t.Context())} {
		live.Equal(t, fmt.Sprint(err), []bool{errors.Is(err, store.ErrNewerFormat), errors.Is(err, weir.ErrUncertain)}, []bool{true, false})
		live.WantError(t, err, "version 99")
	}
	live.Equal(t, "jobs", scalar[[]string](conn, "SELECT array_agg(state) FROM jobs"), []string{"ready"})
}

func TestAnotherProgramsSchemaIsLeftAlone(t *testing.T) {
	t.Parallel()
	at := newPlace(server(t))
	conn := at.connect(t)
	run(conn, "CREATE SCHEMA AUTHORIZATION CURRENT_USER; CREATE TABLE lane (road text)")
	_, err := postgres.Open(t.Context(), at.url())
	live.WantError(t, err, `"lane" already exists`)
	live.Equal(t, "tables", scalar[[]string](conn, "SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = user"), []string{"lane"})
}

func TestErrorsNameTheCauseAndNotThePassword(t *testing.T) {
	t.Parallel()
	p := server(t)
	host := fmt.Sprintf("127.0.0.1:%d", p.Port)
	for url, cause := range map[string]string{
		"postgres://postgres:s3cret@" + host + "/postgres":                     "password authentication failed",
		"postgres://postgres@" + host + "/postgres?password=s3cret":            "password authentication failed",
		"postgres://postgres:s3cret@" + host + "/postgres?sslmode=sometimes":   "sslmode",
		"postgres://postgres:s3cret@" + host + "/postgres?pool_max_conns=many": "pool_max_conns",
		"postgres://postgres:s3cret@" + host + "/postgres?migrate=maybe":       "neither true nor false",
		"postgres://postgres:s3cret@" + host + "/postgres?schema=a%22b":        "letters, digits",
		"postgres://postgres:s3cret%zz@" + host + "/postgres":                  "percent-encode",
		"postgres://postgres:1/s3cret@" + host + "/postgres":                   "percent-encode",
		"postgres://postgres:1#s3cret@" + host + "/postgres":                   "percent-encode",
		"postgres://postgres:1?s3cret@" + host + "/postgres":                   "percent-encode",
		"host=127.0.0.1 port=none password='s3cret and more'":                  "port",
		fmt.Sprintf("host=127.0.0.1 port=%d user=x password=s3cret", p.Port):   "password authentication failed",
	} {
		_, err := postgres.Open(t.Context(), url)
		live.WantError(t, err, cause)
		if strings.Contains(fmt.Sprintf("%v %+v", err, err), "s3cret") {
			t.Errorf("the password is in %v", err)
		}
	}
}

func TestATransactionThatHasTheLastConnectionAddsAnUrgentJob(t *testing.T) {
	t.Parallel()
	at := newPlace(server(t))
	pool := must(pgxpool.New(t.Context(), at.direct+"&pool_max_conns=1"))
	t.Cleanup(pool.Close)
	s := must(postgres.Wrap(t.Context(), pool, postgres.Schema(at.role)))
	t.Cleanup(func() { check(s.Close()) })
	q := weir.New(s, nil)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tx := must(pool.Begin(ctx))
	_, err := live.Kind.Enqueue(ctx, q.In(postgres.Tx(tx)), "a", weir.Urgent())
	live.Equal(t, "the errors of the enqueue and the commit", []error{err, tx.Commit(t.Context())}, []error{nil, nil})
}

func TestAPoolThatIsUsedUpCostsNoLease(t *testing.T) {
	other, at, _ := fresh(t)
	pool := must(pgxpool.New(t.Context(), at.direct+"&pool_max_conns=1"))
	t.Cleanup(pool.Close)
	s := must(postgres.Wrap(t.Context(), pool, postgres.Schema(at.role)))
	q := weir.New(s, nil)
	id := live.Add(t, q, "a")

	only := must(pool.Acquire(t.Context()))
	w := weir.Worker{Client: q, Lease: 3 * time.Second, Handlers: []weir.Handler{live.Kind.Handle(func(ctx context.Context, j *live.Job) error {
		seen := map[int64]bool{}
		live.Await(t, "the lease is renewed", func() bool {
			seen[must(other.Workers(ctx))[0].SeenAt.UnixMicro()] = true
			return len(seen) > 3
		})
		return j.Checkpoint(ctx, "saved")
	})}}
	check(w.Drain(t.Context()))
	only.Release()
	job := must(q.Get(t.Context(), id))
	live.Equal(t, "state and stalls", []any{job.State, job.Stalls}, []any{weir.Succeeded, 0})

	check(s.Close())
	live.Equal(t, "the pool, after the store is closed", pool.Ping(t.Context()), nil)
}

func TestConnectionSettingsDoNotMatter(t *testing.T) {
	for _, settings := range []string{
		"default_query_exec_mode=simple_protocol",
		"default_query_exec_mode=exec&statement_cache_capacity=0&description_cache_capacity=0",
		"default_transaction_isolation=serializable",
		"synchronous_commit=off&search_path=&timezone=Asia/Kathmandu&intervalstyle=iso_8601&bytea_output=escape",
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			q, log := client(t, newPlace(server(t)).url()+"&"+settings)
			for range 3 {
				live.Work(t, weir.Worker{Client: q}, func(_ context.Context, j *live.Job) error { return j.SetResult(j.Args) })
			}
			var ids []int64
			for i := range 30 {
				ids = append(ids, live.Add(t, q, `é \ "`, weir.Key(fmt.Sprint(i%3)), weir.Delay(time.Duration(i%2)*time.Millisecond), weir.Meta("m", "v")))
			}
			for _, id := range ids {
				job := live.AwaitState(t, q, id, weir.Succeeded)
				live.Equal(t, "the job", []any{string(job.Result), job.Meta["m"], len(job.History)}, []any{`"é \\ \""`, "v", 2})
			}
			live.Equal(t, "log", log.String(), "")
		})
	}
}

// In the bubble it is the year 2000.
func TestTheServersClockDecides(t *testing.T) {
	_, at, conn := fresh(t)
	synctest.Test(t, func(t *testing.T) {
		q, _ := client(t, at.url())
		live.Add(t, q, "a", weir.Delay(time.Hour))
		time.Sleep(2 * time.Hour)
		live.Equal(t, "claimed", len(live.NewLease(t, open(t, at.url())).Start(1)), 0)
	})
	live.Equal(t, "it is due within the hour", scalar[bool](conn, "SELECT run_at - now() BETWEEN '50 minutes' AND '1 hour' FROM jobs"), true)
}
