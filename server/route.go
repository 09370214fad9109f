package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/problem"
	"github.com/weir/weir/internal/valid"
)

const (
	// callDeadline bounds a request's calls of the store, beside any wait that it asks for.
	callDeadline = 30 * time.Second
	maxWait      = 5 * time.Minute
	// smallBody is the limit on a request that has no jobs in it, and what one job has beside its payload.
	smallBody = 128 << 10
	largeBody = 32 << 20
)

// route is an operation of the API: how it is served, and how it is documented.
type route struct {
	pattern string // for a ServeMux
	id      string // in the OpenAPI document; without one it is left out of that
	summary string
	query   []parameter
	status  int // of a success; the default is 200

	role    Role // that is checked before the body is read; the guard has the last word
	public  bool // it takes no token
	maxBody int
	endless bool // it may take any time

	in, out reflect.Type
	serve   func(*call) error
}

// parameter is one of a query.
type parameter struct {
	name, about string
	example     any // which gives its type
}

var waitParameter = parameter{"wait", "How long to wait, such as 500ms or 30s; at most 5m.", ""}

// none is the body of a request that has none.
type none struct{}

// handle completes a route that takes an In as JSON, and answers with an Out.
func handle[In, Out any](r route, f func(*call, *In) (Out, error)) route {
	r.in, r.out = reflect.TypeFor[In](), reflect.TypeFor[Out]()
	r.serve = func(c *call) error {
		in := new(In)
		if _, bodiless := any(in).(*none); !bodiless {
			if err := c.decode(in); err != nil {
				return err
			}
		}
		out, err := f(c, in)
		if err != nil || c.answered {
			return err
		}
		return c.json(out)
	}
	return r
}

// call is a request that is being served.
type call struct {
	*caller
	ctx    context.Context
	server *Server
	route  *route
	w      http.ResponseWriter
	r      *http.Request
	query  url.Values

	wait     time.Duration
	status   int
	answered bool
}

func (s *Server) mount(routes []route) {
	for i := range routes {
		r := &routes[i]
		s.mux.HandleFunc(r.pattern, func(w http.ResponseWriter, req *http.Request) {
			c := &call{server: s, route: r, w: w, r: req, status: cmp.Or(r.status, http.StatusOK)}
			if err := c.serve(); err != nil && !c.answered {
				c.refuse(err)
			}
		})
	}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) {
		(&call{w: w}).refuse(s.misdirected(w, req))
	})
}

// misdirected returns the problem for a request that no route takes.
func (s *Server) misdirected(w http.ResponseWriter, r *http.Request) error {
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, func(method string) bool {
		_, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
		return pattern == "/"
	})
	if len(allowed) == 0 {
		return problem.New(http.StatusNotFound, "no_route", "there is nothing at %.100q; /openapi.json lists the routes", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problem.New(http.StatusMethodNotAllowed, "no_route", "this path takes %s", strings.Join(allowed, " or "))
}

func (c *call) serve() (err error) {
	if !c.route.public {
		if c.caller, err = c.server.identify(c.r); err != nil {
			return err
		}
	}
	if c.route.role != "" {
		err = c.token.may(c.route.role)
	}
	if err = cmp.Or(err, c.readQuery()); err != nil {
		return err
	}
	if c.ctx = c.r.Context(); !c.route.endless {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, callDeadline+c.wait+time.Duration(min(c.r.ContentLength, 1<<30))*timeAByte)
		defer cancel()
	}
	return c.route.serve(c)
}

// readQuery refuses a parameter that it does not know, or a misspelt filter would select every job.
func (c *call) readQuery() (err error) {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return valid.Errorf("query", "%v", err)
	}
	var names []string
	for _, p := range c.route.query {
		names = append(names, p.name)
	}
	for name := range c.query {
		if !slices.Contains(names, name) && c.route.id != "" {
			return valid.Errorf(valid.Text(name, 60), "there is no such parameter; this route has: %s", cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	if c.query.Has("wait") {
		if c.wait, err = time.ParseDuration(c.query.Get("wait")); err != nil || c.wait < 0 || c.wait > maxWait {
			return valid.Errorf("wait", "write a duration with its unit, such as 500ms or 30s, up to 5m")
		}
	}
	return nil
}

func (c *call) number(name string, fallback, most int) (int, error) {
	if !c.query.Has(name) {
		return fallback, nil
	}
	n, err := strconv.Atoi(c.query.Get(name))
	if err != nil {
		return 0, valid.Errorf(name, "write a whole number from 1 to %d", most)
	}
	return n, valid.Range(name, n, 1, most)
}

func (c *call) flag(name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(c.query.Get(name), strconv.FormatBool(c.query.Has(name))))
	if err != nil {
		return false, valid.Errorf(name, "write true or false")
	}
	return on, nil
}

// linger counts the call among those that wait, until done is called.
func (c *call) linger() (done func(), err error) {
	done = func() { c.server.waiting.Add(-1) }
	if limit := c.server.config.MaxWaiting; c.server.waiting.Add(1) > int64(limit) {
		done()
		return nil, problem.New(http.StatusServiceUnavailable, "too_many_waiting", "%d requests are waiting already; try again, or without waiting", limit)
	}
	return done, nil
}

func (c *call) json(v any) error {
	if c.status == http.StatusNoContent {
		c.w.WriteHeader(c.status)
		return nil
	}
	body, err := marshal(v)
	if err == nil {
		c.send("application/json", body)
	}
	return err
}

func marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

func (c *call) refuse(err error) {
	p := problem.Of(err)
	switch c.status = p.Status; c.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, _ := marshal(p) // numbers and text cannot fail
	c.send(problem.ContentType, body)
}

func (c *call) send(contentType string, body []byte) {
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(contentType)
	_ = c.write(body) // there is nobody left to tell
}

func (c *call) begin(contentType string) {
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Cache-Control", "no-store")
	c.w.WriteHeader(c.status)
	c.answered = true
}

func (c *call) write(data []byte) error {
	_ = http.NewResponseController(c.w).SetWriteDeadline(deadline(len(data))) // a wrapped writer may have none
	_, err := c.w.Write(data)
	return err
}

// flush writes a part of a stream.
func (c *call) flush(data []byte) error {
	control := http.NewResponseController(c.w)
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return cmp.Or(c.write(data), control.Flush())
}
