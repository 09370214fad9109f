// Package remote is a store that is reached through a weir server.
//
// Clients and workers use it like any other, with the same guarantees, and need no access
// to the database. It takes part in no transaction.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storeurl"
)

// Store is a server's store. Pass it to weir.New.
type Store struct{ handle }

type handle = store.Handle

// Option adjusts [Open]. The zero Option does nothing.
type Option struct{ apply func(*engine) }

// Token gives the secret of a token, unless the URL has one as its password.
func Token(secret string) Option {
	return Option{func(e *engine) { e.token = cmp.Or(e.token, secret) }}
}

// HTTPClient makes the calls with c, for such things as a private certificate authority.
// It should have no Timeout, which would cut off the stream of notices. Nil means the default.
func HTTPClient(c *http.Client) Option {
	return Option{func(e *engine) { e.client = cmp.Or(c, e.client) }}
}

type engine struct {
	base    string
	token   string
	client  *http.Client
	facts   wire.Facts
	tickets tickets

	hasFlows atomic.Bool // Require has succeeded

	open         context.Context // ends when the store is closed
	close        context.CancelFunc
	ownTransport *http.Transport
	watchers     sync.WaitGroup
}

// Open connects to the server at a URL such as "https://jobs.example.com", or "http://:TOKEN@localhost:7420".
func Open(ctx context.Context, address string, options ...Option) (*Store, error) {
	u, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	e := &engine{ownTransport: newTransport()}
	e.client = &http.Client{
		Transport:     e.ownTransport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	password, _ := u.User.Password()
	e.token = cmp.Or(password, u.User.Username())
	u.User = nil
	e.base = strings.TrimSuffix(u.String(), "/")
	for _, o := range options {
		if o.apply != nil {
			o.apply(e)
		}
	}
	e.open, e.close = context.WithCancel(context.Background())

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	e.facts, err = wire.Hello.Make(ctx, e.post, wire.None{})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store at %s: %w", e.base, err), e.Close())
	}
	return &Store{store.NewHandle(e)}, nil
}

func parseURL(address string) (*url.URL, error) {
	if err := storeurl.Check(address); err != nil {
		return nil, err
	}
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.RawQuery != "" {
		return nil, errors.New("the URL of a weir server is http://HOST:PORT or https://HOST, " +
			"with a path if the server is mounted under one")
	}
	return u, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 64,
		// A call is uncertain if the server closes its idle connection just as it is sent. So the
		// client closes idle connections first.
		IdleConnTimeout: 30 * time.Second,
	}
}

func (e *engine) Close() error {
	e.close()
	e.watchers.Wait()
	e.ownTransport.CloseIdleConnections()
	return nil
}
