package sqlite_test

import (
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/sqlfile"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/sqlite"
)

// deposits is what a program of format 1 leaves in a queue that shares time: a flag, and an empty lane with a deposit.
const deposits = `
	INSERT INTO weir_queue VALUES ('q', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '{"share_time":true}', 0, 0, 0, 0);
	INSERT INTO weir_tier VALUES ('q', 0, 0, 100, 0, 0, 0);
	INSERT INTO weir_lane VALUES (1, 'q', 'a', 0, 1000000, 0, 0, 100, 1, 1, 1, 'idle', NULL);
	UPDATE weir_meta SET last_lane = 1`

func wantNothingLeft(t *testing.T, s *sqlite.Store, db *sql.DB) {
	t.Helper()
	must(db.Exec("UPDATE weir_tier SET level = top"))
	must(store.Of(s).Sweep(t.Context(), store.SweepRequest{}))
	live.Equal(t, "rows besides that of weir_meta", rowsIn(db)-1, 0)
}

func TestMigrationDropsDeposits(t *testing.T) {
	path := newPath(t)
	db := connect(t, path)
	must(db.Exec(string(must(os.ReadFile("migrations/001_initial.sql")))))
	must(db.Exec("UPDATE weir_meta SET version = 1;" + deposits))

	reader := must(sqlite.OpenReadOnly(t.Context(), path))
	live.Equal(t, "queues before the migration", len(must(store.Of(reader).Stats(t.Context()))), 1)
	check(reader.Close())

	s, _ := open(t, path)
	wantNothingLeft(t, s, db)
}

func TestLaterDepositsAreDropped(t *testing.T) {
	path := newPath(t)
	s, q := open(t, path)
	db := connect(t, path)
	must(db.Exec(deposits))
	check(q.ResumeKey(t.Context(), "q", "a"))
	wantNothingLeft(t, s, db)
}

func TestShareJobsOutlivesItsQueue(t *testing.T) {
	path := newPath(t)
	s, _ := open(t, path)
	check(store.Of(s).ConfigureQueue(t.Context(), "q", store.QueueChange{ShareTime: new(false)}))
	must(store.Of(s).Sweep(t.Context(), store.SweepRequest{}))
	stats := must(store.Of(s).Stats(t.Context()))
	live.Equal(t, "it is listed", len(stats) == 1 && stats[0].ShareJobs, true)

	check(store.Of(s).ConfigureQueue(t.Context(), "q", store.QueueChange{ShareTime: new(true)}))
	wantNothingLeft(t, s, connect(t, path))
}

func TestPeekSortsNothing(t *testing.T) {
	path := newPath(t)
	open(t, path)
	query := sqlfile.Statements(os.DirFS("."), "sql/*.sql")["runnable_lanes"]
	rows := must(connect(t, path).Query("EXPLAIN QUERY PLAN "+query, sql.Named("queue", "q")))
	defer func() { check(rows.Close()) }()
	for rows.Next() {
		var step string
		check(rows.Scan(new(int), new(int), new(int), &step))
		if !strings.HasPrefix(step, "SEARCH") {
			t.Errorf("the plan has the step %q", step)
		}
	}
	check(rows.Err())
}
