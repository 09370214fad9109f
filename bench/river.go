package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite"

	"github.com/weir/weir/internal/cli/bench"
)

// At its defaults, 100 ms and 1 s, River spends most of a drain waiting.
const (
	riverCooldown = 2 * time.Millisecond
	riverPoll     = 20 * time.Millisecond
)

var riverSettings = fmt.Sprintf("history kept; InsertManyFast; FetchCooldown %v and FetchPollInterval %v, "+
	"or their least, %v and %v, for one job at a time",
	riverCooldown, riverPoll, river.FetchCooldownMin, river.FetchPollIntervalMin)

var riverSQLite = &system{
	name:     "River",
	modules:  []string{"github.com/riverqueue/river", "modernc.org/sqlite"},
	settings: "one connection; " + riverSettings,
	slots:    []int{200, 500, 2000, river.QueueNumWorkersMax},
	newStore: newDirectory,
	open:     openRiverOnSQLite,
}

var riverPostgres = &system{
	name:     "River",
	modules:  []string{"github.com/riverqueue/river", "github.com/jackc/pgx/v5"},
	settings: "a pool of 16 to enqueue and one of 64 to work; " + riverSettings,
	slots:    []int{500, 2000, river.QueueNumWorkersMax},
	newStore: newPostgresServer,
	open:     openRiverOnPostgres,
}

var untunedRiverSQLite = &system{
	name:     "River at its defaults",
	settings: "one connection, and all kinds in one queue",
	newStore: newDirectory,
	open:     openUntunedRiverOnSQLite,
}

var untunedRiverPostgres = &system{
	name:     "River at its defaults",
	settings: "pgx's default pool, and all kinds in one queue",
	newStore: newPostgresServer,
	open:     openUntunedRiverOnPostgres,
}

var riverLog = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

type riverArgs struct{ bench.Job }

func (a riverArgs) Kind() string { return kindName(a.Job.Kind) }

type riverQueue[Tx any] struct {
	*sql.DB  // for counting
	producer *river.Client[Tx]
	working  riverdriver.Driver[Tx]
	release  func()
	untuned  bool
}

func openRiverOnSQLite(ctx context.Context, dir string) (queue, error) {
	db, err := openSQLite(filepath.Join(dir, "river.db"))
	if err != nil {
		return nil, err
	}
	q := &riverQueue[*sql.Tx]{DB: db, working: riversqlite.New(db), release: func() {}}
	return q.setUp(ctx, riversqlite.New(db))
}

func openRiverOnPostgres(ctx context.Context, url string) (queue, error) {
	adding, err := pgxpool.New(ctx, url+"&pool_max_conns=16")
	if err != nil {
		return nil, err
	}
	working, err := pgxpool.New(ctx, url+"&pool_max_conns=64")
	if err != nil {
		return nil, err
	}
	release := func() {
		adding.Close()
		working.Close()
	}
	q := &riverQueue[pgx.Tx]{DB: stdlib.OpenDBFromPool(adding), working: riverpgxv5.New(working), release: release}
	return q.setUp(ctx, riverpgxv5.New(adding))
}

func openUntunedRiverOnSQLite(ctx context.Context, dir string) (queue, error) {
	db, err := openSQLite(filepath.Join(dir, "river.db"))
	if err != nil {
		return nil, err
	}
	q := &riverQueue[*sql.Tx]{DB: db, working: riversqlite.New(db), release: func() {}, untuned: true}
	return q.setUp(ctx, riversqlite.New(db))
}

func openUntunedRiverOnPostgres(ctx context.Context, url string) (queue, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return nil, err
	}
	driver := riverpgxv5.New(pool)
	q := &riverQueue[pgx.Tx]{DB: stdlib.OpenDBFromPool(pool), working: driver, release: pool.Close, untuned: true}
	return q.setUp(ctx, driver)
}

func (q *riverQueue[Tx]) setUp(ctx context.Context, adding riverdriver.Driver[Tx]) (queue, error) {
	migrator, err := rivermigrate.New(adding, &rivermigrate.Config{Logger: riverLog})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err == nil {
		q.producer, err = river.NewClient(adding, q.config())
	}
	if err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q *riverQueue[Tx]) Close() error {
	defer q.release()
	return q.DB.Close()
}

func (q *riverQueue[Tx]) config() *river.Config {
	if q.untuned {
		return &river.Config{Logger: riverLog}
	}
	return &river.Config{Logger: riverLog, FetchCooldown: riverCooldown, FetchPollInterval: riverPoll}
}

func (q *riverQueue[Tx]) Add(ctx context.Context, jobs ...bench.Job) (err error) {
	params := make([]river.InsertManyParams, len(jobs))
	for i, job := range jobs {
		params[i] = river.InsertManyParams{Args: riverArgs{job}, InsertOpts: &river.InsertOpts{ScheduledAt: job.Due}}
	}
	if len(params) == 1 {
		_, err = q.producer.Insert(ctx, params[0].Args, params[0].InsertOpts)
	} else {
		_, err = q.producer.InsertManyFast(ctx, params)
	}
	return err
}

// Work never calls w.Succeeded: no row needs it of a peer, and a subscription
// would slow River down.
func (q *riverQueue[Tx]) Work(ctx context.Context, w bench.Work) error {
	config := q.config()
	if w.NoPrefetch {
		config.FetchCooldown = river.FetchCooldownMin
		config.FetchPollInterval = river.FetchPollIntervalMin
	}
	config.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: w.Slots}}
	config.Workers = river.NewWorkers()
	handler := river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		job.Args.ID = job.ID
		w.Run(job.Args.Job)
		return nil
	})
	for kind := range max(1, w.Kinds) {
		river.AddWorkerArgs(config.Workers, riverArgs{bench.Job{Kind: kind}}, handler)
	}
	client, err := river.NewClient(q.working, config)
	if err != nil {
		return err
	}
	graceful := context.WithoutCancel(ctx)
	if err := client.Start(graceful); err != nil {
		return err
	}
	<-ctx.Done()
	return client.Stop(graceful)
}

func (q *riverQueue[Tx]) Count(ctx context.Context) (c bench.Counts, err error) {
	err = q.QueryRowContext(ctx, `SELECT
		(SELECT count(*) FROM river_job WHERE state IN ('available', 'pending', 'retryable', 'running', 'scheduled')),
		(SELECT count(*) FROM river_job WHERE state IN ('cancelled', 'discarded'))`,
	).Scan(&c.Unfinished, &c.Failed)
	return c, err
}
