package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/internal/store"
)

// The SQLSTATE codes that the store tells apart. Those that begin with WE are its own.
const (
	codeNewerFormat   = "WE001"
	codeStale         = "WE002"
	codeConflict      = "WE004"
	codeReadOnly      = "25006"
	codeSerialization = "40001"
	codeDiskFull      = "53100"
	codeNoFunction    = "42883"
	codeNoSchema      = "3F000"
)

// These are the sizes of the store's own pools. A worker has only one exchange and one sweep in flight.
const (
	exchangeConns = 8
	upkeepConns   = 4
)

// ownPool returns a pool of the store's own, with the shared pool's configuration.
func ownPool(ctx context.Context, shared *pgxpool.Pool, size int32) (*pgxpool.Pool, error) {
	config := shared.Config()
	config.MaxConns = size
	config.MinConns = 0
	config.MinIdleConns = 0
	config.ConnConfig.OnNotification = nil
	askForUTF8(config.ConnConfig)
	// An exchange's records can be read only as binary, for which pgx needs the statement's description.
	config.ConnConfig.DescriptionCacheCapacity = len(statements())
	config.ConnConfig.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: c.Conn()}
	}
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
}

// modeFor chooses a way to run statements that takes one round trip and, if it can,
// sends values as binary. A pooler would lose a statement that is prepared by name.
func modeFor(config *pgx.ConnConfig, pooled bool) pgx.QueryExecMode {
	cachesStatements := config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement &&
		config.StatementCacheCapacity > 0
	switch {
	case cachesStatements && !pooled:
		return pgx.QueryExecModeCacheStatement
	case config.DescriptionCacheCapacity > 0:
		return pgx.QueryExecModeCacheDescribe
	default:
		return pgx.QueryExecModeExec
	}
}

// statement is a named statement of statements.sql, with its arguments.
type statement struct {
	name    string
	args    []any
	durable bool // it calls a procedure that commits, and then waits for the disk and the standbys
}

// call returns the statement that has this name in statements.sql.
func call(name string, args ...any) statement { return statement{name: name, args: args} }

// durably marks a statement as one whose procedure commits by itself.
func (s statement) durably() statement {
	s.durable = true
	return s
}

// querier is a connection or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// unsentError is a failure that came before the statement was sent, so the statement has had no effect.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// row runs s, and scans its one row into dest.
func (e *engine) row(ctx context.Context, pool *pgxpool.Pool, s statement, dest ...any) error {
	return e.rows(ctx, pool, s, dest, func() error { return nil })
}

// change calls a procedure that commits, and scans its results into dest. The procedure's last result is a list of
// notices, which change passes to this process's watchers.
func (e *engine) change(ctx context.Context, pool *pgxpool.Pool, s statement, dest ...any) error {
	var notices []string
	err := e.row(ctx, pool, s.durably(), append(dest, &notices)...)
	e.Announce(notices...)
	return err
}

// readAttempts bounds the tries of a read that fails because serializable is the default isolation level.
const readAttempts = 10

// rows runs s, and calls each after it has scanned a row into dest.
//
// A server that has become read-only keeps its connections, though new ones may
// reach the new primary. So the store then drops them all, and tries once more.
func (e *engine) rows(ctx context.Context, pool *pgxpool.Pool, s statement, dest []any, each func() error) error {
	err := e.try(ctx, pool, s, dest, each)
	if codeOf(err) == codeReadOnly {
		e.shared.Reset()
		e.upkeep.Reset()
		e.exchanges.Reset()
		e.redial.Store(true)
		if !mayHaveCommitted(err) {
			err = e.try(ctx, pool, s, dest, each)
		}
	}
	// A function computes all its rows before it returns the first, so a failed try has not called each.
	for attempt := 1; attempt < readAttempts && !s.durable && codeOf(err) == codeSerialization; attempt++ {
		err = e.try(ctx, pool, s, dest, each)
	}
	// A function may be missing because a migration to a newer format has dropped it.
	if codeOf(err) == codeNoFunction && s.name != "check_format" {
		formatErr := e.row(ctx, pool, call("check_format", version()), nil)
		if errors.Is(formatErr, store.ErrNewerFormat) {
			return formatErr
		}
	}
	return nameCause(err)
}

// try runs s once, on a connection from the pool.
func (e *engine) try(ctx context.Context, pool *pgxpool.Pool, s statement, dest []any, each func() error) error {
	if e.closed.Load() {
		return store.ErrClosed
	}
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return unsentError{err}
	}
	defer conn.Release()

	return inUTF8(ctx, conn, conn.Conn(), func() error {
		if !s.durable {
			return e.rowsOn(ctx, conn, e.modes[pool], s, dest, each)
		}
		watch := &commitWatch{conn: conn.Conn().PgConn()}
		err := e.rowsOn(ctx, conn, e.modes[pool], s, dest, func() error {
			watch.start()
			return each()
		})
		return watch.end(err)
	})
}

// rowsOn runs s once on q, and calls each after it has scanned a row into dest.
func (e *engine) rowsOn(
	ctx context.Context, q querier, mode pgx.QueryExecMode, s statement, dest []any, each func() error,
) error {
	rows, err := q.Query(ctx, e.sql[s.name], append([]any{mode}, s.args...)...)
	if err == nil {
		_, err = pgx.ForEachRow(rows, dest, each)
	}
	return translate(err)
}

// translate turns the errors that weir's functions raise into those of package store.
func translate(err error) error {
	switch codeOf(err) {
	case codeStale:
		return store.ErrStale
	case codeConflict:
		return store.ErrConflict
	case codeNewerFormat:
		return fmt.Errorf("%w: %w; upgrade weir", store.ErrNewerFormat, err)
	case codeNoSchema:
		return fmt.Errorf("weir's schema is not in this database: %w", err)
	default:
		return err
	}
}

// nameCause adds the cause and its remedy to the error of a server that is up but refuses to write.
func nameCause(err error) error {
	switch code := codeOf(err); {
	case store.Cause(err) != nil:
		return err
	case code == codeDiskFull:
		return fmt.Errorf("%w; free some space on the PostgreSQL server: %w", store.ErrNoSpace, err)
	case code == codeReadOnly, errors.Is(err, pgconn.ErrReadOnlyConnection):
		return fmt.Errorf("%w; connect to the primary, or turn default_transaction_read_only off: %w",
			store.ErrReadOnly, err)
	default:
		return err
	}
}

// codeOf returns the SQLSTATE of an error of any driver, or "".
func codeOf(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
