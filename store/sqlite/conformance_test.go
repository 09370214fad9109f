package sqlite_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	driver "modernc.org/sqlite"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/store/sqlite"
)

func TestConformance(t *testing.T) { storetest.Run(t, fixture) }

func TestAgreesWithMemory(t *testing.T) {
	t.Parallel()
	storetest.Compare(t, fixture)
}

func fixture(t *testing.T) storetest.Fixture {
	path := newPath(t)
	s := must(sqlite.Open(t.Context(), path))
	db, writer := s.Conns()
	db.SetMaxOpenConns(2)                                             // one reader, so that Steps sees all reads
	must(writer.ExecContext(t.Context(), "PRAGMA synchronous = OFF")) // No case cuts the power.
	return storetest.Fixture{
		Store:   s,
		Connect: func() weir.Store { return must(sqlite.Open(t.Context(), path)) },
		Begin: func() storetest.Tx {
			app := must(sql.Open("sqlite", path))
			t.Cleanup(func() { check(app.Close()) })
			tx := must(app.Begin())
			return storetest.Tx{Tx: sqlite.Tx(tx), Commit: tx.Commit, Rollback: tx.Rollback}
		},
		CountStored: func() int { return rowsIn(db) },
		Search:      func(text string) []string { return tablesWith(db, text) },
		Steps: func() int64 {
			reader := must(db.Conn(t.Context()))
			defer func() { check(reader.Close()) }()
			return pagesVisited(reader) + pagesVisited(writer)
		},
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "weir.db") }

func pagesVisited(c *sql.Conn) (pages int64) {
	check(c.Raw(func(conn any) error {
		for _, op := range []driver.DBStatusOp{driver.DBStatusCacheHit, driver.DBStatusCacheMiss} {
			n, _, err := conn.(driver.DBStatus).Status(op, false)
			check(err)
			pages += int64(n)
		}
		return nil
	}))
	return pages
}

func rowsIn(db *sql.DB) int {
	query := scalar[string](db, `
		SELECT 'SELECT ' || group_concat('(SELECT count(*) FROM ' || name || ')', ' + ')
		FROM sqlite_master WHERE type = 'table'`)
	return scalar[int](db, query)
}

func scalar[T any](db *sql.DB, query string) (v T) {
	check(db.QueryRow(query).Scan(&v))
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
