// Package postgres is the store for PostgreSQL 14 and later. It keeps to a schema
// of its own, needs no superuser and no extension, and works through PgBouncer
// in transaction mode. It reconnects by itself.
//
// Jobs can be added, and completed, inside the application's transactions: see [Tx].
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/internal/store"
)

// Store is a store in a PostgreSQL schema, to be passed to weir.New.
type Store struct{ handle }

type handle = store.Handle

// Open connects to the database at url, which is anything that [pgxpool.ParseConfig]
// takes, or a URL as Prisma, JDBC or SQLAlchemy writes it. It creates weir's schema if it
// is missing, and migrates it if it is old. ctx bounds only the opening.
//
// The URL's parameters schema=NAME and migrate=false stand for [Schema] and [NoMigrate].
// But schema=public, which Prisma puts in every URL, counts only if a store is there already.
// weir_schema=NAME always counts.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	config, inURL, err := parseURL(url)
	if err != nil {
		return nil, openError(err)
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, openError(err)
	}
	s, err := start(ctx, pool, pool.Close, append(inURL, options...))
	if err != nil {
		pool.Close()
	}
	return s, openError(err)
}

// Wrap is [Open] for a pool that the application has open. Enqueues and reads
// borrow from it. Workers do not, so that a pool which is used up cannot cost them
// their leases: they open a few connections of their own, with the pool's
// configuration. Closing the store leaves the pool open.
func Wrap(ctx context.Context, pool *pgxpool.Pool, options ...Option) (*Store, error) {
	if pool == nil {
		return nil, openError(errors.New("the pool is nil"))
	}
	s, err := start(ctx, pool, func() {}, options)
	return s, openError(err)
}

func openError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("open PostgreSQL store: %w", nameCause(err))
}

// Tx makes tx, a transaction in the store's database, fit for weir's Client.In and
// Run.CompleteIn. It can have any isolation level, and stay open for any time:
// neither other transactions nor workers wait for it.
func Tx(tx pgx.Tx) store.Tx { return store.NewTx(tx) }

// SQLTx is [Tx] for package database/sql, with any PostgreSQL driver.
func SQLTx(tx *sql.Tx) store.Tx { return store.NewTx(tx) }

// engine implements store.Store. Each method is one call of a function in sql/.
type engine struct {
	*watch
	schema schema
	sql    map[string]string // the statements, by name
	shared *pgxpool.Pool     // for enqueues, reads and operators' changes
	upkeep *pgxpool.Pool     // for sweeps, schedules and listening
	// Exchanges have their own pool, since a connection takes the server a tenth of a second to prepare for them.
	exchanges *pgxpool.Pool
	modes     map[*pgxpool.Pool]pgx.QueryExecMode

	closeShared func()
	closed      atomic.Bool
	clock       atomic.Pointer[func() time.Time]
	warnings    []string
	arrivals    arrivalCounter
	indexer     indexer
	idleSurvey  atomic.Pointer[idleSurvey]
}

// start opens a store on a pool. Closing the store calls closeShared.
func start(ctx context.Context, shared *pgxpool.Pool, closeShared func(), options []Option) (*Store, error) {
	s, err := settingsOf(options)
	if err != nil {
		return nil, err
	}
	var found server
	err = shared.AcquireFunc(ctx, func(c *pgxpool.Conn) (err error) {
		found, err = inspect(ctx, c.Conn())
		return err
	})
	if err != nil {
		return nil, err
	}
	found.pooled = found.pooled || s.pooled
	if s.mayBeInPublic && found.hasStoreInPublic {
		s.schema = "public"
	}

	e := &engine{schema: s.schema, sql: s.schema.statements(), shared: shared, closeShared: closeShared}
	e.upkeep, err = ownPool(ctx, shared, upkeepConns)
	if err != nil {
		return nil, err
	}
	e.exchanges, err = ownPool(ctx, shared, exchangeConns)
	if err != nil {
		e.upkeep.Close()
		return nil, err
	}
	e.modes = map[*pgxpool.Pool]pgx.QueryExecMode{}
	for _, pool := range []*pgxpool.Pool{e.shared, e.upkeep, e.exchanges} {
		e.modes[pool] = modeFor(pool.Config().ConnConfig, found.pooled)
	}
	e.warnings = found.warnings()
	err = e.setUp(ctx, s.noMigrate)
	if err == nil {
		err = e.startIndexer(ctx, !s.noMigrate && !found.pooled)
	}
	if err != nil {
		e.upkeep.Close()
		e.exchanges.Close()
		return nil, err
	}
	e.watch = startWatch(e, !found.pooled)
	return &Store{store.NewHandle(e)}, nil
}

// SetClock replaces the server's clock, for the conformance suite. It also does
// without LISTEN, whose blocked read would stop the time in a synctest bubble.
func (e *engine) SetClock(clock func() time.Time) {
	e.clock.Store(&clock)
	e.canListen.Store(false)
}

// now returns the time of the clock that SetClock has set, or else nil, which tells the server to use its own.
func (e *engine) now() *time.Time {
	if clock := e.clock.Load(); clock != nil {
		return new((*clock)().Truncate(time.Microsecond))
	}
	return nil
}

func (e *engine) Warnings() []string { return e.warnings }

func (e *engine) Close() error {
	if !e.closed.Swap(true) {
		e.stopWatch()
		e.indexer.stop()
		e.upkeep.Close()
		e.exchanges.Close()
		e.closeShared()
	}
	return nil
}
