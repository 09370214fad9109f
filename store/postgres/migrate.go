package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
)

// Migrate creates or migrates the store at url as [Open] would, even with
// [NoMigrate]. Any number of processes can do that at once.
func Migrate(ctx context.Context, url string, options ...Option) error {
	s, err := Open(ctx, url, append(slices.Clip(options), Option{func(s *settings) { s.noMigrate = false }})...)
	if err != nil {
		return err
	}
	return s.Close()
}

// MigrationSQL returns the script that brings a store from the given version of
// the format to the present one; version 0 is no store. It is for those who run
// migrations with a tool of their own, which should run it in one transaction.
// It is empty if there is nothing to do. Of the options only [Schema] matters.
func MigrationSQL(from int, options ...Option) (string, error) {
	s, err := settingsOf(options)
	switch {
	case err != nil:
		return "", err
	case from < 0 || from > version():
		return "", fmt.Errorf("there is no version %d of the format; this program knows 0 to %d", from, version())
	}
	return s.schema.script(from), nil
}

// The schema may have been made for a role that cannot make one.
const createSchema = `DO $$ BEGIN
    IF to_regnamespace('%[1]s') IS NULL THEN
        CREATE SCHEMA %[1]s;
    END IF;
END $$;
`

const expectVersion = `DO $$ BEGIN
    IF (SELECT version FROM weir.meta) <> %[1]d THEN
        RAISE 'this script is for version %[1]d of the format, and the schema is at %%', (SELECT version FROM weir.meta);
    END IF;
END $$;
`

func (s schema) script(from int) string {
	if from == version() {
		return ""
	}
	first, routines := fmt.Sprintf(expectVersion, from), routines()
	if from == 0 { // whatever has one of those names is somebody else's
		first, routines = fmt.Sprintf(createSchema, s.quoted()), strings.ReplaceAll(routines, "CREATE OR REPLACE ", "CREATE ")
	}
	return s.rename(fmt.Sprintf("-- Takes weir's schema from version %d of its format to version %d.\n\n%s\n%s\n%s\nUPDATE weir.meta SET version = %[2]d;\n",
		from, version(), first, strings.Join(migrations()[from:], "\n"), routines))
}

// setUp brings the schema up to date, in one transaction. It takes a lock only if
// there is something to migrate.
func (s schema) setUp(ctx context.Context, conn *pgx.Conn, onlyCheck bool) error {
	switch found, err := s.version(ctx, conn); {
	case err != nil || found == version():
		return err
	case onlyCheck && found == 0:
		return fmt.Errorf("%w in the schema %s, and migrating is turned off; run weir migrate", store.ErrNoStore, s.quoted())
	case onlyCheck:
		return fmt.Errorf("%w: its format is version %d, this program needs %d, and migrating is turned off; run weir migrate",
			store.ErrOlderFormat, found, version())
	}
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(pgx.Tx) error {
		_, err := conn.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended('weir migration ' || $1::text, 0))", pgx.QueryExecModeExec, string(s))
		if err != nil {
			return err
		}
		found, err := s.version(ctx, conn) // another process may have got here first
		if err != nil || found == version() {
			return err
		}
		if _, err := conn.PgConn().Exec(ctx, s.script(found)).ReadAll(); err != nil {
			return fmt.Errorf("migrate the schema %s from version %d: %w", s.quoted(), found, err)
		}
		return nil
	})
}

// version returns 0 for a schema that weir has not set up, and fails on a newer one.
func (s schema) version(ctx context.Context, conn *pgx.Conn) (found int, err error) {
	var isSetUp bool
	err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = 'meta')", pgx.QueryExecModeExec, string(s)).Scan(&isSetUp)
	if err == nil && isSetUp {
		err = conn.QueryRow(ctx, s.rename("SELECT version FROM weir.meta"), pgx.QueryExecModeExec).Scan(&found)
	}
	if found > version() {
		return 0, fmt.Errorf("%w: its format is version %d, and this program knows up to %d; upgrade weir", store.ErrNewerFormat, found, version())
	}
	return found, err
}
