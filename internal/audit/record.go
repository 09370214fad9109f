package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	recordPrefix = store.InternalPrefix + "audit:"
	headName     = "audit:head"

	// KeepFor is how long an entry is kept.
	KeepFor = 400 * 24 * time.Hour
	// MaxEntries is how many entries each series keeps.
	MaxEntries = 10_000
)

// IsRecord reports whether a record belongs to the log.
func IsRecord(name string) bool { return strings.HasPrefix(name, recordPrefix) }

// A series is a part of the log that is bounded by itself. So no number of actions on jobs
// can push out a change of a setting, and nothing that tenants do can push out what an operator did.
type series string

const (
	ofSettings series = "settings"
	ofJobs     series = "jobs"
	ofTenants  series = "tenants"
)

var allSeries = []series{ofSettings, ofJobs, ofTenants}

func (e *Entry) series() series {
	switch {
	case e.ByTenant:
		return ofTenants
	case e.Subject == subjectJobs, e.Subject == subjectGroup:
		return ofJobs
	default:
		return ofSettings
	}
}

func (s series) prefix() string { return recordPrefix + string(s) + " " }

// recordName returns the name of an entry's record. The names of a series sort by id.
func (s series) recordName(id int64) string { return fmt.Sprintf("%s%016d", s.prefix(), id) }

// head is the record that every new entry is swapped together with.
type head struct {
	LastID  int64            `json:"last_id"`
	Written map[series]int64 `json:"written"` // how many entries each series has ever had

	record store.Record
	now    time.Time // the store's time when it was read
}

func readHead(ctx context.Context, s store.Store) (*head, error) {
	record, now, err := store.ReadInternalAndTime(ctx, s, headName)
	if err != nil {
		return nil, err
	}
	h := &head{Written: map[series]int64{}, record: record, now: now}
	if record.Value == nil {
		return h, nil
	}
	return h, decode(record, h)
}

// stored is an entry as its record holds it.
type stored struct {
	Entry
	Position int64 `json:"position"` // in its series, from 1

	record store.Record
}

// entriesAfter yields the entries of a series whose ids are above one, oldest first. An error ends the sequence.
func (s series) entriesAfter(ctx context.Context, from store.Store, id int64, pageSize int) iter.Seq2[*stored, error] {
	return func(yield func(*stored, error) bool) {
		filter := store.RecordFilter{After: s.recordName(id), Limit: pageSize}
		for {
			page, err := from.Records(ctx, filter)
			if err != nil {
				yield(nil, err)
				return
			}
			if len(page.Records) == 0 {
				return
			}
			for _, record := range page.Records {
				if !strings.HasPrefix(record.Name, s.prefix()) {
					return
				}
				entry := &stored{record: record}
				err := decode(record, entry)
				if !yield(entry, err) || err != nil {
					return
				}
				filter.After = record.Name
			}
		}
	}
}

func decode(record store.Record, into any) error {
	if err := json.Unmarshal(record.Value, into); err != nil {
		return fmt.Errorf("the record %q is damaged: %w", strings.TrimPrefix(record.Name, store.InternalPrefix), err)
	}
	return nil
}

// rewrite returns the swap that gives a record a new value.
func rewrite(record store.Record, value any) store.Swap {
	record.Value, _ = json.Marshal(value) // Text, numbers and a store's times always encode.
	return record.Next()
}
