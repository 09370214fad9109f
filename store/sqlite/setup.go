package sqlite

import (
	"context"
	"database/sql"
	"fmt"
)

// noBusyTimeout turns off SQLite's busy handler, and leaves all waiting to weir: see busy.go.
const noBusyTimeout = "PRAGMA busy_timeout = 0"

// writerSettings are for the one connection that writes.
var writerSettings = []string{
	noBusyTimeout,
	"PRAGMA synchronous = FULL",
	"PRAGMA fullfsync = ON", // on macOS a plain fsync does not reach the disk
	"PRAGMA temp_store = MEMORY",
	"PRAGMA cache_size = -16384",       // KiB
	"PRAGMA wal_autocheckpoint = 4096", // pages
}

// setUp applies writerSettings to a connection, and puts the file in WAL mode. It is safe to repeat.
func setUp(ctx context.Context, c *sql.Conn) error {
	for _, pragma := range writerSettings {
		if _, err := c.ExecContext(ctx, pragma); err != nil {
			return err
		}
	}
	if err := setUpOverwriting(ctx, c); err != nil {
		return err
	}
	var mode string
	if err := c.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("its journal mode stays %q, and weir needs WAL; use a file on a local disk", mode)
	}
	return nil
}
