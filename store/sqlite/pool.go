package sqlite

import (
	"context"
	"database/sql"
	"runtime"
	"time"

	modernc "modernc.org/sqlite"

	"github.com/weir/weir/internal/store"
)

// pools has the pool that a store uses, and the application's pool if the store wraps one. They can be the same.
type pools struct {
	store       *sql.DB
	app         *sql.DB // nil unless the store comes from Wrap
	spare       *sql.DB // nil unless store is the application's: see forReading
	sharedCache bool    // the application's connections share a cache
}

const minReaders = 4

// sizePool gives a pool of the store's own a connection for the writer, and one for each reader.
func sizePool(db *sql.DB) {
	conns := 1 + max(minReaders, runtime.GOMAXPROCS(0))
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
}

// borrow takes a connection from the store's pool. Opening one can find the file locked, so it may wait.
func (p pools) borrow(ctx context.Context, closing <-chan struct{}) (c *sql.Conn, err error) {
	err = retryWhileBusy(ctx, closing, func() error {
		c, err = p.store.Conn(ctx)
		return err
	})
	return c, err
}

// forReading returns the pool for a read. One that is [store.Apart] does not wait for the application's connections.
func (p pools) forReading(ctx context.Context) *sql.DB {
	if p.spare == nil || !store.IsApart(ctx) {
		return p.store
	}
	if stats := p.app.Stats(); stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections {
		return p.spare
	}
	return p.store
}

// close closes the pool that is not the application's.
func (p pools) close() error {
	if p.store == p.app {
		return p.spare.Close()
	}
	return p.store.Close()
}

// The values of PRAGMA synchronous.
const (
	syncNormal = 1
	syncFull   = 2
)

const (
	// defaultIdleConns is how many idle connections package database/sql keeps by default.
	defaultIdleConns = 2
	// idleConnWait bounds the wait for a connection that seemed idle, but that the application has just taken.
	idleConnWait = 100 * time.Millisecond
)

// raiseSyncLevel takes the application's idle connections from synchronous=NORMAL to FULL. If fewer
// than minConns are idle, it opens more.
//
// SQLite allows the change only between transactions, and database/sql has no hook for a new
// connection, so some connections are missed. The [walSyncer] syncs their commits, and calls this again.
func (p pools) raiseSyncLevel(minConns int) {
	if p.app == nil {
		return
	}
	if _, isModernc := p.app.Driver().(*modernc.Driver); isModernc {
		return // its default is FULL, so any other level is the application's choice
	}
	stats := p.app.Stats()
	count := max(stats.Idle, minConns)
	if stats.MaxOpenConnections > 0 {
		count = min(count, stats.MaxOpenConnections-stats.InUse)
	}

	for range count {
		ctx, cancel := context.WithTimeout(context.Background(), idleConnWait)
		conn, err := p.app.Conn(ctx)
		cancel()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }() // only at the end, or the pool would hand out the same connection again
		var level int
		err = conn.QueryRowContext(context.Background(), "PRAGMA synchronous").Scan(&level)
		if err == nil && level == syncNormal {
			_, _ = conn.ExecContext(context.Background(), "PRAGMA synchronous = FULL") // the next call tries again
		}
	}
}
