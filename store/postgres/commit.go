package postgres

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/weir/weir/internal/store"
)

var errUnreplicated = errors.New("the primary has the change, but its wait for a synchronous standby was cancelled, " +
	"so a failover could lose it")

// commitWatch notices a warning from a procedure's last commit, which comes after its row. That is
// all that the server says when the wait for a standby is cancelled: the call still succeeds.
//
// It listens through pgx's trace, because an application's pool takes no handler for notices.
type commitWatch struct {
	conn   *pgconn.PgConn
	warned bool
}

func (w *commitWatch) start() {
	w.conn.Frontend().Trace(w, pgproto3.TracerOptions{SuppressTimestamps: true})
}

// Write gets a line of the trace for each message of the protocol.
func (w *commitWatch) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("B\tNoticeResponse\t")) {
		w.warned = true
	}
	return len(line), nil
}

// end stops watching. It returns err, or errUnreplicated if the call has succeeded with a warning.
func (w *commitWatch) end(err error) error {
	if !w.conn.IsClosed() { // otherwise a goroutine of pgx's is still using it
		w.conn.Frontend().Untrace()
	}
	if err == nil && w.warned {
		return errUnreplicated
	}
	return err
}

// An error's context names the routines that it came through. In a call that adds jobs, the routines of afterCommit
// run only after the jobs are committed, and those of beforeCommit only before.
var (
	afterCommit  = regexp.MustCompile(`\b(finish|finish_adding)_v\d+\(`)
	beforeCommit = regexp.MustCompile(
		`\b(start_afresh|refusals|add_jobs|add_plain_job|add_unique|lock_records|put_records)_v\d+\(`)
)

// refusedClasses has the classes of SQLSTATE which mean, outside those routines, that the call has not begun.
var refusedClasses = []string{"0A", "22", "25", "26", "3F", "42", "54", "WE"}

// mayHaveCommitted reports whether an enqueue that failed could have added its jobs. In doubt, it reports true.
func mayHaveCommitted(err error) bool {
	if errors.Is(err, store.ErrClosed) || errors.Is(err, store.ErrConflict) {
		return false
	}
	if errors.As(err, new(unsentError)) || pgconn.SafeToRetry(err) {
		return false
	}
	var refusal *pgconn.PgError
	if !errors.As(err, &refusal) || cmp.Or(refusal.SeverityUnlocalized, refusal.Severity) != "ERROR" {
		return true // the connection has ended
	}
	switch {
	case afterCommit.MatchString(refusal.Where):
		return true
	case beforeCommit.MatchString(refusal.Where):
		return false
	default:
		hasClass := func(class string) bool { return strings.HasPrefix(refusal.Code, class) }
		return !slices.ContainsFunc(refusedClasses, hasClass)
	}
}
