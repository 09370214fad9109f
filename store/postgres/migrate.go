package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

var _ store.Migrator = (*engine)(nil)

// Migrate creates or migrates the store at url, even with [NoMigrate]. Any number of
// processes can do that at once. If older workers cannot survive the migration, it first
// lets them finish their jobs, for up to a minute.
func Migrate(ctx context.Context, url string, options ...Option) error {
	s, err := Open(upgrade.AsIs(ctx), url, options...)
	if err != nil {
		return err
	}
	err = upgrade.Migrate(ctx, store.Of(s).(store.Migrator), upgrade.Options{})
	return errors.Join(err, s.Close())
}

// setUp creates or migrates the schema for this program. With onlyCheck it fails if either is needed.
func (e *engine) setUp(ctx context.Context, onlyCheck bool) error {
	if !onlyCheck {
		return upgrade.OnOpen(ctx, e)
	}
	switch err := upgrade.Verify(ctx, e); {
	case errors.Is(err, store.ErrNoStore):
		return fmt.Errorf("%w in the schema %s, and migrating is turned off; run weir migrate",
			err, e.schema.quoted())
	case errors.Is(err, store.ErrOlderFormat):
		return fmt.Errorf("%w, and migrating is turned off; run weir migrate", err)
	default:
		return err
	}
}

func (e *engine) Format(ctx context.Context) (f store.Format, err error) {
	conn, err := e.poolFor(ctx, false).Acquire(ctx)
	if err != nil {
		return f, err
	}
	defer conn.Release()
	return e.schema.format(ctx, conn.Conn())
}

// format reads the schema's format. It asks functions and not tables, so that a producer's role needs no grant.
func (s schema) format(ctx context.Context, conn *pgx.Conn) (f store.Format, err error) {
	ask := func(query string, dest ...any) error {
		return conn.QueryRow(ctx, s.rename(query), pgx.QueryExecModeExec).Scan(dest...)
	}
	const findFunctions = `SELECT count(*) FILTER (WHERE proname = 'check_format') > 0,
		count(*) FILTER (WHERE proname = 'current_format') > 0,
		count(*) FILTER (WHERE proname = 'exchange_v%d') > 0
		FROM pg_proc WHERE pronamespace = to_regnamespace('%s')`
	var isSetUp, hasCurrentFormat, hasOwnRoutines bool
	err = ask(fmt.Sprintf(findFunctions, version(), s.quoted()), &isSetUp, &hasCurrentFormat, &hasOwnRoutines)
	switch {
	case err != nil || !isSetUp:
		return f, err
	case hasCurrentFormat:
		err = ask("SELECT weir.current_format(), weir.format()", &f.Version, &f.Oldest)
	default: // Format 1 has no weir.current_format.
		err = ask("SELECT 1, weir.format()", &f.Version, &f.Oldest)
	}
	if f.Version > version() && !hasOwnRoutines { // the upgrade has skipped this program's format
		f.Oldest = max(f.Oldest, version()+1)
	}
	return f, err
}

func (e *engine) Expand(ctx context.Context) error {
	return e.migrate(ctx, func(found store.Format) string {
		if found.Version >= version() { // another process has got here first
			return ""
		}
		return e.schema.expandScript(found.Version)
	})
}

func (e *engine) Finalize(ctx context.Context, format int, spare store.Spare) error {
	return e.migrate(ctx, func(store.Format) string { return e.schema.finalizeScript(format, spare) })
}

// A migration that waits for a lock holds up everyone who comes after it. So it waits
// only for lockWait, and then lets them work for lockPause before it tries again.
const (
	lockWait     = 200 * time.Millisecond
	lockPause    = time.Second
	lockAttempts = 60
)

// The SQLSTATE codes that a migration tells apart.
const (
	codeLockTimeout = "55P03"
	codeDeadlock    = "40P01"
	codeInUse       = "WE010"
)

// migrate runs the script that plan returns for the schema's format, in one transaction.
func (e *engine) migrate(ctx context.Context, plan func(store.Format) string) error {
	for attempt := 1; ; attempt++ {
		err := e.tryMigration(ctx, plan)
		switch code := codeOf(err); {
		case err == nil:
			return nil
		case code == codeInUse:
			return store.ErrInUse
		case code != codeLockTimeout && code != codeDeadlock:
			return fmt.Errorf("migrate the schema %s: %w", e.schema.quoted(), err)
		case attempt == lockAttempts:
			return fmt.Errorf("migrate the schema %s: a long transaction or a dump has been using its tables "+
				"for a minute; try again once that has ended: %w", e.schema.quoted(), err)
		}
		select {
		case <-time.After(lockPause):
		case <-ctx.Done():
			return fmt.Errorf("migrate the schema %s: gave up waiting for another transaction that uses its tables: %w",
				e.schema.quoted(), ctx.Err())
		}
	}
}

// tryMigration waits for other migrations to end, for as long as they take, and then runs the script once.
func (e *engine) tryMigration(ctx context.Context, plan func(store.Format) string) error {
	return pgx.BeginTxFunc(ctx, e.shared, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		const begin = `SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
			SELECT pg_advisory_xact_lock(hashtextextended('weir migration %s', 0));
			SET LOCAL lock_timeout = %d`
		session := tx.Conn().PgConn()
		if _, err := session.Exec(ctx, fmt.Sprintf(begin, e.schema, lockWait.Milliseconds())).ReadAll(); err != nil {
			return err
		}
		found, err := e.schema.format(ctx, tx.Conn())
		if err != nil {
			return err
		}
		_, err = session.Exec(ctx, plan(found)).ReadAll()
		return err
	})
}
