// Package redis is the store for Redis 7 and later, and Valkey: one server, a
// Sentinel set or a Cluster. It is as durable as the server's settings make it,
// and workers warn of settings that can lose jobs. It cannot take part in a transaction.
package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

// Store is a store in a namespace of Redis, to be passed to weir.New.
type Store struct{ handle }

type handle = store.Handle

// Open connects to redis://USER:PASSWORD@HOST:PORT/DATABASE, or rediss:// for TLS.
// If the server is part of a Cluster, Open uses the Cluster. If the URL has the
// parameter master_name, the server must be a Sentinel. Open migrates a store that
// has an older format. ctx bounds only the opening.
//
// The URL parameters namespace, partitions and wait_replicas stand for the options.
// Other parameters go to [goredis.ParseURL], [goredis.ParseClusterURL] or
// [goredis.ParseFailoverURL]. The usual parameters of redis-py and ioredis work too.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	url, urlOptions, err := extractOptions(url)
	if err != nil {
		return nil, openError(err)
	}
	client, err := connect(ctx, url)
	if err != nil {
		return nil, openError(err)
	}
	s, err := start(ctx, client, client.Close, append(urlOptions, options...))
	if err != nil {
		return nil, openError(errors.Join(err, client.Close()))
	}
	return s, nil
}

// Wrap is like [Open], but uses a client that the application already has. Set the
// client's ContextTimeoutEnabled, or a worker is slow to give up on a dead connection.
// Closing the store leaves the client open.
func Wrap(ctx context.Context, client goredis.UniversalClient, options ...Option) (*Store, error) {
	switch client.(type) {
	case nil:
		return nil, openError(errors.New("the client is nil"))
	case *goredis.Ring:
		return nil, openError(errors.New("a Ring would move a queue whenever a server is down; use a Cluster"))
	}
	s, err := start(ctx, client, func() error { return nil }, options)
	return s, openError(err)
}

func openError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("open Redis store: %w", err)
}

// defaultRetention keeps fewer jobs than a store on disk does.
var defaultRetention = store.Retention{KeepCount: 100_000}.Or(store.DefaultRetention)

var errNoTx = errors.New("the Redis store cannot take part in a transaction")

// engine implements store.Store. Each method runs a script of lua/ in the
// partitions that it concerns.
type engine struct {
	settings
	client     goredis.UniversalClient
	partitions []*partition
	origin     string // identifies the notices that this engine publishes
	warnings   []string
	leases     sync.Map // the id of each lease of this process -> the partitions that it is in
	versions   versionCache
	watch

	closeClient func() error
	closed      atomic.Bool
	clock       atomic.Pointer[func() time.Time]
}

// start checks the server, and opens the store on it.
func start(
	ctx context.Context, client goredis.UniversalClient, closeClient func() error, options []Option,
) (*Store, error) {
	e := &engine{client: client, closeClient: closeClient, origin: rand.Text()[:originSize]}
	var err error
	e.settings, err = settingsOf(options)
	if err != nil {
		return nil, err
	}
	e.warnings, err = e.checkServers(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.openPartitions(ctx); err != nil {
		return nil, err
	}
	if err := upgrade.OnOpen(ctx, e); err != nil {
		return nil, err
	}
	return &Store{store.NewHandle(e)}, nil
}

// SetClock replaces the server's clock, for the conformance suite.
func (e *engine) SetClock(clock func() time.Time) { e.clock.Store(&clock) }

// now returns a script's argument for the time. Outside tests it is "", which tells the script to use the server's
// clock.
func (e *engine) now() any {
	if clock := e.clock.Load(); clock != nil {
		return (*clock)().UnixMicro()
	}
	return ""
}

func (e *engine) Complete(context.Context, store.Tx, int64, *store.Outcome) error { return errNoTx }

func (e *engine) Warnings() []string { return e.warnings }

func (*engine) DefaultRetention() store.Retention { return defaultRetention }

func (e *engine) Close() error {
	if e.closed.Swap(true) {
		return nil
	}
	// The client is closed first, because that interrupts a listener that is still connecting.
	defer e.stopListening()
	return e.closeClient()
}
