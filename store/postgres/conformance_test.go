package postgres_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/store/postgres"
)

// A short run uses its schemas and sessions again and again. A long one has new ones for each case.
func TestConformance(t *testing.T) {
	// Other cases' set-up makes every backend read its catalogs again, which would count as steps.
	busy := newSchemas(t)
	quiet := ownServer(t, "autovacuum=off", "fsync=off", "shared_preload_libraries=pg_stat_statements")
	check(quiet.Exec("CREATE EXTENSION pg_stat_statements"))

	storetest.Run(t, func(t *testing.T) storetest.Fixture {
		switch {
		case strings.Contains(t.Name(), "flat_cost"):
			return newFixture(t, newPlace(quiet))
		case testing.Short():
			r := busy.borrow(t)
			return fixture(t, r.open, r.connect)
		default:
			return newFixture(t, newPlace(busy.server))
		}
	})
}

func newFixture(t *testing.T, at place) storetest.Fixture {
	f := fixture(t, func(t *testing.T) *postgres.Store { return open(t, at.url()) }, at.connect)
	analyzeAll(at.connect(t))
	return f
}

func fixture(t *testing.T, open func(*testing.T) *postgres.Store, connect func(*testing.T) *pgx.Conn) storetest.Fixture {
	s, conn := open(t), connect(t)
	return storetest.Fixture{
		Store:   s,
		Connect: func() weir.Store { return open(t) },
		Begin: func() storetest.Tx {
			ctx := context.Background()
			tx := must(connect(t).Begin(ctx))
			return storetest.Tx{Tx: postgres.Tx(tx), Commit: func() error { return tx.Commit(ctx) }, Rollback: func() error { return tx.Rollback(ctx) }}
		},
		CountStored: func() int {
			return scalar[int](conn, scalar[string](conn, `
				SELECT 'SELECT ' || string_agg('(SELECT count(*) FROM ' || tablename || ')', ' + ') FROM pg_tables WHERE schemaname = user`))
		},
		Search: func(text string) []string { return tablesWith(conn, text) },
		Steps: func() int64 {
			return scalar[int64](conn, `SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements(false) WHERE userid = user::regrole`)
		},
	}
}

func TestAgreesWithMemory(t *testing.T) {
	t.Parallel()
	p := server(t)
	storetest.Compare(t, func(t *testing.T) storetest.Fixture { return storetest.Fixture{Store: open(t, newPlace(p).url())} })
}
