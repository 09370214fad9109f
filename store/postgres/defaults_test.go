package postgres_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

// placeWith returns a place whose role has other defaults than the server.
func placeWith(t *testing.T, settings ...string) place {
	t.Helper()
	t.Parallel()
	at := newPlace(server(t))
	for _, setting := range settings {
		check(server(t).Exec("ALTER ROLE " + at.role + " SET " + setting))
	}
	return at
}

// grantee returns the URL of a store for another role, with grants that are written for the schema weir and the role app.
func grantee(t *testing.T, at place, grants string) string {
	app := newPlace(server(t))
	run(at.connect(t), strings.NewReplacer("weir", at.role, " app", " "+app.role).Replace(grants))
	return app.direct + "&schema=" + at.role
}

func TestARoleThatMayNotSetSequencesCanDoEverything(t *testing.T) {
	_, at, _ := fresh(t)
	url := grantee(t, at, `GRANT USAGE ON SCHEMA weir TO app;
		GRANT ALL ON ALL TABLES IN SCHEMA weir TO app;
		GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA weir TO app;`)
	s := open(t, url)
	for name, write := range everyWrite(t, s) {
		if err := write(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	live.NewLease(t, s).Sweep()

	worker, log := client(t, url)
	live.Work(t, weir.Worker{Client: worker}, func(_ context.Context, j *live.Job) error { return j.SetResult(j.Args) })
	q := weir.New(s, nil)
	live.Equal(t, "result", must(weir.Result[string](t.Context(), q, live.Add(t, q, "done"))), "done")
	live.Equal(t, "the worker's log", log.String(), "")
}

func TestAGoProducerNeedsOnlyTheDocumentedGrants(t *testing.T) {
	owner, at, conn := fresh(t)
	check(owner.SetQueue(t.Context(), "q", weir.QueueSettings{MaxBacklog: 1000}))
	q, _ := client(t, grantee(t, at, `GRANT USAGE ON SCHEMA weir TO app;
		GRANT INSERT ON weir.job, weir.status, weir.arrival TO app;
		GRANT SELECT ON weir.capped TO app;
		GRANT USAGE ON weir.number TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON weir.latest TO app;`))

	live.Add(t, q, "plain")
	live.Add(t, q, "later", weir.Delay(time.Hour), weir.Expire(time.Hour))
	replaced := live.Add(t, q, "first", weir.Unique("u"))
	live.Equal(t, "the id of a skipped job", live.Add(t, q, "skipped", weir.Unique("u")), replaced)
	live.Add(t, q, "second", weir.Unique("u"), weir.OnDuplicate(weir.Replace))
	live.Equal(t, "the replaced job", must(owner.Get(t.Context(), replaced)).State, weir.Cancelled)

	var specs []weir.Spec
	for n := range 600 {
		specs = append(specs, live.Kind.Spec("", weir.Key(fmt.Sprint(n))))
	}
	must(q.Enqueue(t.Context(), specs...))
	live.Equal(t, "arrivals that are left to pile up", scalar[int](conn, "SELECT count(*) FROM arrival"), 0)
	_, err := q.Enqueue(t.Context(), specs...)
	live.Equal(t, "past the cap", errors.Is(err, weir.ErrBacklogFull), true)

	check(owner.SetTenant(t.Context(), "capped", weir.TenantSettings{MaxBacklog: 1}))
	add := func(name string) error {
		_, err := live.Kind.Enqueue(t.Context(), q, "", weir.Queue("other"), weir.Key("capped"), weir.Unique(name))
		return err
	}
	check(add("first"))
	live.Await(t, "the tenant's cap is in force", func() bool { return errors.Is(add(rand.Text()), weir.ErrBacklogFull) })
	check(add("first"))
}

func TestNoCallFailsUnderStrictDefaults(t *testing.T) {
	at := placeWith(t, "default_transaction_isolation = serializable", "lock_timeout = '1ms'")
	q, _ := client(t, at.url())
	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{MaxBacklog: 100_000}))
	live.Work(t, weir.Worker{Client: q}, live.Nothing)

	const producers, rounds = 3, 40
	var all sync.WaitGroup
	for n := range producers {
		producer, _ := client(t, at.url())
		all.Go(func() {
			for round := range rounds {
				receipt, addErr := live.Kind.Enqueue(t.Context(), producer, "a")
				_, uniqueErr := live.Kind.Enqueue(t.Context(), producer, "a", weir.Unique(fmt.Sprint(n, " ", round)))
				_, getErr := producer.Get(t.Context(), receipt.ID)
				_, statsErr := producer.Stats(t.Context())
				if err := errors.Join(addErr, uniqueErr, getErr, statsErr, producer.PauseKey(t.Context(), "q", "other")); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	if !t.Failed() {
		live.Await(t, "all have run", func() bool { return must(q.Stats(t.Context()))[0].Succeeded == 2*producers*rounds })
	}
}

func TestJobsAreExactUnderUnusualDefaults(t *testing.T) {
	at := placeWith(t, "client_encoding = LATIN1", "search_path = ''", "DateStyle = 'German, DMY'", "IntervalStyle = sql_standard",
		"TimeZone = 'Pacific/Chatham'", "bytea_output = escape", "standard_conforming_strings = off", "extra_float_digits = -3",
		"client_min_messages = debug1")
	const text = `é 東京 \' \x41`
	due := time.Date(2090, 1, 2, 3, 4, 5, 0, time.UTC)
	options := func(name string) []weir.Option {
		return []weir.Option{weir.Key(text), weir.Meta(text, text), weir.Unique(text + name), weir.At(due), weir.Expire(36 * time.Hour)}
	}

	pool := must(pgxpool.New(t.Context(), at.direct+"&pool_max_conns=1"))
	t.Cleanup(pool.Close)
	wrapped := must(postgres.Wrap(t.Context(), pool, postgres.Schema(at.role)))
	t.Cleanup(func() { check(wrapped.Close()) })
	db := must(sql.Open("pgx", at.direct))
	t.Cleanup(func() { check(db.Close()) })
	opened, _ := client(t, at.url())
	q := weir.New(wrapped, nil)

	const showEncoding = "SHOW client_encoding"
	var encodings [3]string
	ids := map[string]int64{"Open": live.Add(t, opened, text, options("Open")...), "Wrap": live.Add(t, q, text, options("Wrap")...)}
	check(pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		ids["Tx"] = live.Add(t, q.In(postgres.Tx(tx)), text, options("Tx")...)
		return tx.QueryRow(t.Context(), showEncoding).Scan(&encodings[0])
	}))
	tx := must(db.Begin())
	ids["SQLTx"] = live.Add(t, q.In(postgres.SQLTx(tx)), text, options("SQLTx")...)
	check(errors.Join(tx.QueryRow(showEncoding).Scan(&encodings[1]), tx.Commit()))

	superuser := place{direct: server(t).URL("postgres")}.connect(t)
	for name, id := range ids {
		live.Equal(t, "the stored key, by "+name, scalar[string](superuser, "SELECT key FROM "+at.role+".jobs WHERE id = $1", id), text)
		for _, reader := range []*weir.Client{opened, q} {
			j := must(reader.Get(t.Context(), id))
			live.Equal(t, "the job, by "+name, []any{j.Key, j.Meta[text], j.RunAt, j.ExpiresAt}, []any{text, text, due, due.Add(36 * time.Hour)})
		}
	}
	check(pool.QueryRow(t.Context(), showEncoding).Scan(&encodings[2]))
	live.Equal(t, "the application's encodings", encodings, [...]string{"LATIN1", "LATIN1", "LATIN1"})

	live.Work(t, weir.Worker{Client: q}, func(ctx context.Context, j *live.Job) error {
		tx := must(db.Begin())
		return errors.Join(j.SetResult(j.Key+j.Args), j.CompleteIn(ctx, postgres.SQLTx(tx)), tx.Commit())
	})
	live.Equal(t, "result", must(weir.Result[string](t.Context(), opened, live.Add(t, opened, text, weir.Key(text)))), text+text)
	live.NewLease(t, wrapped).Sweep()
}
