//go:build linux

package faults

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/faults/check"
	"github.com/weir/weir/store/postgres"
	"github.com/weir/weir/store/redis"
	"github.com/weir/weir/store/remote"
	"github.com/weir/weir/store/sqlite"
)

// session is an open store, together with the application's own connection to the same database.
type session struct {
	*weir.Client
	store weir.Store
	db    *sql.DB // nil if the store has no transactions
	wrap  func(*sql.Tx) weir.Tx
}

func open(ctx context.Context, url string, config *weir.Config) (_ *session, err error) {
	s := &session{}
	switch scheme, path, _ := strings.Cut(url, "://"); scheme {
	case "sqlite":
		s.store, err = sqlite.Open(ctx, path)
		if err == nil {
			s.db, err = openSQLite(path, callTimeout)
			s.wrap = sqlite.Tx
		}
	case "postgres":
		s.store, err = postgres.Open(ctx, url)
		if err == nil {
			s.db, err = sql.Open("pgx", url)
			s.wrap = postgres.SQLTx
		}
	case "redis":
		s.store, err = redis.Open(ctx, url)
	default:
		s.store, err = remote.Open(ctx, url)
	}
	if err != nil {
		return nil, err
	}
	s.Client = weir.New(s.store, config)
	if s.db != nil {
		s.db.SetMaxOpenConns(2)
	}
	return s, nil
}

func openSQLite(path string, wait time.Duration) (*sql.DB, error) {
	return sql.Open("sqlite", fmt.Sprintf("file:%s?_txlock=immediate&_busy_timeout=%d", path, wait.Milliseconds()))
}

func (s *session) close() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.store.Close())
}

// errCommit marks a failed commit, which is the only error after which a transaction may have committed.
var errCommit = errors.New("commit")

// withRow calls f in a transaction that adds a row to the ledger.
func (s *session) withRow(ctx context.Context, row check.Row, f func(weir.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it has committed, or there is an error already
	if _, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES ($1, $2)", row.N, row.Completed); err != nil {
		return err
	}
	if err := f(s.wrap(tx)); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("%w: %w", errCommit, err)
	}
	return nil
}

// soakKeep is how long a soak keeps finished jobs.
const soakKeep = time.Minute

// setUp applies the plan's settings, and creates the ledger table and the schedule.
func (s *session) setUp(ctx context.Context, plan *check.Plan) (err error) {
	for queue, rules := range plan.Queues {
		settings := weir.QueueSettings{
			Concurrency:    rules.Concurrency,
			KeyConcurrency: rules.KeyConcurrency,
			KeyRate:        weir.Rate{Count: rules.KeyRate},
			KeyMaxBacklog:  rules.KeyBacklog,
			Ordered:        &rules.Ordered,
			KeepCount:      rules.KeepCount,
		}
		if rules.ShareJobs {
			settings.Share = weir.ShareJobs
		}
		if rules.KeepCount == 0 {
			settings.KeepCount = weir.NoLimit
		}
		if plan.Soak {
			settings.Keep = soakKeep
			settings.KeepFailed = soakKeep
		}
		err = errors.Join(err, s.SetQueue(ctx, queue, settings))
		for key, weight := range rules.Weights {
			err = errors.Join(err, s.SetKey(ctx, queue, key, weir.KeySettings{Weight: weight}))
		}
	}
	if s.db != nil && err == nil {
		_, err = s.db.ExecContext(ctx, "CREATE TABLE ledger (n bigint, completed boolean)")
	}
	if err == nil {
		_, err = s.SetSchedule(ctx, everySecond)
	}
	return err
}

// drain returns once no job is left to run or to prune, or their number has stopped falling.
func (s *session) drain(ctx context.Context) error {
	if err := s.DeleteSchedule(ctx, everySecond.Name); err != nil {
		return err
	}
	least := math.MaxInt
	lastProgress := time.Now()
	for least > 0 && time.Since(lastProgress) < longTimeout {
		stats, err := s.Stats(ctx)
		if err != nil {
			return err
		}
		if left := jobsLeft(stats); left < least {
			least = left
			lastProgress = time.Now()
		}
		sleep(ctx, 100*ms)
	}
	return nil
}

// jobsLeft counts the jobs that have yet to be run or pruned. A counter that a bug has made negative hides no others.
func jobsLeft(stats []weir.QueueStats) (left int) {
	for _, q := range stats {
		left += max(0, q.Scheduled) + max(0, q.Ready) + max(0, q.Running)
		if keep := queues[q.Name].KeepCount; keep > 0 {
			left += max(0, q.Succeeded-keep)
		}
	}
	return left
}

// audit writes the store's jobs and counters, and the ledger, to the journal. Nothing else may be using the store.
func (s *session) audit(ctx context.Context, to *journal) error {
	for job, err := range s.List(ctx, weir.Filter{}) {
		if err != nil {
			return err
		}
		stored := check.Stored{
			N:      numberOf(job.Payload, job.Meta),
			ID:     job.ID,
			Queue:  job.Queue,
			Key:    job.Key,
			State:  string(job.State),
			Sum:    checksum(job.Queue, job.Key, job.Priority, job.Payload),
			Spent:  job.AttemptsSpent,
			Stalls: job.Stalls,
		}
		if !job.FinishedAt.IsZero() {
			stored.Finished = check.TimeOf(job.FinishedAt)
		}
		_ = json.Unmarshal(job.Result, &stored.Result) // most have none
		to.write(check.Entry{Stored: &stored})
	}
	return errors.Join(s.auditCounters(ctx, to), s.auditLedger(ctx, to))
}

func (s *session) auditCounters(ctx context.Context, to *journal) error {
	// The counts are in the order of weir.States.
	write := func(c check.Counter, byState ...int) {
		for i, jobs := range byState {
			c.State = string(weir.States()[i])
			to.write(check.Entry{Count: &check.Count{Counter: c, Jobs: jobs}})
		}
	}
	stats, err := s.Stats(ctx)
	for _, q := range stats {
		write(check.Counter{Queue: q.Name}, q.Scheduled, q.Ready, q.Running, q.Succeeded, q.Failed, q.Cancelled, q.Expired)
		keys, err := s.Keys(ctx, q.Name)
		if err != nil {
			return err
		}
		for _, k := range keys {
			write(check.Counter{Queue: q.Name, OfKey: true, Key: k.Key}, k.Scheduled, k.Ready, k.Running)
		}
	}
	return err
}

func (s *session) auditLedger(ctx context.Context, to *journal) error {
	if s.db == nil {
		return nil
	}
	rows, err := s.db.QueryContext(ctx, "SELECT n, completed FROM ledger")
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		var row check.Row
		err = rows.Scan(&row.N, &row.Completed)
		to.write(check.Entry{Row: &row})
	}
	return errors.Join(err, rows.Err(), rows.Close())
}
