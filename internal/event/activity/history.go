// Package activity keeps each queue's recent history, for the dashboard and the keys' statistics:
// its outcomes and waits over the last day, and the keys that have had most of the recent work.
//
// Workers count in memory, and every few seconds add their counts to one internal record for
// each queue. So the hot path pays for no write, but a killed worker's latest counts are lost.
package activity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// format is the version of a history's JSON.
	format = 1
	// recordPrefix begins the name of each history's record.
	recordPrefix = store.InternalPrefix + "activity:"

	// Work counts for half as much after each halfLife.
	halfLife = 30 * time.Second
	// A queue's work is forgotten once it has decayed to fewer than negligibleRuns.
	negligibleRuns = 0.01
	// maxKeys is how many of the busiest keys a history keeps.
	maxKeys = 100

	// rememberFor is longer than a year, for the sake of a queue that is drained once a year.
	rememberFor = 400 * 24 * time.Hour
)

// Span is a period that ends now, divided into equal steps.
type Span struct{ Length, Step time.Duration }

// Spans are the periods that a history covers, shortest first.
var Spans = [...]Span{
	{Length: 10 * time.Minute, Step: 10 * time.Second},
	{Length: time.Hour, Step: time.Minute},
	{Length: 24 * time.Hour, Step: 15 * time.Minute},
}

// Point is the tally of one step of a span.
type Point struct {
	At int64 `json:"at"` // when the step begins, in Unix seconds
	Tally
}

// History is the recent activity of one queue.
type History struct {
	Format int       `json:"format"`
	Now    time.Time `json:"now"` // by the store's clock
	// Lag is the longest that a worker has recently kept counts before writing them.
	Lag time.Duration `json:"lag"`
	// Series has the points of each of the Spans, oldest first. Empty points are left out.
	Series [len(Spans)][]Point `json:"series"`
	// Keys has the recent work of the busiest keys.
	Keys map[string]Work `json:"keys"`
	// All is the recent work of the whole queue.
	All Work `json:"all"`
	// Ignored says until when the keys with some hashes are left out: see [Forget].
	Ignored map[string]time.Time `json:"ignored,omitempty"`

	stored store.Record // as it was read
}

// RecordName returns the name of the record that stores a queue's history.
func RecordName(queue string) string {
	return fmt.Sprintf("%s%.16x", recordPrefix, sha256.Sum256([]byte(queue)))
}

// IsRecord reports whether a record's name belongs to a history.
func IsRecord(name string) bool { return strings.HasPrefix(name, recordPrefix) }

// Read returns a queue's history as of now. The history is empty if its record is missing or
// damaged. Read returns [store.ErrNewerFormat] if a newer program has written the record.
func Read(ctx context.Context, s store.Store, queue string) (*History, error) {
	histories, err := readAll(ctx, s, []string{queue})
	if err != nil {
		return nil, err
	}
	return histories[0], nil
}

// readAll is [Read] for several queues.
func readAll(ctx context.Context, s store.Store, queues []string) ([]*History, error) {
	names := make([]string, len(queues))
	for i, queue := range queues {
		names[i] = RecordName(queue)
	}
	records, now, err := store.ReadRecords(ctx, s, names)
	if err != nil {
		return nil, err
	}
	histories := make([]*History, len(queues))
	for i, queue := range queues {
		histories[i], err = decode(records, queue, now)
		if err != nil {
			return nil, err
		}
	}
	return histories, nil
}

// decode returns the history that a queue has among some records, as of the store's time.
func decode(records map[string]store.Record, queue string, now time.Time) (*History, error) {
	name := RecordName(queue)
	record, exists := records[name]
	if !exists {
		record = store.Record{Name: name, Queue: queue}
	}

	h := &History{}
	err := json.Unmarshal(record.Value, h)
	if h.Format > format { // A newer format may be the reason for err, so it is checked first.
		return nil, store.ErrNewerFormat
	}
	if err != nil {
		h = &History{}
	}
	h.stored = record
	h.advanceTo(now)
	return h, nil
}

// Exists reports whether the history was found in the store.
func (h *History) Exists() bool { return h.stored.Version != 0 }

// advanceTo drops the points that have left their spans, and lets the recent work decay.
func (h *History) advanceTo(now time.Time) {
	for i, span := range Spans {
		cutoff := now.Add(-span.Length - span.Step).Unix()
		h.Series[i] = slices.DeleteFunc(h.Series[i], func(p Point) bool { return p.At < cutoff })
	}

	elapsed := max(0, now.Sub(h.Now))
	decay := math.Exp2(-elapsed.Seconds() / halfLife.Seconds())
	h.Now = now
	h.dropEndedIgnores()
	h.Lag = time.Duration(decay * float64(h.Lag))
	h.All = h.All.times(decay)
	if h.All.Runs < negligibleRuns || h.Keys == nil {
		h.Keys = map[string]Work{}
		h.All = Work{}
	}
	for key, work := range h.Keys {
		h.Keys[key] = work.times(decay)
	}
}

// add merges a worker's counts into the history.
func (h *History) add(counts *pendingCounts) {
	for _, b := range counts.buckets {
		// The worker's clock may differ from the store's, so only the bucket's age is used.
		age := time.Since(b.began)
		h.Lag = max(h.Lag, min(age, maxFlushInterval))
		for span := range Spans {
			h.pointAt(span, h.Now.Add(-age)).add(b.Tally)
		}
	}

	h.All = h.All.plus(counts.all)
	for key, work := range counts.keys {
		if !h.ignores(key) {
			h.Keys[key] = h.Keys[key].plus(*work)
		}
	}
	if len(h.Keys) > maxKeys {
		for _, key := range h.Busiest()[maxKeys:] {
			delete(h.Keys, key)
		}
	}
}

// pointAt returns the point of a span that covers t, and inserts it if it is missing.
func (h *History) pointAt(span int, t time.Time) *Point {
	at := t.Truncate(Spans[span].Step).Unix()
	i, found := slices.BinarySearchFunc(h.Series[span], at, func(p Point, at int64) int {
		return cmp.Compare(p.At, at)
	})
	if !found {
		h.Series[span] = slices.Insert(h.Series[span], i, Point{At: at})
	}
	return &h.Series[span][i]
}

// Busiest returns the keys, busiest first. Each key is ranked by its share of the runs or its
// share of the time, whichever is greater.
func (h *History) Busiest() []string {
	share := func(key string) float64 {
		work := h.Keys[key]
		return max(work.Share(h.All, true), work.Share(h.All, false))
	}
	return slices.SortedFunc(maps.Keys(h.Keys), func(a, b string) int {
		return cmp.Or(cmp.Compare(share(b), share(a)), cmp.Compare(a, b))
	})
}

// Remember makes the history last for over a year. A store forgets a queue whose jobs have all
// been pruned. Its history then shows that the queue is real, and not a misspelling.
func (h *History) Remember(ctx context.Context, s store.Store) error {
	if h.stored.NextAt.Sub(h.Now) > rememberFor-24*time.Hour {
		return nil // It was renewed within the last day.
	}
	h.stored.NextAt = h.Now.Add(rememberFor)
	return write(ctx, s, h)
}

// write stores histories of one partition. It returns [store.ErrConflict] if any record has changed since it
// was read. A record lasts as long as any of its points could be shown, or longer after Remember.
func write(ctx context.Context, s store.Store, histories ...*History) error {
	swaps := make([]store.Swap, len(histories))
	for i, h := range histories {
		h.Format = format
		value, err := json.Marshal(h)
		if err != nil {
			return err
		}
		swap := h.stored.Next()
		swap.Value = value
		swap.NextAt = h.Now.Add(Spans[len(Spans)-1].Length)
		if h.stored.NextAt.After(swap.NextAt) {
			swap.NextAt = h.stored.NextAt
		}
		swaps[i] = swap
	}
	_, err := s.Swap(ctx, swaps, nil)
	return err
}
