package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

// The package has two layers. The lower one runs transactions on the file:
//
//	writer.go, commit.go    the goroutine that writes, and how calls share a commit
//	tx.go                   writing in a transaction of the application's
//	session.go              running the named statements of sql/
//	watch.go                finding out about the commits of other processes
//	files.go                noticing that a file has been deleted or replaced
//
// The upper one is the queue's logic, as methods of txn. Its files have the same names as those
// of store/memory, which does the same things more plainly and is best read first.
// The files in migrations/ describe the tables.

// engine implements [store.Store], whose comments give the contract of each exported method.
type engine struct {
	pools     pools
	writer    *writer
	walSyncer *walSyncer
	clock     atomic.Pointer[func() time.Time]
	readOnly  bool

	// turnCursor is where the next sweep goes on with txn.checkTurns. Only the writer's goroutine uses it.
	turnCursor int64

	// A store that is open only for reading has its own versions of these two functions.
	withReadPool func(ctx context.Context, read func(*sql.DB) error) error // may call read more than once
	close        func() error
}

// start returns a store that works on the pools, and migrates the file if it is old.
// It takes over the pools, and closes them if it fails.
func start(ctx context.Context, p pools) (*Store, error) {
	e := &engine{pools: p}
	e.withReadPool = e.withOpenPool
	e.clock.Store(new(time.Now))
	var err error
	e.writer, err = startWriter(ctx, p, e.now)
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	e.walSyncer = startWALSyncer(e.writer, p)
	e.close = sync.OnceValue(func() error {
		e.walSyncer.stop()
		return e.writer.close()
	})
	if err := upgrade.OnOpen(ctx, e); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return &Store{store.NewHandle(e)}, nil
}

// SetClock replaces the store's clock, for the conformance suite.
//
// It also turns off inotify, whose blocked read would stop the time in a synctest bubble.
// That turns off the wait queue too, since both find the WAL by the same path.
func (e *engine) SetClock(clock func() time.Time) {
	e.clock.Store(&clock)
	e.writer.walPath.Store(new(""))
}

func (e *engine) now() time.Time {
	clock := *e.clock.Load()
	return clock().UTC().Truncate(time.Microsecond)
}

func (*engine) Warnings() []string { return nil }

func (e *engine) Close() error { return e.close() }

// read runs f on one snapshot of the file. f may be run again, so it must first reset whatever it accumulates.
func (e *engine) read(ctx context.Context, f func(*txn)) error {
	return e.readAnyFormat(ctx, func(t *txn) {
		t.checkVersion()
		t.unmigrated = e.readOnly && t.format().Version == 1
		f(t)
	})
}

// readAnyFormat is read without the check that this program may work on the file.
func (e *engine) readAnyFormat(ctx context.Context, f func(*txn)) error {
	if e.writer.isClosed() {
		return store.ErrClosed
	}
	read := func(db *sql.DB) error {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // it wrote nothing
		t := newTxn(newSession(ctx, tx), e.now())
		f(t)
		return t.err
	}
	return retryWhileBusy(ctx, nil, func() error { return e.withReadPool(ctx, read) })
}

// withOpenPool calls read with the store's pool. It checks the files first, because
// a new connection would open whichever files have their names now.
func (e *engine) withOpenPool(ctx context.Context, read func(*sql.DB) error) error {
	files := e.writer.files
	if files.check() != nil {
		return e.writer.stopCause()
	}
	err := read(e.pools.forReading(ctx))
	if err != nil && files.check() != nil {
		return e.writer.stopCause() // the loss of a file explains the failure better than SQLite does
	}
	return err
}
