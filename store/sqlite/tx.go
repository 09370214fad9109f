package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

// This file makes calls inside a transaction of the application's. They do not go through the writer.

func (e *engine) Complete(ctx context.Context, tx store.Tx, lease int64, success *store.Outcome) error {
	return e.writeIn(ctx, tx, func(t *txn) {
		t.checkHeld(lease, success.ClaimRef)
		t.recordSuccesses(lease, []store.Outcome{*success})
	})
}

func (e *engine) Attach(ctx context.Context, tx store.Tx, lease int64, ref store.ClaimRef, a *store.Attachment) error {
	return e.writeIn(ctx, tx, func(t *txn) {
		t.checkHeld(lease, ref)
		if !t.attach(ref.ID, a.Name, a.Value, t.now) {
			t.fail(store.ErrConflict)
		}
	})
}

// checkHeld fails the session unless a live lease has a claim, and the claim's job exists.
// The transaction has the write lock, so that stays true until it ends.
func (t *txn) checkHeld(lease int64, ref store.ClaimRef) {
	row, _ := t.readLease(lease, "")
	c, found := t.findClaims(lease, []int64{ref.ID})[ref]
	if row.lost || !found || c.jobDeleted {
		t.fail(store.ErrNotHeld)
	}
}

// writeIn runs do inside the application's transaction. After an error it has left nothing there, and
// the transaction can go on. All watchers, those of this process too, learn of the commit by polling.
func (e *engine) writeIn(ctx context.Context, given store.Tx, do func(*txn)) error {
	tx, isSQL := store.TxOf(given).(*sql.Tx)
	switch {
	case !isSQL:
		return fmt.Errorf("a %T is not a SQLite transaction; use sqlite.Tx", store.TxOf(given))
	case tx == nil:
		return errors.New("the transaction is nil")
	case e.writer.isClosed():
		return store.ErrClosed
	case e.writer.hasStopped():
		return e.writer.stopCause()
	case ctx.Err() != nil:
		return ctx.Err()
	}
	// Interrupting a write would make SQLite roll back all of the application's work.
	s := newSession(context.WithoutCancel(ctx), tx)
	defer func() { _ = s.close() }() // the end of the transaction frees the statements anyway

	files := e.writer.files
	if err := e.awaitWriteLock(ctx, s); err != nil {
		return explainWriteError(err, files.path)
	}
	if err := files.check(); err != nil {
		return err
	}
	var syncLevel int
	s.row("sync_level", nil, &syncLevel)
	walIsLarge := files.walSize.Load() >= e.writer.walLimit.base
	if syncLevel < syncFull || walIsLarge {
		e.walSyncer.request()
	}

	s.exec("savepoint", nil)
	runCall(s, e.now(), do)
	err := s.takeErr()
	if err != nil {
		s.exec("undo_savepoint", nil)
	}
	s.exec("release_savepoint", nil)
	return errors.Join(explainWriteError(err, files.path), s.err)
}

// The connections of a shared cache share a snapshot, which stays old for as long as any of
// them reads. sharedSnapshotWait is how long the others get to end their reads.
const sharedSnapshotWait = time.Second

// awaitWriteLock takes the write lock for the application's transaction.
func (e *engine) awaitWriteLock(ctx context.Context, s *session) error {
	deadline := time.Now().Add(sharedSnapshotWait)
	return retryWhileBusy(ctx, e.writer.closing, func() error {
		snapshotMayAdvance := e.pools.sharedCache && time.Now().Before(deadline)
		return tryWriteLock(s, snapshotMayAdvance)
	})
}

// tryWriteLock is one try of awaitWriteLock. Its error counts as busy only if waiting can help.
func tryWriteLock(s *session, snapshotMayAdvance bool) error {
	s.exec("take_write_lock", nil)
	err := s.takeErr()
	switch {
	case err == nil:
		return nil
	case isStaleSnapshot(err) && !snapshotMayAdvance:
		return errors.New("the transaction cannot write, because another has written since it began; " +
			"start it over, and begin transactions with _txlock=immediate")
	case strings.Contains(err.Error(), "no such table"):
		return fmt.Errorf("the transaction is not on the store's file: %w", err)
	default:
		return err
	}
}

// isStaleSnapshot reports whether a transaction cannot write because another has committed since it began
// to read. If the driver hides its codes, every busy error counts, since waiting might never end.
func isStaleSnapshot(err error) bool {
	code := resultCode(err)
	return isBusy(err) && (code == codeBusySnapshot || code == 0)
}
