package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// Wrap is [Open] for a database that the application has open, with any driver. The store keeps
// one of db's connections for its writes and borrows others to read, so db must allow at least
// two. Closing the store leaves db open.
//
// Wrap puts the file in WAL mode. In that mode a connection with synchronous=NORMAL does not sync
// its commits, and NORMAL is the default of github.com/mattn/go-sqlite3. So the store raises db's
// connections to FULL, unless the driver is modernc.org/sqlite, whose default is FULL already.
func Wrap(ctx context.Context, db *sql.DB) (*Store, error) {
	s, err := wrap(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("open SQLite store: %w", err)
	}
	return s, nil
}

func wrap(ctx context.Context, db *sql.DB) (*Store, error) {
	if db.Stats().MaxOpenConnections == 1 {
		return nil, errors.New("the pool allows one connection, and weir needs two; " +
			"raise SetMaxOpenConns, or use Open on the same file")
	}
	var path string
	var sharedCache bool
	err := retryWhileBusy(ctx, nil, func() (err error) {
		path, sharedCache, err = inspectPool(ctx, db)
		return err
	})
	if err != nil {
		return nil, err
	}

	p := pools{store: db, app: db, sharedCache: sharedCache}
	own := sql.OpenDB(connector{driver: db.Driver(), uri: fileURI(path) + "?cache=private"}) // It connects on first use.
	sizePool(own)
	if sharedCache && path != "" {
		// In a shared cache a writer and a reader lock each other out of tables, and neither waits.
		// So the store gets a pool of its own, outside the cache.
		p.store = own
	} else {
		p.spare = own
	}
	s, err := start(ctx, p)
	if err != nil {
		return nil, explainWriteError(err, path)
	}
	p.raiseSyncLevel(defaultIdleConns)
	return s, nil
}

// inspectPool returns the path of db's file, and whether its connections share a cache.
//
// No pragma tells of a shared cache. But the cache's size is then shared too, so inspectPool
// briefly sets an unusual size on one connection, and looks for it on another.
func inspectPool(ctx context.Context, db *sql.DB) (path string, sharedCache bool, err error) {
	first, err := db.Conn(ctx)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = first.Close() }() // it goes back into the pool
	second, err := db.Conn(ctx)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = second.Close() }()

	const unusualSize = -2017
	var originalSize, sizeOnSecond int
	if err := first.QueryRowContext(ctx, "PRAGMA database_list").Scan(new(int), new(string), &path); err != nil {
		return "", false, err
	}
	if err := first.QueryRowContext(ctx, "PRAGMA cache_size").Scan(&originalSize); err != nil {
		return "", false, explainWriteError(err, path)
	}
	if _, err := first.ExecContext(ctx, fmt.Sprint("PRAGMA cache_size = ", unusualSize)); err != nil {
		return "", false, err
	}
	err = second.QueryRowContext(ctx, "PRAGMA cache_size").Scan(&sizeOnSecond)
	_, restoreErr := first.ExecContext(context.WithoutCancel(ctx), fmt.Sprint("PRAGMA cache_size = ", originalSize))
	return path, sizeOnSecond == unusualSize, errors.Join(err, restoreErr)
}

// connector opens connections with the application's driver, and so with the application's copy of SQLite.
type connector struct {
	driver driver.Driver
	uri    string
}

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.uri) }

func (c connector) Driver() driver.Driver { return c.driver }
