package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/store"
)

// SQLite's write lock is not fair, so a busy writer could keep other processes out for ever. A writer
// that has worked for maxBusyStretch without a gap of minGap therefore leaves one. minGap is a little
// longer than lockPoll, so that the next process is sure to find it.
const (
	maxBusyStretch = 50 * time.Millisecond
	minGap         = lockPoll + lockPoll/4
)

// writer is the goroutine that owns the one connection that writes. Calls that arrive
// together share a transaction, and so a sync: see commit.go. Between transactions it
// looks for the commits of other connections, and keeps the WAL from growing.
type writer struct {
	commitWatcher
	pools   pools
	files   *openFiles
	now     func() time.Time
	walPath atomic.Pointer[string] // "" turns off inotify and the wait queue

	calls   chan *call
	closing chan struct{} // closed when the store is being closed
	stopped chan struct{} // closed when the goroutine has ended, because of closing or of a lost file
	refusal func() error  // returns the error for calls on a writer that has stopped without being closed

	// The goroutine owns these fields.
	conn      *sql.Conn
	session   *session
	walLimit  walLimit
	busySince time.Time       // the end of the last gap between transactions
	idleSince time.Time       // the end of the last transaction
	drained   map[string]bool // the queues that this process's last claim left with no job to give
	closeErr  error           // others may read it once stopped is closed
}

// call is one writing call of the store, on its way to the writer.
type call struct {
	ctx  context.Context
	do   func(*txn)
	done chan error
}

func startWriter(ctx context.Context, p pools, now func() time.Time) (*writer, error) {
	w := &writer{
		commitWatcher: commitWatcher{watcherAdded: make(chan struct{}, 1)},
		pools:         p,
		now:           now,
		calls:         make(chan *call),
		closing:       make(chan struct{}),
		stopped:       make(chan struct{}),
		walLimit:      walLimit{base: baseWALLimit},
		drained:       map[string]bool{},
	}
	var err error
	w.conn, err = p.borrow(ctx, nil)
	if err != nil {
		return nil, err
	}
	// No context can cancel the session. Its statements are short, and interrupting
	// one would roll back the other calls in the transaction too.
	w.session = newSession(context.Background(), w.conn)
	if err := retryWhileBusy(ctx, nil, func() error { return setUp(ctx, w.conn) }); err != nil {
		return nil, errors.Join(err, w.disconnect())
	}
	if err := retryWhileBusy(ctx, nil, w.findFiles); err != nil {
		return nil, errors.Join(err, w.disconnect())
	}
	w.walPath.Store(new(w.files.pathOf(walFile)))
	w.refusal = w.files.check
	go w.run()
	return w, nil
}

// findFiles asks SQLite for the path of the database, and starts to track its three files.
func (w *writer) findFiles() (err error) {
	var path string
	w.session.row("open_wal", nil, new(int))
	w.session.row("file_path", nil, &path)
	if err := w.session.takeErr(); err != nil {
		return err
	}
	w.files, err = trackFiles(path)
	return err
}

// refusingWriter returns the writer of a store that is open only for reading. It has stopped from the start.
func refusingWriter(refusal func() error) *writer {
	w := &writer{closing: make(chan struct{}), stopped: make(chan struct{}), refusal: refusal}
	close(w.stopped)
	return w
}

// write runs do in a transaction, and returns once the transaction is on disk. ctx bounds only the wait
// for the lock, so the caller always learns what happened. do may be run again after a rollback.
func (w *writer) write(ctx context.Context, do func(*txn)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &call{ctx: ctx, do: do, done: make(chan error, 1)}
	select {
	case w.calls <- c:
		err := <-c.done
		if errors.Is(err, store.ErrReplaced) {
			<-w.stopped // for the same reason as in stopCause
		}
		return explainWriteError(err, w.files.path)
	case <-w.closing:
		return store.ErrClosed
	case <-w.stopped:
		return w.stopCause()
	case <-ctx.Done():
		return lockWaitError(ctx)
	}
}

// stopCause returns the reason why the writer takes no more calls. It first waits for the
// writer to stop, so that a lost file has been dealt with by the time that it is reported.
func (w *writer) stopCause() error {
	<-w.stopped
	if w.isClosed() {
		return store.ErrClosed
	}
	return w.refusal()
}

func (w *writer) run() {
	defer close(w.stopped)
	w.serve()
	w.stopPolling()
	w.closeErr = w.closeConnections()
}

// serve works until the store is closed or one of its files is lost.
func (w *writer) serve() {
	for {
		pollDue, walWritten := w.pollEvents()
		select {
		case c := <-w.calls:
			w.followCall()
			w.yieldToOtherProcesses()
			w.commitBatch(c, w.calls)
			w.limitWAL()
			w.idleSince = time.Now()
		case <-w.watcherAdded:
			w.startPolling(*w.walPath.Load())
		case <-walWritten:
			w.followWrite(w.idleSince)
		case <-pollDue:
			w.poll(w.session)
		case <-w.files.lost:
			return
		case <-w.closing:
			return
		}
	}
}

// yieldToOtherProcesses sleeps if the writer has held the lock for too long without a gap.
func (w *writer) yieldToOtherProcesses() {
	now := time.Now()
	gap := now.Sub(w.idleSince)
	switch {
	case gap >= minGap:
		w.busySince = now
	case now.Sub(w.busySince) >= maxBusyStretch:
		time.Sleep(minGap - gap)
		w.busySince = time.Now()
	}
}

func (w *writer) isClosed() bool { return isDone(w.closing) }

func (w *writer) hasStopped() bool { return isDone(w.stopped) }

// isDone reports whether a channel has been closed, without blocking.
func isDone(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// trySignal sends on a channel that has a buffer of one, unless a signal is already waiting in it.
func trySignal(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// close stops the goroutine and waits for it.
func (w *writer) close() error {
	close(w.closing)
	<-w.stopped
	w.files.lock.release()
	return w.closeErr
}

// keptOpen has the connections that must stay open until the process ends: see [openFiles.salvage].
// The reference keeps a driver's finalizer from closing them.
var keptOpen sync.Map

// closeConnections closes the store's connections, as far as that is safe. After the
// loss of a file, closing them is what lets other processes open the store again.
func (w *writer) closeConnections() error {
	if lostFile := w.files.check() != nil; lostFile {
		mayClose := w.files.salvage(func() { w.emptyWAL(salvageWait, nil) })
		if !mayClose {
			keptOpen.Store(w.conn, true)
			return w.pools.close()
		}
	}
	err := errors.Join(w.disconnect(), w.pools.close())
	if w.pools.app == nil { // otherwise the application's connections still have the files open
		w.files.lock.release()
	}
	return err
}

// disconnect closes the writer's connection for good. It has the writer's settings,
// so it must not go back into an application's pool.
func (w *writer) disconnect() error {
	err := w.session.close()
	_ = w.conn.Raw(func(any) error { return driver.ErrBadConn }) // this makes database/sql discard it
	return err
}
