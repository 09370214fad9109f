// Package remote is a store that is reached through a weir server.
//
// Clients and workers use it like any other, with the same guarantees, and need no access
// to the database. It takes part in no transaction.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/storeurl"
	"github.com/weir/weir/internal/wire"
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
	base   string
	token  string
	client *http.Client
	facts  wire.Facts

	open     context.Context
	close    context.CancelFunc
	own      *http.Transport
	watchers sync.WaitGroup
}

// Open connects to the server at a URL such as "https://jobs.example.com", or "http://:TOKEN@localhost:7420".
func Open(ctx context.Context, address string, options ...Option) (*Store, error) {
	u, err := url.Parse(address)
	if malformed := storeurl.Check(address); malformed != nil {
		return nil, malformed
	} else if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" {
		return nil, errors.New("the URL of a weir server is http://HOST:PORT or https://HOST, with a path if the server is mounted under one")
	}
	// A connection that the server closes as a call goes out makes that uncertain, so this side closes first.
	e := &engine{own: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second, ForceAttemptHTTP2: true}}
	e.client = &http.Client{Transport: e.own, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	password, _ := u.User.Password()
	e.token, u.User = cmp.Or(password, u.User.Username()), nil
	e.base = strings.TrimSuffix(u.String(), "/")
	for _, o := range options {
		if o.apply != nil {
			o.apply(e)
		}
	}
	e.open, e.close = context.WithCancel(context.Background())

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if e.facts, err = wire.Hello.Make(ctx, e.post, wire.None{}); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store at %s: %w", e.base, err), e.Close())
	}
	return &Store{store.NewHandle(e)}, nil
}

func (e *engine) Close() error {
	e.close()
	e.watchers.Wait()
	e.own.CloseIdleConnections()
	return nil
}

// post is a [wire.Poster].
func (e *engine) post(ctx context.Context, name string, body []byte) ([]byte, error) {
	reply, err := e.send(ctx, http.MethodPost, name, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	all := bytes.NewBuffer(make([]byte, 0, min(max(0, reply.ContentLength), 1<<24)+bytes.MinRead))
	_, err = all.ReadFrom(reply.Body)
	return all.Bytes(), err
}

// postJobs is post for a call that adds jobs. Unless weir's server has said what became of
// it, or it never had a connection, an error is uncertain.
func (e *engine) postJobs(ctx context.Context, name string, body []byte) ([]byte, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	body, err := e.post(ctx, name, body)
	if _, told := errors.AsType[*problem.Problem](err); err != nil && !told && connected.Load() {
		err = fmt.Errorf("%w: %w", store.ErrUncertain, err)
	}
	return body, err
}

// send returns a reply that is a success.
func (e *engine) send(ctx context.Context, method, name string, body []byte) (*http.Response, error) {
	if e.open.Err() != nil {
		return nil, store.ErrClosed
	}
	req, err := http.NewRequestWithContext(ctx, method, e.base+wire.Path+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", wire.ContentType); e.token != "" {
		req.Header.Set("Authorization", "Bearer "+e.token)
	}
	reply, err := e.client.Do(req)
	if err != nil {
		return nil, err
	}
	contentType := reply.Header.Get("Content-Type")
	if reply.StatusCode == http.StatusOK && contentType == wire.ContentType {
		return reply, nil
	}
	defer func() { _ = reply.Body.Close() }()
	var p problem.Problem
	if contentType != problem.ContentType || json.NewDecoder(io.LimitReader(reply.Body, 1<<26)).Decode(&p) != nil || p.Code == "" {
		return nil, fmt.Errorf("the answer is %q, and is not from a weir server", reply.Status)
	}
	return nil, &p
}
