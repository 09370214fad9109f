package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"sync"

	"github.com/weir/weir/internal/sqlfile"
	"github.com/weir/weir/internal/store"
)

// migrations takes a file from each version of the format to the next. The
// version is how many of them it has had.
var migrations = sync.OnceValue(func() []string { return sqlfile.Read(files, "migrations/*.sql") })

// version returns the file's version of the format, and fails on a newer one.
func (s *session) version() (version int) {
	s.row("get_version", nil, &version)
	if known := len(migrations()); version > known {
		s.fail(fmt.Errorf("%w: its format is version %d, and this program knows up to %d; upgrade weir",
			store.ErrNewerFormat, version, known))
	}
	return version
}

// versionIfAny returns 0 for a file that weir has not set up.
func (s *session) versionIfAny() int {
	if !s.row("is_set_up", nil, new(int)) {
		return 0
	}
	return s.version()
}

// writerSettings are for the one connection that writes.
var writerSettings = []string{
	"PRAGMA busy_timeout = 0", // see lockPoll
	"PRAGMA synchronous = FULL",
	"PRAGMA fullfsync = ON", // on macOS a plain fsync does not reach the disk
	"PRAGMA temp_store = MEMORY",
	"PRAGMA cache_size = -16384",           // KiB
	"PRAGMA wal_autocheckpoint = 4096",     // pages
	"PRAGMA journal_size_limit = 67108864", // what the log shrinks to after a long read
}

// setUp readies the connection and the file. It can be repeated, and takes the
// write lock only if there is something to migrate.
func setUp(ctx context.Context, c *sql.Conn, s *session) error {
	for _, pragma := range writerSettings {
		if _, err := c.ExecContext(ctx, pragma); err != nil {
			return err
		}
	}
	version := s.versionIfAny()
	if err := s.takeErr(); err != nil {
		return err
	}

	var mode string
	if err := c.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("its journal mode stays %q, and weir needs WAL; use a file on a local disk", mode)
	}
	if version == len(migrations()) {
		return nil
	}
	return migrate(c, s)
}

// migrate brings the file up to date in one transaction.
func migrate(c *sql.Conn, s *session) error {
	s.exec("begin", nil)
	// Another process may have got here first.
	for version := s.versionIfAny(); s.err == nil && version < len(migrations()); version++ {
		if _, err := c.ExecContext(s.ctx, migrations()[version]); err != nil {
			s.fail(fmt.Errorf("migrate to version %d: %w", version+1, err))
		}
		s.exec("put_version", args{"version": version + 1})
	}
	return s.commit()
}
