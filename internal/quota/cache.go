package quota

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

const (
	// trustFor is how long a producer relies on the settings that it has read.
	trustFor = time.Second
	// A shard forgets its tenants once it has more than maxShardSize. So a cache holds about a quarter of a million.
	maxShardSize = 4096
)

// Cache reads and changes the settings of one store. It is safe for concurrent use.
type Cache struct {
	store  store.Store
	latest atomic.Pointer[View]

	// Each of these holds a value while a goroutine reads or changes the settings. Others then wait their turn.
	reading  chan struct{}
	changing chan struct{}

	changes atomic.Int64 // counts the calls of Expire
	workers *upgrade.Check

	underway underway
}

// NewCache returns a cache that has read nothing yet.
func NewCache(s store.Store) *Cache {
	c := &Cache{store: s, reading: make(chan struct{}, 1), changing: make(chan struct{}, 1)}
	c.workers = upgrade.NewCheck(trustFor, func(ctx context.Context) error { return RequireWorkers(ctx, s) })
	c.latest.Store(&View{Catalog: &Catalog{}, store: s})
	return c
}

// View is the settings as of one version of the stamp. It reads tenants as they are needed.
type View struct {
	*Catalog
	// Version is that of the stamp. It is 0 if the store has never had such settings.
	Version int64

	store   store.Store
	stamp   stamp
	shards  [shards]*shard // nil for a shard that has never had a tenant
	snoozes map[string]time.Time

	readAt  time.Time
	changes int64 // the value of Cache.changes before it was read
}

// shard has the tenants of one shard that have been read.
type shard struct {
	mu      sync.Mutex
	tenants map[string]*Tenant
}

// noTenant stands for every key that has no record.
var noTenant = &Tenant{}

// Latest returns the view that was read last, without calling the store. At first it has no settings.
func (c *Cache) Latest() *View { return c.latest.Load() }

// At returns a view that is at least as new as a version of the stamp which the store has just reported.
func (c *Cache) At(ctx context.Context, version int64) (*View, error) {
	return c.readUnless(ctx, func(v *View) bool { return v.Version == version })
}

// Recent returns a view that is at most a second old, and has all changes that this cache knows of.
func (c *Cache) Recent(ctx context.Context) (*View, error) {
	isRecent := func(v *View) bool { return time.Since(v.readAt) < trustFor && v.changes == c.changes.Load() }
	return c.readUnless(ctx, isRecent)
}

// Current returns a view that it has just read.
func (c *Cache) Current(ctx context.Context) (*View, error) {
	return c.readUnless(ctx, func(*View) bool { return false })
}

// Expire says that the settings have just changed, so that Recent reads them again.
func (c *Cache) Expire() { c.changes.Add(1) }

func (c *Cache) readUnless(ctx context.Context, suffices func(*View) bool) (*View, error) {
	if v := c.Latest(); suffices(v) {
		return v, nil
	}
	select {
	case c.reading <- struct{}{}:
		defer func() { <-c.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if v := c.Latest(); suffices(v) {
		return v, nil
	}
	v, err := c.read(ctx, c.Latest())
	if err != nil {
		return nil, fmt.Errorf("read the settings of tenants and limits: %w", err)
	}
	c.latest.Store(v)
	return v, nil
}

// read returns a new view, which shares with the previous one all that has not changed.
func (c *Cache) read(ctx context.Context, previous *View) (*View, error) {
	v := *previous
	v.changes = c.changes.Load()
	record, now, err := readRecord(ctx, c.store, StampName)
	if err != nil && !errors.Is(err, store.ErrDenied) { // A server of the first release refuses, and has no such settings.
		return nil, err
	}
	v.readAt = time.Now()
	if record.Version == previous.Version {
		return &v, nil
	}
	v.Version = record.Version
	v.stamp, err = decodeStamp(record)
	if err != nil {
		return nil, err
	}

	v.snoozes = map[string]time.Time{}
	for name, until := range v.stamp.Snoozes {
		v.snoozes[name] = v.readAt.Add(until.Sub(now))
	}
	for i, mark := range v.stamp.Shards {
		switch mark {
		case 0:
			v.shards[i] = nil
		case previous.stamp.Shards[i]:
		default:
			v.shards[i] = &shard{tenants: map[string]*Tenant{}}
		}
	}
	if v.stamp.Catalog == previous.stamp.Catalog {
		return &v, nil
	}
	record, _, err = readRecord(ctx, c.store, catalogName)
	if err != nil {
		return nil, err
	}
	v.Catalog, err = decodeCatalog(record)
	return &v, err
}

// DiffersBeyondTenants reports whether the view has another catalog than an earlier one, or a new snooze.
func (v *View) DiffersBeyondTenants(earlier *View) bool {
	for name, until := range v.stamp.Snoozes {
		if until.After(earlier.stamp.Snoozes[name]) {
			return true
		}
	}
	return v.stamp.Catalog != earlier.stamp.Catalog
}

// SnoozedUntil returns until when a named limit is snoozed, by this machine's clock. The time may have passed.
func (v *View) SnoozedUntil(limit string) time.Time { return v.snoozes[limit] }

// Tenants returns what has been set for each of the keys, in their order. The caller must not change the tenants.
func (v *View) Tenants(ctx context.Context, keys []string) ([]*Tenant, error) {
	tenants := make([]*Tenant, len(keys))
	var missing []string
	for i, key := range keys {
		tenants[i] = v.remembered(key)
		if tenants[i] == nil {
			missing = append(missing, key)
		}
	}
	records, _, err := store.ReadRecords(ctx, v.store, tenantNames(missing))
	if err != nil {
		return nil, fmt.Errorf("read the settings of tenants: %w", err)
	}

	byValue := map[string]*Tenant{"": noTenant} // Most tenants have just a plan, and so can share one value.
	for i, key := range keys {
		if tenants[i] != nil {
			continue
		}
		record := records[tenantPrefix+key]
		tenant := byValue[string(record.Value)]
		if tenant == nil {
			tenant = &Tenant{}
			if err := decode(record, tenant); err != nil {
				return nil, err
			}
			byValue[string(record.Value)] = tenant
		}
		tenants[i] = tenant
		v.shards[shardOf(key)].remember(key, tenant)
	}
	return tenants, nil
}

// Tenant is [View.Tenants] for one key.
func (v *View) Tenant(ctx context.Context, key string) (*Tenant, error) {
	tenants, err := v.Tenants(ctx, []string{key})
	if err != nil {
		return nil, err
	}
	return tenants[0], nil
}

// remembered returns a key's tenant, or nil if it has yet to be read.
func (v *View) remembered(key string) *Tenant {
	s := v.shards[shardOf(key)]
	if s == nil {
		return noTenant
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tenants[key]
}

func (s *shard) remember(key string, tenant *Tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tenants) >= maxShardSize {
		clear(s.tenants)
	}
	s.tenants[key] = tenant
}
