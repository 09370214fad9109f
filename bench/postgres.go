package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/cli/bench"
	"github.com/weir/weir/internal/testing/testserver"
)

var onPostgres = lineup{
	name:     "postgres",
	title:    "PostgreSQL",
	bareList: postgresList,
	weir:     weirPostgres,
	peers:    []*system{riverPostgres, graphile},
	untuned:  untunedRiverPostgres,
	stepPeer: dbosPostgres,
	workloads: slices.Concat(commonWorkloads, []workload{
		{name: "wal", about: "bytes of WAL for each job", rows: walRows},
		{
			name:  "snapshot",
			about: "drain after ten minutes of load under one snapshot (long)",
			rows:  snapshotRows,
			long:  true,
		},
	}),
	prepare: preparePostgres,
	targets: map[string]target{
		"Drain, 1 key":                         timesAtLeast(4),
		"Drain, 100 keys":                      timesAtLeast(2.5),
		"Drain, 100,000 keys":                  atLeast(60_000),
		"Bulk enqueue, 1 key":                  timesAtLeast(2),
		"Single enqueue, 1 goroutine":          timesAtLeast(1),
		"Single enqueue, 64 goroutines":        timesAtLeast(8),
		"One at a time":                        timesAtLeast(1),
		"Enqueue to start, two processes, p50": timesAtLeast(1),
		"Enqueue to start, two processes, p99": timesAtLeast(1),
		"Lateness of delayed jobs, p99":        under(20),
		"Drain, 50 worker processes":           timesAtLeast(0.8),
		"Steady, CPU":                          timesAtLeast(1 / 0.7),
		"Steady, median wait":                  timesAtLeast(1),
	},
}

var postgresSettings = []string{"shared_buffers=512MB", "max_wal_size=4GB", "max_connections=300"}

// postgresServer is a store that is a server of its own.
type postgresServer struct{ *testserver.Postgres }

func newPostgresServer(dir string) (store, error) {
	p, err := testserver.StartPostgres(dir, postgresSettings...)
	return postgresServer{p}, err
}

func (p postgresServer) address() string { return p.URL("postgres") }
func (p postgresServer) settle() error   { return p.Exec("ANALYZE", "CHECKPOINT") }

func (p postgresServer) pid(ctx context.Context) (int, error) {
	return queryValue[int](ctx, p.address(), `SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int`)
}

func preparePostgres(o options) (string, error) {
	s, err := newPostgresServer(o.dir)
	if err != nil {
		return "", err
	}
	version, err := queryValue[string](context.Background(), s.address(), "SELECT split_part(version(), ' ', 2)")
	if err == nil && o.peers {
		err = installNodePeers()
	}
	return fmt.Sprintf("PostgreSQL %s on loopback, with fsync on, %s, and ANALYZE and CHECKPOINT after a fill",
		version, strings.Join(postgresSettings[:2], ", ")), errors.Join(err, s.Close())
}

func queryValue[T any](ctx context.Context, url, query string) (v T, err error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return v, err
	}
	err = conn.QueryRow(ctx, query).Scan(&v)
	return v, errors.Join(err, conn.Close(ctx))
}

const walBytes metric = "WAL bytes"

func walRows(l lineup) (rows []row) {
	of := func(keys int) trial {
		return trial{
			name:    "WAL from enqueue to success, " + counted(keys, "key"),
			measure: wal(keys),
			size:    100_000,
			slots:   24,
		}
	}
	peers := seriesOf(l.theirs(of(1)), walBytes)
	for keys, target := range map[int]target{1: under(400), 100: under(400), 100_000: {}} {
		t := l.ours(of(keys))
		rows = append(rows, row{title: t.name, unit: bytesAJob, ours: series{t, walBytes}, theirs: peers, target: target})
	}
	slices.SortFunc(rows, func(a, b row) int { return len(a.title) - len(b.title) })
	return rows
}

// wal counts what a fill and its drain write, beyond the payloads. The checkpoint
// between them makes the drain write whole pages, as it often would in service.
func wal(keys int) measure {
	const position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
	return func(ctx context.Context, tb *testbed) (figures, error) {
		before, err := queryValue[float64](ctx, tb.store.address(), position)
		if err == nil {
			_, err = drain(keys, false)(ctx, tb)
		}
		if err != nil {
			return nil, err
		}
		after, err := queryValue[float64](ctx, tb.store.address(), position)
		return figures{walBytes: (after-before)/float64(tb.size) - float64(len(payload))}, err
	}
}

func snapshotRows(l lineup) []row {
	const steadyJobs = 600_000 // ten minutes
	t := trial{name: "Drain under an old snapshot", measure: underSnapshot, size: steadyJobs, slots: 10}
	fresh := trial{name: "Drain with no snapshot", measure: drain(snapshotKeys, false), size: steadyJobs / 2, slots: 10}
	r := rateRow(l.ours(t), []*trial{l.ours(fresh)})
	r.versus = "no snapshot"
	r.target = timesAtLeast(0.5)
	return []row{r}
}

const snapshotKeys = 10

// underSnapshot keeps a REPEATABLE READ transaction open while it runs 1,000 jobs a second, added one by one,
// until it has run the testbed's size. It then times a drain of half as many.
func underSnapshot(ctx context.Context, tb *testbed) (f figures, err error) {
	conn, err := pgx.Connect(ctx, tb.store.address())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class"); err != nil {
		return nil, err
	}

	var steady status
	err = inProcess(ctx, tb, workerConfig{Slots: tb.slots}, func(w worker) error {
		err := tb.stream(ctx, tb.size, time.Millisecond, func(i int) bench.Job {
			job := bench.Plain()
			job.Key = bench.Key(i % snapshotKeys)
			if i > tb.size*99/100 {
				job.Since = time.Now()
			}
			return job
		})
		if err == nil {
			steady, err = tb.drained(ctx, w)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	tb.size /= 2
	f, err = drain(snapshotKeys, false)(ctx, tb)
	if err == nil {
		f[startP50] = millis(steady.ToStart, 0.5)
		f[startP99] = millis(steady.ToStart, 0.99)
	}
	return f, err
}
