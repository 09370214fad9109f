package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/postgres"
)

// schemas lends out empty stores, and uses each again once its test has ended. Making a schema costs more than
// most cases do. Each one also slows all the others, since PostgreSQL looks for a function's name in every schema.
type schemas struct {
	server *testserver.Postgres
	idle   stack[reusable]
}

// reusable is a place that has a store.
type reusable struct {
	place
	sessions sessions
	refill   string // the SQL that gives its empty tables and its sequences the contents of a new store's
}

// newSchemas starts a server that waits for no disk, and so is not for tests of crashes.
func newSchemas(t *testing.T) *schemas {
	return &schemas{server: ownServer(t, "autovacuum=off", "fsync=off", "full_page_writes=off")}
}

// borrow returns a place whose store is empty.
func (s *schemas) borrow(t *testing.T) *reusable {
	r := s.idle.pop()
	if r == nil {
		r = &reusable{place: newPlace(s.server)}
		r.sessions.url = r.direct
		check(postgres.Migrate(t.Context(), r.url()))
	}
	t.Cleanup(func() {
		if !t.Failed() {
			s.idle.push(r)
		}
	})

	conn := r.connect(t)
	if r.refill == "" {
		r.refill = refillOf(conn)
		analyzeAll(conn)
	} else {
		emptyTables(conn)
		run(conn, r.refill)
	}
	return r
}

func (r *reusable) connect(t *testing.T) *pgx.Conn {
	config := must(pgx.ParseConfig(r.direct))
	config.DialFunc = r.sessions.dial
	conn := must(pgx.ConnectConfig(t.Context(), config))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (r *reusable) open(t *testing.T) *postgres.Store {
	config := must(pgxpool.ParseConfig(r.direct))
	config.ConnConfig.DialFunc = r.sessions.dial
	pool := must(pgxpool.NewWithConfig(context.Background(), config))
	t.Cleanup(pool.Close)
	s := must(postgres.Wrap(t.Context(), pool, postgres.Schema(r.role)))
	t.Cleanup(func() { check(s.Close()) })
	return s
}

// analyzeAll gives a new store the worst statistics to have, which are those of empty tables.
func analyzeAll(conn *pgx.Conn) {
	run(conn, scalar[string](conn, `SELECT 'VACUUM ANALYZE ' || string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = user`))
}

// tablesOver returns the tables that take more than some bytes.
func tablesOver(conn *pgx.Conn, bytes int) []string {
	return scalar[[]string](conn, `SELECT array_agg(oid::regclass::text) FROM pg_class
		WHERE relnamespace = user::regnamespace AND relkind = 'r' AND pg_relation_size(oid) > $1`, bytes)
}

// emptyTables truncates only the tables that have grown large, since that costs the sessions their plans.
func emptyTables(conn *pgx.Conn) {
	for _, table := range tablesOver(conn, 256<<10) {
		run(conn, "TRUNCATE "+table)
		run(conn, "VACUUM ANALYZE "+table)
	}
	for _, table := range tablesOver(conn, 0) {
		run(conn, "DELETE FROM "+table)
	}
}

// refillOf returns the SQL that puts back the rows and the sequences that a schema has now.
func refillOf(conn *pgx.Conn) string {
	var sql strings.Builder
	sql.WriteString(scalar[string](conn, `
		SELECT string_agg(format('SELECT setval(%L, %s, %L);', sequencename, coalesce(last_value, start_value), last_value IS NOT NULL), '')
		FROM pg_sequences WHERE schemaname = user`))
	for _, table := range tablesOver(conn, 0) {
		rows := scalar[string](conn, "SELECT quote_nullable(json_agg(stored)) FROM "+table+" AS stored")
		fmt.Fprintf(&sql, "INSERT INTO %[1]s SELECT * FROM json_populate_recordset(NULL::%[1]s, %[2]s);", table, rows)
	}
	return sql.String()
}
