package compat

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/archive"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/store/postgres"
	"github.com/weir/weir/store/redis"
	"github.com/weir/weir/store/sqlite"
)

func onSQLite(t *testing.T) medium {
	path := filepath.Join(t.TempDir(), "jobs.db")
	return medium{
		open: func() weir.Store { return must(sqlite.Open(t.Context(), path)) },
		dump: func(db weir.Store) []byte { check(t, db.Close()); return must(os.ReadFile(path)) },
		load: func(data []byte) { check(t, os.WriteFile(path, data, 0o644)) },
	}
}

func startPostgres(t *testing.T) *testserver.Postgres {
	server, err := testserver.StartPostgres("")
	testserver.Require(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	return server
}

func onPostgres(t *testing.T) medium {
	server := startPostgres(t)
	url := server.URL("postgres")
	return medium{
		open: func() weir.Store { return must(postgres.Open(t.Context(), url)) },
		dump: func(db weir.Store) []byte {
			check(t, db.Close())
			dump := must(exec.Command(filepath.Join(server.Bin, "pg_dump"), "--schema=weir", "--no-owner", "--inserts", url).Output())
			return regexp.MustCompile(`(?m)^\\(un)?restrict .*`).ReplaceAll(dump, nil) // which only psql knows
		},
		load: func(data []byte) { check(t, server.Exec(string(data))) },
	}
}

// onRedis has the keys as DUMP gives them, which later servers can read.
func onRedis(t *testing.T) medium {
	server, err := testserver.StartRedis("")
	testserver.Require(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	ctx := t.Context()
	return medium{
		open: func() weir.Store { return must(redis.Open(ctx, server.URL())) },
		dump: func(db weir.Store) []byte {
			check(t, db.Close())
			names := must(server.Client.Keys(ctx, "*").Result())
			var pairs [][2][]byte
			for _, name := range names {
				pairs = append(pairs, [2][]byte{[]byte(name), []byte(must(server.Client.Dump(ctx, name).Result()))})
			}
			return must(json.Marshal(pairs))
		},
		load: func(data []byte) {
			var pairs [][2][]byte
			check(t, json.Unmarshal(data, &pairs))
			for _, pair := range pairs {
				check(t, server.Do("RESTORE", pair[0], 0, pair[1]))
			}
		},
	}
}

func inExport(t *testing.T) medium {
	db := memory.New()
	return medium{
		open: func() weir.Store { return db },
		dump: func(db weir.Store) []byte {
			var file bytes.Buffer
			must(archive.Export(t.Context(), store.Of(db), &file, func(int) {}))
			check(t, db.Close())
			return file.Bytes()
		},
		load: func(data []byte) {
			db = memory.New()
			plan := must(archive.Prepare(t.Context(), store.Of(db), bytes.NewReader(data), nil))
			must(plan.Import(t.Context(), bytes.NewReader(data), func(int) {}))
		},
	}
}

func TestSQLInterface(t *testing.T) {
	url := startPostgres(t).URL("postgres")
	check(t, must(postgres.Open(t.Context(), url)).Close())
	conn := must(pgx.Connect(t.Context(), url))
	defer func() { check(t, conn.Close(t.Context())) }()
	Check(t, "sql.txt", must(pgx.CollectRows(must(conn.Query(t.Context(), `
		SELECT format('weir.%s returns %s, and its argument %s is %s %s', proname, prorettype::regtype, to_char(n, 'FM00'), name, type::regtype)
		FROM pg_proc, unnest(proargnames, proargtypes::oid[]) WITH ORDINALITY AS a (name, type, n)
		WHERE pronamespace = 'weir'::regnamespace AND proname IN ('enqueue', 'enqueue_many', 'enqueue_each') AND n <= pronargs
		UNION ALL
		SELECT format('weir.%s returns the column %s as %s', proname, n, name)
		FROM pg_proc, unnest(proargnames[pronargs + 1:]) WITH ORDINALITY AS a (name, n)
		WHERE pronamespace = 'weir'::regnamespace AND proname = 'enqueue_each'
		UNION ALL
		SELECT format('weir.jobs has %s %s', attname, atttypid::regtype) FROM pg_attribute WHERE attrelid = 'weir.jobs'::regclass`)), pgx.RowTo[string])))
}
