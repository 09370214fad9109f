package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// caller is a token, with a store and a client that enforce its rights.
type caller struct {
	token  Token
	store  store.Store
	client *weir.Client

	unguarded store.Store // what its guard wraps

	authorized context.Context // ends when the token is revoked or changed
	revoke     context.CancelFunc
}

func (c *caller) guard() *guard { return c.store.(*guard) }

func (c *caller) isRevoked() bool { return c.authorized.Err() != nil }

func (s *Server) newCaller(t Token, unguarded store.Store) *caller {
	g := &guard{
		inner:      unguarded,
		token:      t,
		whole:      s.store,
		flows:      s.flows,
		maxPayload: s.config.Client.MaxPayload,
		ticketKey:  &s.ticketKey,
		order:      s.order,
		quotas:     s.quotas,
	}
	if watched, isAudited := unguarded.(*audit.Watched); isAudited {
		g.flows = watched.WatchFlows(s.flows)
	}
	c := &caller{token: t, store: g, client: weir.New(store.NewHandle(g), &s.config.Client), unguarded: unguarded}
	c.authorized, c.revoke = context.WithCancel(context.Background())
	return c
}

// maxSignedIn bounds the callers that are kept for [Config.Authenticate].
const maxSignedIn = 1000

// callerCache keeps a caller for each set of rights that [Config.Authenticate] has returned,
// because only the submits of one caller can share a commit.
type callerCache struct {
	mu      sync.Mutex
	callers map[string]*caller
}

// signIn returns the caller for a token's rights. When the cache is full, it starts again empty.
func (s *Server) signIn(t Token) *caller {
	rights := t.identity()
	s.signedIn.mu.Lock()
	defer s.signedIn.mu.Unlock()
	c := s.signedIn.callers[rights]
	if c == nil {
		if s.signedIn.callers == nil || len(s.signedIn.callers) == maxSignedIn {
			s.signedIn.callers = map[string]*caller{}
		}
		c = s.newAuditedCaller(t)
		s.signedIn.callers[rights] = c
	}
	return c
}

func (s *Server) loadTokens() error {
	switch {
	case !s.hasTokens():
		return nil
	case s.config.Authenticate != nil:
		return valid.Errorf("tokens", "set Tokens or Authenticate, not both")
	}
	return s.SetTokens(s.config.Tokens)
}

// explainRevocation returns the error for a request that was cut off because its token has changed.
func (s *Server) explainRevocation(r *http.Request) error {
	_, err := s.identify(r)
	if err != nil {
		return err
	}
	return problem.New(http.StatusServiceUnavailable, "unavailable", "the token has changed; try again")
}

// identify returns the request's caller, or why the request is not let in.
func (s *Server) identify(r *http.Request) (*caller, error) {
	if s.hasTokens() {
		if c := s.keyring.find(secretOf(r)); c != nil {
			return c, nil
		}
		return nil, problem.New(http.StatusUnauthorized, "unauthorized",
			`the token is missing or wrong; send one as "Authorization: Bearer SECRET"`)
	}

	// Without tokens, a request is let in by its cookies or its address. A browser would lend
	// both to a page of another site, so requests from such pages are refused.
	switch {
	case crossesSites(r):
		return nil, fmt.Errorf("%w: the request comes from a page of another site", store.ErrDenied)
	case s.config.Authenticate != nil:
		return s.authenticate(r)
	case !isLocal(r):
		return nil, fmt.Errorf("%w: a server with no tokens answers only this machine, as localhost", store.ErrDenied)
	}
	return s.local, nil
}

func secretOf(r *http.Request) string {
	scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(credentials)
	}
	return r.Header.Get(dgraphToken)
}

// authenticate asks the application what a request may do.
func (s *Server) authenticate(r *http.Request) (*caller, error) {
	t := s.config.Authenticate(r)
	switch {
	case len(t.Roles) == 0:
		return nil, fmt.Errorf("%w: you are not signed in", store.ErrDenied)
	case store.IsEmpty(t.Queues):
		return nil, fmt.Errorf("%w: you have access to no queue", store.ErrDenied)
	case t.isTenant() && valid.Name("key", *t.Key) != nil:
		return nil, fmt.Errorf("%w: you have access to no tenant", store.ErrDenied)
	}
	return s.signIn(t), nil
}

// crossesSites reports whether a browser has sent the request for a page of another origin.
func crossesSites(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin": // Origin is not compared with Host, which a proxy may have changed.
		return false
	case "", "none":
		origin := r.Header.Get("Origin")
		if origin == "" {
			return false
		}
		u, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(u.Host, r.Host)
	default:
		return true
	}
}

// isLocal reports whether the request comes from this machine, and was not forwarded from elsewhere. It checks
// the Host header as well as the peer, because anyone can point a domain of theirs at loopback (DNS rebinding).
func isLocal(r *http.Request) bool {
	for _, name := range []string{"X-Forwarded-For", "X-Real-Ip"} {
		for _, list := range r.Header[name] {
			for address := range strings.SplitSeq(list, ",") {
				if !isLoopback(address) {
					return false
				}
			}
		}
	}
	return r.Header.Get("Forwarded") == "" && isLoopback(r.Host) && isLoopback(r.RemoteAddr)
}

// isLoopback accepts a host with or without a port.
func isLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, " []")
	}
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}
