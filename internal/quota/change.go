package quota

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/store/valid"
)

const (
	// sinceFormat is the format of the first workers that keep to these settings.
	sinceFormat = 2
	// Every worker reads the catalog whole after each change to it.
	maxCatalogBytes = 1 << 20
	// maxRetryDelay is the longest wait before a change tries again, after another has come first.
	maxRetryDelay = 10 * time.Millisecond
)

// Draft is the settings as a change reads them, and as it leaves them.
type Draft struct {
	*Catalog
	// Tenants has an entry for each of the change's keys. A tenant that is left as the zero value has no record.
	Tenants map[string]*Tenant
	// Snoozes says until when named limits are snoozed.
	Snoozes map[string]time.Time
	// Now is the store's time.
	Now time.Time
}

// Change lets edit change the catalog, the snoozes and the tenants with up to [store.MaxPage] keys, in one atomic
// step. It calls edit again if another change comes first. It writes nothing if edit fails or changes nothing.
func (c *Cache) Change(ctx context.Context, keys []string, edit func(*Draft) error) error {
	select {
	case c.changing <- struct{}{}:
		defer func() { <-c.changing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer c.Expire()
	for {
		swaps, err := c.planChange(ctx, keys, edit)
		if err != nil || len(swaps) == 0 {
			return err
		}
		if _, err := c.store.Swap(ctx, swaps, nil); !errors.Is(err, store.ErrConflict) {
			return err
		}
		time.Sleep(rand.N(maxRetryDelay))
	}
}

// Set is [Cache.Change] for a change that workers must keep to. It fails if a live worker is too old for that.
func (c *Cache) Set(ctx context.Context, keys []string, edit func(*Draft) error) error {
	if err := c.workers.Require(ctx); err != nil {
		return err
	}
	return c.Change(ctx, keys, edit)
}

// RequireWorkers returns an error unless the store and all its live workers know of these settings.
func RequireWorkers(ctx context.Context, s store.Store) error {
	return upgrade.RequireAll(ctx, s, sinceFormat, "a setting that spans queues")
}

// planChange reads the settings, applies edit, and returns the swaps that store the result.
func (c *Cache) planChange(ctx context.Context, keys []string, edit func(*Draft) error) ([]store.Swap, error) {
	// The stamp is read first, and by itself. If it is unchanged at the swap, so is all that was read after it.
	stampRecord, now, err := readRecord(ctx, c.store, StampName)
	if err != nil {
		return nil, err
	}
	stamp, err := decodeStamp(stampRecord)
	if err != nil {
		return nil, err
	}
	stamp.dropEndedSnoozes(now)
	records, _, err := store.ReadRecords(ctx, c.store, append(tenantNames(keys), catalogName))
	if err != nil {
		return nil, err
	}
	draft, err := newDraft(keys, records)
	if err != nil {
		return nil, err
	}
	draft.Now = now
	maps.Copy(draft.Snoozes, stamp.Snoozes)
	if err := edit(draft); err != nil {
		return nil, err
	}

	swaps, err := draft.swaps(records, &stamp)
	if err != nil {
		return nil, err
	}
	if len(swaps) == 0 && maps.EqualFunc(draft.Snoozes, stamp.Snoozes, time.Time.Equal) {
		return nil, nil
	}
	stamp.Snoozes = draft.Snoozes
	stampRecord.Value = encode(stamp)
	return append(swaps, stampRecord.Next()), nil
}

func newDraft(keys []string, records map[string]store.Record) (*Draft, error) {
	catalog, err := decodeCatalog(records[catalogName])
	if err != nil {
		return nil, err
	}
	draft := &Draft{Catalog: catalog, Tenants: map[string]*Tenant{}, Snoozes: map[string]time.Time{}}
	for _, key := range keys {
		draft.Tenants[key] = &Tenant{}
		if err := decode(records[tenantPrefix+key], draft.Tenants[key]); err != nil {
			return nil, err
		}
	}
	return draft, nil
}

// swaps returns a swap for each record that differs from the draft, and marks those in the stamp.
func (d *Draft) swaps(records map[string]store.Record, stamp *stamp) ([]store.Swap, error) {
	var swaps []store.Swap
	write := func(name string, value []byte, mark *int64) {
		if string(value) == "{}" {
			value = nil
		}
		record := records[name]
		if !slices.Equal(value, record.Value) {
			record.Name = name
			record.Value = value
			swaps = append(swaps, record.Next())
			*mark = store.RandomID()
		}
	}
	for key, tenant := range d.Tenants {
		write(tenantPrefix+key, encode(tenant), &stamp.Shards[shardOf(key)])
	}
	catalog := encode(d.Catalog)
	if len(catalog) > maxCatalogBytes {
		return nil, valid.Errorf("settings", "plans, limits and their uses would take over %d bytes", maxCatalogBytes)
	}
	write(catalogName, catalog, &stamp.Catalog)
	return swaps, nil
}

func encode(v any) []byte {
	data, _ := json.Marshal(v) // Text, numbers and a store's times always encode.
	return data
}

// readRecord returns a record, and the store's time. If there is no such record, only its Name is set.
func readRecord(ctx context.Context, s store.Store, name string) (store.Record, time.Time, error) {
	return store.ReadInternalAndTime(ctx, s, strings.TrimPrefix(name, store.InternalPrefix))
}

func tenantNames(keys []string) []string {
	names := make([]string, len(keys), len(keys)+1)
	for i, key := range keys {
		names[i] = tenantPrefix + key
	}
	return names
}

// Snooze holds every user of a named limit for some time, unless it is held for longer already.
// It does nothing if there is no such limit.
func (c *Cache) Snooze(ctx context.Context, limit string, d time.Duration) error {
	return c.Change(ctx, nil, func(draft *Draft) error {
		until := draft.Now.Add(d)
		if _, exists := draft.Limits[limit]; exists && until.After(draft.Snoozes[limit]) {
			draft.Snoozes[limit] = until
		}
		return nil
	})
}
