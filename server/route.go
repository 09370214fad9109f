package server

import (
	"cmp"
	"net/http"
	"reflect"
	"strings"

	"github.com/weir/weir/internal/api/problem"
)

const (
	// smallBody limits a request that has no jobs in it. It is also the allowance for a job's
	// fields beside its payload.
	smallBody = 128 << 10
	// mediumBody limits a request that can list many ids.
	mediumBody = 1 << 20
	// largeBody limits a request that can have many jobs or results.
	largeBody = 32 << 20
)

// route is an operation of the API: how it is served, and how it is documented.
type route struct {
	pattern string // as for an [http.ServeMux]
	id      string // the operation's id in the OpenAPI document, which leaves out routes without one
	summary string
	query   []parameter
	status  int // the status of a success; the default is 200

	tenants tenantAccess // what a token that is confined to a tenant may do here; by default nothing

	role       Role // checked early, before the body is read; the guard still checks every call to the store
	usualRole  Role // if it is set, a token that lacks role is told to get this one, which includes it
	public     bool // the route needs no token
	maxBody    int  // if it is set, the body is read before the route is served
	noDeadline bool // the route may take any time

	bodyMemory func(body []byte) int // estimates the memory for working on a body; the default is jsonMemory
	reads      readSize              // how much the route reads from the store
	onlyReads  bool                  // the route changes nothing, although its method is not GET

	in, out reflect.Type // the types of the body and the answer, for the OpenAPI document
	serve   func(*call) error
}

// parameter is a query parameter of a route.
type parameter struct {
	name        string
	description string
	kind        reflect.Type
}

// param returns a parameter whose value is documented as a T.
func param[T any](name, description string) parameter {
	return parameter{name: name, description: description, kind: reflect.TypeFor[T]()}
}

var waitParameter = param[string]("wait", "How long to wait, such as 500ms or 30s; at most 5m.")

// none is the type of the body of a request or an answer that has no body.
type none struct{}

// handle completes a route that takes an In as JSON, and answers with an Out. If the handler
// has written its own answer, the Out that it returns is ignored.
func handle[In, Out any](r route, handler func(*call, *In) (Out, error)) route {
	r.in = reflect.TypeFor[In]()
	r.out = reflect.TypeFor[Out]()
	if r.in != reflect.TypeFor[none]() {
		r.maxBody = cmp.Or(r.maxBody, smallBody)
	}
	r.serve = func(c *call) error {
		in := new(In)
		if r.maxBody > 0 {
			if err := c.decode(in); err != nil {
				return err
			}
		}
		out, err := handler(c, in)
		if err != nil || c.answered {
			return err
		}
		return c.json(out)
	}
	return r
}

// fallbackPattern matches every request that no other route takes.
const fallbackPattern = "/"

func (s *Server) mount(routes []route) {
	fallback := route{
		pattern: fallbackPattern,
		public:  true,
		serve:   func(c *call) error { return s.explainNoRoute(c.w, c.r) },
	}
	for _, r := range append(routes, fallback) {
		s.mux.HandleFunc(r.pattern, func(w http.ResponseWriter, req *http.Request) { s.serveRoute(&r, w, req) })
	}
}

// explainNoRoute returns the problem for a request that no route takes: 405 if its path
// works with another method, and otherwise 404.
func (s *Server) explainNoRoute(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		_, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
		if pattern != fallbackPattern {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return noRoute(r)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problem.New(http.StatusMethodNotAllowed, "no_route", "this path takes %s", strings.Join(allowed, " or "))
}

func noRoute(r *http.Request) error {
	return problem.New(http.StatusNotFound, "no_route",
		"there is nothing at %.100q; /openapi.json lists the routes", r.URL.Path)
}
