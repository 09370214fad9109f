package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
)

const (
	// awaitFor is for how long at a time the server is asked to notify of ended jobs.
	awaitFor = 10 * time.Second
	// linger is how long the connection stays open after its last watcher has gone.
	linger = 30 * time.Second
)

// listener is one connection that receives notifications, and polls the queues' signals. A signal changes whenever
// its queue has news on a topic.
type listener struct {
	*engine
	conn      *pgx.Conn
	listening bool      // LISTEN has been sent
	awaitedAt time.Time // when the server was last asked to notify of ended jobs

	pace    pace
	heard   map[string]bool         // the payloads of the notifications since the last poll
	signals map[store.Notice]signal // as they were last read
	draws   *int64                  // what weir.settled_draws returned before that, or nil
}

// listen runs a listener until it fails, or is no longer needed.
func listen(ctx context.Context, e *engine) error {
	e.redial.Store(false)
	borrowed, err := e.upkeep.Acquire(ctx)
	if err != nil {
		return err
	}
	l := &listener{engine: e, conn: borrowed.Hijack(), heard: map[string]bool{}}
	defer func() { _ = l.conn.Close(ctx) }() // it has nothing to lose

	wantedAt := time.Now()
	for !e.redial.Load() && time.Since(wantedAt) < linger {
		if wanted := e.Wanted(); len(wanted) > 0 {
			wantedAt = time.Now()
			err = l.poll(ctx, wanted)
		} else {
			err = l.rest(ctx)
		}
		if err != nil {
			return err
		}
		clear(l.heard)
		if err := l.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// subscribe starts to listen if it can, and renews the request to be notified of ended jobs if someone wants that.
func (l *listener) subscribe(ctx context.Context, wanted []store.Notice) error {
	if !l.canListen.Load() {
		return nil
	}
	if !l.listening {
		var channel string
		if err := l.ask(ctx, call("channel"), &channel); err != nil {
			return err
		}
		if _, err := l.conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
			return err
		}
		l.listening = true
	}
	isEnded := func(n store.Notice) bool { return n.Topic == store.Ended }
	if time.Since(l.awaitedAt) < awaitFor/2 || !slices.ContainsFunc(wanted, isEnded) {
		return nil
	}
	l.awaitedAt = time.Now()
	l.pace.hurry()
	return l.ask(ctx, call("await", awaitFor), new(int64))
}

// rest is called in place of a poll while nobody watches. It stops listening if notifications still come.
func (l *listener) rest(ctx context.Context) error {
	l.pace.interval = slowPoll
	if len(l.heard) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	l.listening = false
	_, err := l.conn.Exec(ctx, "UNLISTEN *")
	return err
}

// ask runs s on the listener's connection, and scans its one row into dest.
func (l *listener) ask(ctx context.Context, s statement, dest ...any) error {
	return l.rowsOn(ctx, l.conn, l.modes[l.upkeep], s, dest, func() error { return nil })
}

// wait passes on notifications until it is time to poll.
func (l *listener) wait(ctx context.Context) error {
	if !l.canListen.Load() {
		sleep(ctx, l.pace.withoutListen())
		return ctx.Err()
	}
	waiting, stop := context.WithCancel(ctx)
	timer := time.AfterFunc(l.pace.interval, stop)
	defer timer.Stop()
	defer stop()
	go func() {
		select {
		case <-l.joined:
			stop()
		case <-waiting.Done():
		}
	}()

	for {
		notification, err := l.conn.WaitForNotification(waiting)
		if notification == nil {
			if waiting.Err() != nil && !l.conn.IsClosed() { // The wait is over, and the connection is still good.
				return ctx.Err()
			}
			return err
		}
		l.Announce(notification.Payload)
		if len(l.heard) == 0 {
			timer.Reset(l.pace.afterNotification(time.Now()))
		}
		l.heard[notification.Payload] = true
		if !l.Any() {
			return nil
		}
	}
}
