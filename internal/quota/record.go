package quota

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

// The names of the records. A tenant's is the prefix followed by its key.
const (
	namePrefix   = store.PublicPrefix
	StampName    = namePrefix + "stamp"
	catalogName  = namePrefix + "catalog"
	tenantPrefix = namePrefix + "tenant:"
)

// format is the version of the records' JSON. The stamp states it for all of them.
const format = 1

// shards is how many groups the tenants are divided into. A change to one tenant makes readers forget its group.
const shards = 64

func shardOf(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % shards) }

// IsRecord reports whether a record belongs to this package.
func IsRecord(name string) bool { return strings.HasPrefix(name, namePrefix) }

// IsTenantRecord reports whether a record is that of a tenant.
func IsTenantRecord(name string) bool { return strings.HasPrefix(name, tenantPrefix) }

// stamp tells readers which of the records that they remember are out of date.
type stamp struct {
	Format int `json:"format"`
	// These numbers are drawn anew with each change to the catalog, or to a tenant of a shard. They are 0 until the first.
	Catalog int64         `json:"catalog"`
	Shards  [shards]int64 `json:"shards"`
	// Snoozes says until when named limits are snoozed, by the store's clock.
	Snoozes map[string]time.Time `json:"snoozes,omitempty"`
}

// OnlyAddsSnoozes reports whether a change of the stamp does nothing but begin or lengthen snoozes.
// A worker may make no other.
func OnlyAddsSnoozes(before, after []byte, now time.Time) bool {
	var a, b stamp
	if json.Unmarshal(before, &a) != nil || json.Unmarshal(after, &b) != nil {
		return false
	}
	for name, until := range a.Snoozes {
		if until.After(now) && b.Snoozes[name].Before(until) {
			return false
		}
	}
	a.Snoozes = nil
	b.Snoozes = nil
	return reflect.DeepEqual(a, b)
}

// Confine returns a record as a reader may see it who has access to only some queues.
func Confine(record store.Record, reaches func(queue string) bool) store.Record {
	if record.Name != catalogName {
		return record
	}
	if catalog, err := decodeCatalog(record); err == nil {
		maps.DeleteFunc(catalog.Uses, func(queue string, _ []string) bool { return !reaches(queue) })
		record.Value = encode(catalog)
	}
	return record
}

// decode reads a record into v. A record that does not exist leaves v as it is.
func decode(record store.Record, v any) error {
	if record.Value == nil {
		return nil
	}
	if err := json.Unmarshal(record.Value, v); err != nil {
		return fmt.Errorf("the record %q is damaged: %w", strings.TrimPrefix(record.Name, store.InternalPrefix), err)
	}
	return nil
}

func decodeStamp(record store.Record) (stamp, error) {
	s := stamp{Format: format}
	if err := decode(record, &s); err != nil {
		return s, err
	}
	if s.Format > format {
		return s, fmt.Errorf("the settings of tenants and limits: %w", store.ErrNewerFormat)
	}
	return s, nil
}

func decodeCatalog(record store.Record) (*Catalog, error) {
	c := &Catalog{Plans: map[string]Terms{}, Limits: map[string]Limit{}, Uses: map[string][]string{}}
	return c, decode(record, c)
}

// dropEndedSnoozes keeps the stamp small.
func (s *stamp) dropEndedSnoozes(now time.Time) {
	maps.DeleteFunc(s.Snoozes, func(_ string, until time.Time) bool { return !until.After(now) })
}

// Entry is a tenant with its key.
type Entry struct {
	Key string
	Tenant
}

// Tenants yields the tenants that have settings, in order of key. An error ends the sequence.
func Tenants(ctx context.Context, s store.Store) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for record, err := range store.RecordsWithPrefix(ctx, s, tenantPrefix) {
			entry := Entry{Key: strings.TrimPrefix(record.Name, tenantPrefix)}
			if err == nil {
				err = decode(record, &entry.Tenant)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}
