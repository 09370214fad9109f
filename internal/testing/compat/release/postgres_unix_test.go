//go:build unix

package release

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

// sharedObjects are the functions and views that keep their names in every format.
const sharedObjects = "announce check_completion check_format commit_attachment current_format enqueue enqueue_each enqueue_many format jobs"

// schema is also the name of the role that owns it.
func (s *site) schema() string { return must(url.Parse(s.url)).Query().Get("schema") }

func (s *site) connect(role string) *pgx.Conn {
	conn := must(pgx.Connect(s.Context(), postgresServer(s.T).URL(role)))
	s.Cleanup(func() { check(conn.Close(context.Background())) })
	return conn
}

// as returns the site for programs that connect as another role.
func (s *site) as(role string) *site {
	return &site{T: s.T, dir: s.dir, url: postgresServer(s.T).URL(role) + "&schema=" + s.schema()}
}

// sql runs statements that are written for the schema weir.
func (s *site) sql(conn *pgx.Conn, statements string) error {
	_, err := conn.Exec(s.Context(), strings.NewReplacer("weir.", s.schema()+".", "SCHEMA weir", "SCHEMA "+s.schema()).Replace(statements))
	return err
}

func ask[T any](conn *pgx.Conn, query string, args ...any) (v T) {
	check(conn.QueryRow(context.Background(), query, args...).Scan(&v))
	return v
}

// objectsWithout lists the schema's functions and views that lack a suffix. An overload would be there twice.
func (s *site) objectsWithout(suffix string) string {
	return ask[string](s.connect(s.schema()), `
		SELECT string_agg(name, ' ' ORDER BY name) FROM (
			SELECT proname AS name FROM pg_proc WHERE pronamespace = user::regnamespace
			UNION ALL
			SELECT relname FROM pg_class WHERE relnamespace = user::regnamespace AND relkind = 'v'
		) AS objects
		WHERE right(name, length($1)) <> $1`, suffix)
}

func TestGrantsAndUsersSQLSurvive(t *testing.T) {
	t.Parallel()
	old := released(t)
	s := newSite(t, "postgres")
	s.weir(old, "migrate")
	newRole := func() string { return must(postgresServer(t).NewRole()) }
	app := newRole()
	worker := newRole()
	stranger := newRole()
	owner := s.connect(s.schema())
	check(s.sql(owner, strings.NewReplacer("APP", app, "WORKER", worker, "STRANGER", stranger).Replace(`
		GRANT USAGE ON SCHEMA weir TO APP, WORKER, STRANGER;
		REVOKE EXECUTE ON ALL ROUTINES IN SCHEMA weir FROM PUBLIC;
		GRANT EXECUTE ON ALL ROUTINES IN SCHEMA weir TO APP, WORKER;
		GRANT INSERT ON weir.job, weir.status, weir.arrival TO APP;
		GRANT SELECT ON weir.capped, weir.jobs TO APP;
		GRANT USAGE ON weir.number TO APP;
		GRANT SELECT, INSERT, UPDATE, DELETE ON weir.latest TO APP;
		GRANT ALL ON ALL TABLES IN SCHEMA weir TO WORKER;
		GRANT ALL ON ALL SEQUENCES IN SCHEMA weir TO WORKER;
		CREATE FUNCTION weir.users_own() RETURNS integer LANGUAGE sql AS 'SELECT 1';`)))
	conn := s.connect(app)
	check(s.sql(conn, `
		CREATE SCHEMA AUTHORIZATION CURRENT_USER;
		CREATE VIEW done AS SELECT count(*) AS jobs FROM weir.jobs WHERE state = 'succeeded';
		CREATE FUNCTION ship(item text) RETURNS bigint LANGUAGE sql
		BEGIN ATOMIC SELECT weir.enqueue('ship', to_json(item), key => 'acme', unique_name => item); END`))

	shipped := 0
	stillWorks := func(b build) {
		t.Helper()
		shipped++
		ask[int64](conn, "SELECT ship($1)", strconv.Itoa(shipped))
		s.as(worker).weir(b, "work", "ship", "--drain", "--", "true")
		live.Equal(t, "the jobs that are done", ask[int](conn, "SELECT jobs FROM done"), shipped)
		live.WantError(t, s.sql(conn, "SELECT FROM weir.job"), "permission denied")
		live.Equal(t, "what a stranger may call", ask[string](owner,
			"SELECT string_agg(proname, ' ') FROM pg_proc WHERE pronamespace = user::regnamespace AND has_function_privilege($1, oid, 'EXECUTE')", stranger),
			"users_own")
	}
	stillWorks(old)
	s.fails(s.as(worker).startWeir(today(), "stats"), "run weir migrate as their owner")

	// A transaction that has added a job holds up no migration, and one by a superuser leaves all to the owner.
	check(s.sql(conn, "BEGIN; SELECT weir.enqueue('other')"))
	s.as("postgres").weir(today(), "migrate")
	check(s.sql(conn, "COMMIT"))
	stillWorks(old)
	stillWorks(today())

	s.weir(today(), "migrate", "--finalize")
	live.Equal(t, "what is left of the release", s.objectsWithout("_v"+strconv.Itoa(store.CurrentFormat)), sharedObjects+" users_own")
	stillWorks(today())

	s.weir(next(), "migrate")
	stillWorks(next())
	check(s.sql(s.connect(worker), "SELECT FROM weir.next"))
}

func TestAnOlderWorkerKeepsTheOrderOfASequence(t *testing.T) {
	t.Parallel()
	old := released(t)
	s := newSite(t, "postgres")
	s.weir(old, "migrate")
	s.weir(today(), "migrate")
	conn := s.connect(s.schema())
	const states = "SELECT string_agg(state, ' ' ORDER BY id) FROM jobs"
	sweep := func() {
		db := must(postgres.Open(t.Context(), s.url))
		must(store.Of(db).Sweep(t.Context(), store.SweepRequest{}))
		check(db.Close())
	}
	check(s.sql(conn, "SELECT weir.enqueue_many('ship', '{1,2,3}'::json[], sequence => 's')"))
	check(s.sql(conn, "SELECT weir.enqueue('ship', urgent => true)"))
	for _, want := range []string{
		"scheduled scheduled scheduled succeeded",
		"succeeded scheduled scheduled succeeded",
		"succeeded succeeded scheduled succeeded",
	} {
		s.weir(old, "work", "ship", "--drain", "--", "true")
		live.Equal(t, "the jobs' states", ask[string](conn, states), want)
		sweep()
	}

	s.start(old, "work", "starts", "a")
	live.Await(t, "the worker has a lease", func() bool { return len(s.status(today()).Workers) == 1 })
	live.WantError(t, s.sql(conn, "SELECT weir.enqueue('ship', sequence => 's')"), "a sequence needs format 2")
}

func TestAMigrationThatWaitsForALockHoldsUpNoWorker(t *testing.T) {
	t.Parallel()
	old := released(t)
	s := newSite(t, "postgres")
	producer := s.start(old, "produce", "added")
	a := s.startWorker(old, "a")
	report := s.connect(s.schema())
	check(s.sql(report, "BEGIN; SELECT count(*) FROM weir.jobs"))

	migration := s.startWeir(today(), "migrate")
	watcher := s.connect(s.schema())
	live.Await(t, "the migration waits for the report", func() bool {
		return ask[bool](watcher, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = 'worker'::regclass")
	})
	for range 20 {
		s.awaitWork("a")
	}
	live.Equal(t, "the migration is still waiting", migration.running(), true)

	check(s.sql(report, "COMMIT"))
	s.succeeds(migration)
	s.stop(producer)
	s.checkEachRanOnce(today())
	s.stop(a)
}

func TestThePrintedScriptsMigrate(t *testing.T) {
	t.Parallel()
	old := released(t)
	s := newSite(t, "postgres")
	filler := s.fill(old)
	s.url += "&migrate=false"
	s.fails(s.startWeir(today(), "add", "task"), "run weir migrate")

	owner := s.connect(s.schema())
	script := s.weir(today(), "migrate", "--sql", "--from", strconv.Itoa(releasedFormat))
	check(s.sql(owner, script))
	id := s.weir(today(), "add", "task")
	live.WantError(t, s.sql(owner, script), "this script is for version 1")

	script = s.weir(next(), "migrate", "--sql", "--from", strconv.Itoa(store.CurrentFormat))
	live.WantError(t, s.sql(owner, script), `would stop these older workers: "filler"`)
	filler.kill()
	live.Await(t, "its lease runs out", func() bool { return len(s.status(today()).Workers) == 0 })
	check(s.sql(owner, script))
	live.Equal(t, "the job", s.job(next(), id), job{ID: id, State: "ready"})
	s.checkScriptsRan()
}
