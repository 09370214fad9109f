package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// stack is a list of idle things. It has no channel, and so can be shared among synctest bubbles.
type stack[T any] struct {
	mu    sync.Mutex
	items []*T
}

func (s *stack[T]) push(item *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, item)
}

// pop returns nil if the stack is empty.
func (s *stack[T]) pop() *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.items) == 0 {
		return nil
	}
	item := s.items[len(s.items)-1]
	s.items = s.items[:len(s.items)-1]
	return item
}

// sessions keeps a role's server processes from one test to the next, with the functions that they have compiled.
// Compiling those costs more than most cases do. A pgx connection cannot be kept, since it belongs to its bubble.
type sessions struct {
	url  string
	idle stack[pgconn.HijackedConn]
}

// forgetClient undoes all that a client can have done to its session, but leaves the compiled functions.
const forgetClient = "DEALLOCATE ALL; RESET ALL; UNLISTEN *; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()"

// take returns a session that is ready for a query.
func (s *sessions) take() (*pgconn.HijackedConn, error) {
	var conn *pgconn.PgConn
	var err error
	if session := s.idle.pop(); session != nil {
		conn, err = pgconn.Construct(session)
	} else {
		conn, err = pgconn.Connect(context.Background(), s.url)
	}
	if err != nil {
		return nil, err
	}
	if err := conn.Exec(context.Background(), forgetClient).Close(); err != nil {
		return nil, err
	}
	return conn.Hijack()
}

// dial is a [pgconn.DialFunc].
func (s *sessions) dial(context.Context, string, string) (net.Conn, error) {
	session, err := s.take()
	if err != nil {
		return nil, err
	}
	greeting := must((&pgproto3.AuthenticationOk{}).Encode(nil))
	for name, value := range session.ParameterStatuses {
		greeting = must((&pgproto3.ParameterStatus{Name: name, Value: value}).Encode(greeting))
	}
	greeting = must((&pgproto3.BackendKeyData{ProcessID: session.PID, SecretKey: session.SecretKey}).Encode(greeting))
	return &lentConn{Conn: session.Conn, session: session, owner: s, greeting: append(greeting, readyForQuery...)}, nil
}

var (
	readyForQuery = must((&pgproto3.ReadyForQuery{TxStatus: 'I'}).Encode(nil))
	terminate     = must((&pgproto3.Terminate{}).Encode(nil))
)

// lentConn passes for a new connection. It answers the client's start-up itself, and keeps its goodbye from the server.
type lentConn struct {
	net.Conn
	session  *pgconn.HijackedConn
	owner    *sessions
	greeting []byte // what the client has yet to read of it

	isIdle   atomic.Bool // the server has had the last word, and no transaction is open
	hasEnded atomic.Bool // the client has said goodbye to an idle session
	isClosed atomic.Bool
}

func (c *lentConn) Write(p []byte) (int, error) {
	switch {
	case len(c.greeting) > 0:
		if new(pgproto3.StartupMessage).Decode(p[4:]) != nil {
			return 0, errors.ErrUnsupported // It is a request to cancel, whose session ends anyway.
		}
		return len(p), nil
	case c.isIdle.Swap(false) && bytes.Equal(p, terminate):
		c.hasEnded.Store(true)
		return len(p), nil
	default:
		return c.Conn.Write(p)
	}
}

func (c *lentConn) Read(p []byte) (n int, err error) {
	switch {
	case c.hasEnded.Load():
		return 0, io.EOF
	case len(c.greeting) > 0:
		n = copy(p, c.greeting)
		c.greeting = c.greeting[n:]
	default:
		n, err = c.Conn.Read(p)
	}
	c.isIdle.Store(bytes.HasSuffix(p[:n], readyForQuery))
	return n, err
}

func (c *lentConn) SetDeadline(t time.Time) error {
	if c.isClosed.Load() {
		return net.ErrClosed
	}
	return c.Conn.SetDeadline(t)
}

func (c *lentConn) Close() error {
	if c.isClosed.Swap(true) {
		return nil
	}
	if isUnused := len(c.greeting) > 0; !isUnused && !c.hasEnded.Load() {
		return c.Conn.Close()
	}
	defer c.owner.idle.push(c.session)
	return c.Conn.SetDeadline(time.Time{})
}
