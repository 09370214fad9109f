package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/store"
)

const (
	// callDeadline bounds a request's calls to the store. A request that asks to wait, or that
	// has a large body, gets more time.
	callDeadline = 30 * time.Second
	// maxWait is the longest wait that a request may ask for.
	maxWait = 5 * time.Minute
)

// call is a request that is being served.
type call struct {
	*caller // nil on a public route
	ctx     context.Context
	server  *Server
	route   *route
	w       http.ResponseWriter
	r       *http.Request
	query   url.Values

	account          *budget.Account
	body             []byte      // nil once it has been decoded
	bodyUnread       bool        // some of the body has yet to arrive
	bodyMemory       int         // the memory for working on the body
	writeInterrupted atomic.Bool // the budget has evicted the client for reading too slowly

	wait     time.Duration // how long the request asks to wait
	waiting  bool          // beginWait has succeeded
	status   int
	answered bool // the answer's headers have been written
}

func (s *Server) serveRoute(route *route, w http.ResponseWriter, r *http.Request) {
	c := &call{
		server:     s,
		route:      route,
		w:          w,
		r:          r,
		status:     cmp.Or(route.status, http.StatusOK),
		account:    s.budget.Open(),
		bodyUnread: r.ContentLength != 0,
	}
	defer c.account.Close()
	if s.config.AccessLog != nil {
		end := c.beginAccessRecord()
		defer end()
	}
	if err := c.serve(); err != nil && !c.answered {
		c.refuse(err)
	}
}

func (c *call) serve() error {
	if err := c.admit(); err != nil {
		return err
	}
	if !c.route.public {
		if err := c.prepare(); err != nil {
			return err
		}
	}

	c.ctx = audit.WithAddress(c.r.Context(), addressOf(c.r))
	if !c.route.noDeadline {
		timeForBody := time.Duration(len(c.body)) * timePerByte
		ctx, cancel := context.WithTimeout(c.ctx, callDeadline+c.wait+timeForBody)
		defer cancel()
		c.ctx = ctx
	}
	canTakeLong := c.route.noDeadline || c.wait > 0
	if canTakeLong && !c.route.public {
		return c.serveUntilRevoked()
	}
	return c.route.serve(c)
}

// serveUntilRevoked serves a call that can take long, and ends it if its token is revoked or changed.
func (c *call) serveUntilRevoked() error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	c.ctx = ctx
	stop := context.AfterFunc(c.authorized, cancel)
	defer stop()

	err := c.route.serve(c)
	// A client whose jobs may have been added must be told so, whatever has become of its token.
	if err != nil && c.isRevoked() && !errors.Is(err, store.ErrUncertain) {
		return c.server.explainRevocation(c.r)
	}
	return err
}

// admit makes the checks that need no body: the memory for the request, its token, its role and its query.
func (c *call) admit() error {
	if err := c.reserve(budget.Connections, requestMemory(c.r)); err != nil {
		return err
	}
	if !c.route.public {
		if err := c.admitCaller(); err != nil {
			return err
		}
	}
	if err := c.readQuery(); err != nil {
		return err
	}
	if c.route.tenants == ownKeyInPath && c.token.isTenant() {
		return c.admitToOwnKey()
	}
	return nil
}

// admitCaller finds out who makes the call, and checks that the route is for such a token.
func (c *call) admitCaller() (err error) {
	c.caller, err = c.server.identify(c.r)
	switch {
	case err != nil:
		return err
	case c.token.onlyReadsMetrics() && c.route.pattern != metricsPattern:
		return fmt.Errorf("%w: the token is only for /metrics", store.ErrDenied)
	case c.token.isTenant() && c.route.tenants == noTenants:
		return errTenantToken
	case c.route.role == "" || c.token.hasForOwn(c.route.role):
		return nil
	}
	return c.token.mayForOwn(cmp.Or(c.route.usualRole, c.route.role))
}

// prepare reads the body, if the route takes one, and reserves the memory for the call's work.
func (c *call) prepare() (err error) {
	if c.route.maxBody == 0 {
		if c.bodyUnread && c.r.ProtoMajor == 2 {
			_ = c.r.Body.Close() // HTTP/2 would buffer the body for as long as the call waits.
		}
		return c.beginWork(c.route.reads)
	}

	c.body, err = c.read(c.route.maxBody)
	if err != nil {
		return err
	}
	if c.isRevoked() { // A body can take long to arrive.
		return c.server.explainRevocation(c.r)
	}
	estimate := c.route.bodyMemory
	if estimate == nil {
		estimate = jsonMemory
	}
	c.bodyMemory = estimate(c.body)
	err = c.beginWork(c.route.reads)
	c.account.Set(budget.Transfers, 0) // The body now counts as work.
	return err
}

// takeBody returns the body and forgets it, so that the call does not keep it in memory while it waits or answers.
func (c *call) takeBody() []byte {
	body := c.body
	c.body = nil
	return body
}

// beginWait counts the call against [Config.MaxWaiting] until done is called. keptBytes is
// the memory that the call keeps while it waits, beyond that of any request.
func (c *call) beginWait(keptBytes int) (done func(), err error) {
	done = func() { c.server.waiting.Add(-1) }
	waiting := c.server.waiting.Add(1)
	if limit := c.server.config.MaxWaiting; waiting > int64(limit) {
		done()
		return nil, problem.New(http.StatusServiceUnavailable, "too_many_waiting",
			"%d requests are waiting already; try again, or without waiting", limit)
	}
	// The budget checks only a reservation that grows, so this one grows by at least a byte.
	err = c.account.ReserveLong(c.ctx, budget.Connections, requestMemory(c.r)+max(1, keptBytes))
	if err != nil {
		done()
		return nil, errBusy
	}
	c.waiting = true
	return done, nil
}
