package postgres_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

// tablesWith returns the tables in which some row has a text, as it is or as bytes.
func tablesWith(conn *pgx.Conn, text string) (found []string) {
	tables := scalar[[]string](conn, "SELECT array_agg(tablename::text ORDER BY 1) FROM pg_tables WHERE schemaname = user")
	for _, table := range tables {
		query := "SELECT count(*) > 0 FROM " + table + " AS stored " +
			"WHERE strpos(stored::text, $1) > 0 OR strpos(stored::text, encode(convert_to($1, 'UTF8'), 'hex')) > 0"
		if scalar[bool](conn, query, text) {
			found = append(found, table)
		}
	}
	return found
}

func listIDs(t *testing.T, s store.Store, f store.Filter) (ids []int64) {
	for jobs, err := range store.Pages(t.Context(), s, f) {
		check(err)
		for i := range jobs {
			ids = append(ids, jobs[i].ID)
		}
	}
	return ids
}

func TestAForgottenKeyLeavesNoTrace(t *testing.T) {
	const key, secret = "tenant-x", "secret"
	q, at, conn := fresh(t)
	ctx := t.Context()
	l := live.NewLease(t, open(t, at.url()))
	check(q.SetKey(ctx, "q", key, weir.KeySettings{Weight: 3, Concurrency: 50, MaxBacklog: 100}))
	check(q.PauseKey(ctx, "idle", key))
	for i := range 6 {
		live.Add(t, q, secret, weir.Key(key), weir.Unique(secret+strconv.Itoa(i)), weir.UniqueFor(time.Hour))
	}
	outcomes := l.Start(6)
	outcomes[0].Result = []byte(`"secret"`)
	for i, verdict := range []store.Verdict{store.Fail, store.Retry, store.Expire, store.SnoozeKey} {
		outcome := &outcomes[i+1]
		outcome.Verdict = verdict
		outcome.Error = secret
		outcome.Delay = time.Hour
	}
	l.Settle(outcomes[:5]...)
	live.Add(t, q, secret, weir.Key(key), weir.Unique(secret+"5"), weir.OnDuplicate(weir.Replace))
	check(q.Cancel(ctx, live.Add(t, q, secret, weir.Key(key), weir.Queue("other"), weir.Unique(secret))))
	run(conn, `SELECT enqueue_many('other', '{1,2}'::json[], key => 'tenant-x', sequence => 'secret', urgent => true)`)
	live.Add(t, q, "of another key", weir.Key("b"))

	must(l.Store.Apply(ctx, store.DeleteJob, listIDs(t, l.Store, store.Filter{Keys: []string{key}}), nil))
	live.Equal(t, "forgotten while a deleted job has a permit", must(l.Store.ForgetKey(ctx, key)), false)
	live.Equal(t, "the search finds the key", slices.Contains(tablesWith(conn, key), "key"), true)
	l.Settle(outcomes[5])
	live.Equal(t, "forgotten", must(l.Store.ForgetKey(ctx, key)), true)
	live.Equal(t, "tables with the key", tablesWith(conn, key), []string(nil))
	live.Equal(t, "tables with its data", tablesWith(conn, secret), []string(nil))
	live.Equal(t, "queues with caps", scalar[int](conn, "SELECT count(*) FROM capped"), 0)
	live.Equal(t, "jobs of the other key", l.Finish(9), 1)
}

func TestAKeyIsForgottenInAQueueThatHasBeenSwept(t *testing.T) {
	q, at, conn := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	id := live.Add(t, q, "a", weir.Key("tenant-x"), weir.Unique("n"))
	must(l.Store.Apply(t.Context(), store.DeleteJob, []int64{id}, nil))
	l.Sweep()
	live.Equal(t, "forgotten", must(l.Store.ForgetKey(t.Context(), "tenant-x")), true)
	live.Equal(t, "tables with the key", tablesWith(conn, "tenant-x"), []string(nil))
	live.Equal(t, "queues", len(must(q.Stats(t.Context()))), 0)
}

func TestForgettingAKeyWaitsForNoTransaction(t *testing.T) {
	q, at, _ := fresh(t)
	s := store.Of(open(t, at.url()))
	named := []weir.Option{weir.Key("a"), weir.Unique("n")}
	check(q.Cancel(t.Context(), live.Add(t, q, "first", named...)))
	tx := begin(t, at, pgx.ReadCommitted)
	live.Add(t, q.In(postgres.Tx(tx)), "second", named...)
	live.Equal(t, "forgotten while its name is locked", must(s.ForgetKey(t.Context(), "a")), false)
}

func TestListingByKeyOrNameIsFlat(t *testing.T) {
	t.Parallel()
	p := ownServer(t, "autovacuum=off", "shared_preload_libraries=pg_stat_statements")
	check(p.Exec("CREATE EXTENSION pg_stat_statements"))
	at := newPlace(p)
	s, conn := store.Of(open(t, at.url()+"&pool_max_conns=1")), at.connect(t)
	buffers := func() int {
		return scalar[int](conn, `SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements(false)`)
	}
	filters := []store.Filter{
		{Keys: []string{"rare"}},
		{Keys: []string{"rare", "none"}, Newest: true, States: []store.State{store.Ready}},
		{Name: "n"},
		{Name: "n", Keys: []string{"crowd", "rare"}, Newest: true},
	}
	measure := func(others int) (costs []int) {
		run(conn, `SELECT enqueue_many('q', array_agg('1'::json), key => 'crowd', unique_names => array_agg(random()::text))
			FROM generate_series(1, `+strconv.Itoa(others)+`)`)
		run(conn, "ANALYZE job")
		for _, f := range filters {
			live.Equal(t, "jobs", len(listIDs(t, s, f)), 1) // This also plans the statements.
			before := buffers()
			listIDs(t, s, f)
			costs = append(costs, buffers()-before)
		}
		return costs
	}
	run(conn, "SELECT enqueue('q', key => 'rare', unique_name => 'n')")
	small := measure(1000)
	large := measure(10_000)
	t.Logf("buffers among 1,000 jobs %v, and among 11,000 %v", small, large)
	for i := range filters {
		if large[i] > small[i]+10 {
			t.Errorf("%+v takes %d buffers, up from %d", filters[i], large[i], small[i])
		}
	}

	live.Equal(t, "the jobs of a large key", len(listIDs(t, s, store.Filter{Keys: []string{"crowd"}, Brief: true})), 11_000)
	otherQueue := store.Filter{Keys: []string{"crowd"}, Queues: []string{"other"}}
	last := scalar[int64](conn, "SELECT enqueue('other', key => 'crowd')")
	live.Equal(t, "its one job in another queue", listIDs(t, s, otherQueue), []int64{last})
}

func TestAProcessThatSweepsBuildsMissingIndexes(t *testing.T) {
	q, at, conn := fresh(t)
	const definitions = `SELECT coalesce(array_agg(pg_get_indexdef(indexrelid) ORDER BY indexrelid::regclass::text), '{}')
		FROM pg_index WHERE indrelid = 'job'::regclass AND indisvalid`
	want := scalar[[]string](conn, definitions)
	id := live.Add(t, q, "a", weir.Key("k"), weir.Unique("n"))
	live.Add(t, q, "b", weir.Key("k"))
	run(conn, "DROP INDEX job_key, job_name")
	// A build that fails leaves an invalid index, as one that is cut off does.
	_, err := conn.Exec(t.Context(), "CREATE UNIQUE INDEX CONCURRENTLY job_key ON job (key)")
	live.WantError(t, err, "could not create unique index")

	l := live.NewLease(t, open(t, at.url()))
	live.Equal(t, "with no index", listIDs(t, l.Store, store.Filter{Name: "n"}), []int64{id})
	l.Sweep()
	live.Await(t, "the indexes are built", func() bool { return slices.Equal(scalar[[]string](conn, definitions), want) })
}

func TestACodecLeavesNoPlainText(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	_, at, conn := fresh(t)
	storetest.SealsEverything(t, open(t, at.url()), func(text string) bool { return len(tablesWith(conn, text)) > 0 })
}
