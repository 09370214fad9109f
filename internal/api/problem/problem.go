// Package problem turns errors into the HTTP API's problems (RFC 9457), and back.
package problem

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// ContentType is the media type of a problem.
const ContentType = "application/problem+json"

// The codes that clients act on.
const (
	// Busy means that the server is short of memory. The request can be sent again as it is.
	Busy = "busy"
	// TooLarge means that the request will never be taken as it is.
	TooLarge = "too_large"
)

// Problem is an error as it is sent.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail" doc:"For people. Its wording may change."`
	Code   string `json:"code" doc:"For programs, such as invalid, not_found, backlog_full or uncertain."`
	Field  string `json:"field,omitempty" doc:"The field, parameter or header that is at fault."`
	Cause  string `json:"cause,omitempty" doc:"For unavailable: disk_full or read_only, if the store can be reached and refuses to write."`

	Backlogs []Backlog `json:"backlogs,omitempty" doc:"For backlog_full: the caps that are in the way."`
}

// Backlog is a [store.Overflow].
type Backlog struct {
	Queue   string  `json:"queue" doc:"Empty if the cap is a tenant's."`
	Key     *string `json:"key,omitempty" doc:"If the cap is a key's."`
	Limit   int     `json:"limit"`
	Waiting int     `json:"waiting"`
	Adding  int     `json:"adding"`
}

// ErrLeaseLost means that a remote worker's lease has ended.
var ErrLeaseLost = errors.New("the lease has run out; stop its jobs, and take a new one")

// knownErrors has the errors that have codes. If an error wraps two of them, the earlier one counts.
var knownErrors = []struct {
	err    error
	status int
	code   string
}{
	{store.ErrUncertain, http.StatusServiceUnavailable, "uncertain"},
	{store.ErrFull, http.StatusTooManyRequests, "backlog_full"},
	{store.ErrTooLarge, http.StatusRequestEntityTooLarge, TooLarge},
	{store.ErrDenied, http.StatusForbidden, "forbidden"},
	{store.ErrNotFound, http.StatusNotFound, "not_found"},
	{weir.ErrNoSchedule, http.StatusNotFound, "no_schedule"},
	{weir.ErrNoGroup, http.StatusNotFound, "no_group"},
	{store.ErrBarred, http.StatusConflict, "group_closed"},
	{weir.ErrGroupBusy, http.StatusConflict, "group_busy"},
	{weir.ErrWrongState, http.StatusConflict, "wrong_state"},
	{store.ErrStale, http.StatusConflict, "stale"},
	{store.ErrConflict, http.StatusConflict, "conflict"},
	{ErrLeaseLost, http.StatusGone, "lease_lost"},
}

// causes leaves out [store.ErrReplaced], which would stop remote workers though only the server needs a restart.
var causes = map[string]error{"disk_full": store.ErrNoSpace, "read_only": store.ErrReadOnly}

// New returns a problem.
func New(status int, code, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Of returns the problem for an error. It treats an unknown error as a fault of the store.
func Of(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok && p == err { //nolint:errorlint // a wrapped one is another server's
		return p
	}
	if invalid, ok := errors.AsType[*weir.InvalidError](err); ok {
		p := New(http.StatusUnprocessableEntity, "invalid", "%v", err)
		p.Field = invalid.Field
		return p
	}
	for _, k := range knownErrors {
		if errors.Is(err, k.err) {
			p := New(k.status, k.code, "%v", err)
			if k.code == "backlog_full" {
				p.Backlogs = backlogsOf(err)
			}
			return p
		}
	}
	p := New(http.StatusServiceUnavailable, "unavailable", "%v", err)
	for name, cause := range causes {
		if errors.Is(err, cause) {
			p.Cause = name
		}
	}
	return p
}

func backlogsOf(err error) (all []Backlog) {
	if e, ok := errors.AsType[*weir.BacklogError](err); ok {
		b := Backlog{Queue: e.Queue, Limit: e.Limit, Waiting: e.Waiting, Adding: e.Adding}
		if e.OfKey {
			b.Key = &e.Key
		}
		return []Backlog{b}
	}
	full, _ := errors.AsType[store.FullError](err)
	for _, o := range full {
		all = append(all, Backlog(o))
	}
	return all
}

func (p *Problem) Error() string { return p.Detail }

// Unwrap returns the error that the problem's code stands for, if any.
func (p *Problem) Unwrap() error {
	var full store.FullError
	for _, b := range p.Backlogs {
		full = append(full, store.Overflow(b))
	}
	switch {
	case full != nil:
		return full
	case p.Code == "invalid":
		return &weir.InvalidError{Field: p.Field, Reason: p.Detail}
	case p.Status == http.StatusUnauthorized:
		return store.ErrDenied
	}
	for _, k := range knownErrors {
		if k.code == p.Code {
			return k.err
		}
	}
	return causes[p.Cause]
}
