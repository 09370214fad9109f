package audit

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	writeTimeout = 10 * time.Second
	// A swap has up to entriesPerSwap new entries, as many deletions, and the head.
	entriesPerSwap = 250
	// maxRetryDelay is the longest wait before a write tries again, after another process has come first.
	maxRetryDelay = 10 * time.Millisecond
)

// Log writes to the audit log of one store. It is safe for concurrent use.
type Log struct {
	store      store.Store
	warnings   *slog.Logger
	maxEntries int64

	mu      sync.Mutex
	pending *batch // the entries that wait for the next write, or nil

	writing chan struct{} // holds a value during a write
}

// batch is the entries that share a write.
type batch struct {
	entries []Entry
	done    chan struct{}
	err     error // set before done is closed
}

// NewLog returns the log of s. It tells warnings of the entries that it cannot write.
func NewLog(s store.Store, warnings *slog.Logger) *Log {
	return &Log{store: s, warnings: warnings, maxEntries: MaxEntries, writing: make(chan struct{}, 1)}
}

// add returns once the entries are durable. The changes that they tell of have been made, so it goes on if
// ctx ends. Entries that are added during a write share the next one.
func (l *Log) add(ctx context.Context, entries []Entry) error {
	l.mu.Lock()
	b := l.pending
	isFirst := b == nil
	if isFirst {
		b = &batch{done: make(chan struct{})}
		l.pending = b
	}
	b.entries = append(b.entries, entries...)
	l.mu.Unlock()

	if isFirst {
		l.writePending(context.WithoutCancel(ctx))
	}
	<-b.done
	return b.err
}

func (l *Log) writePending(ctx context.Context) {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	l.mu.Lock()
	b := l.pending
	l.pending = nil
	l.mu.Unlock()

	defer close(b.done)
	for entries := range slices.Chunk(b.entries, entriesPerSwap) {
		b.err = l.write(ctx, entries)
		if b.err != nil {
			return
		}
	}
}

func (l *Log) write(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for {
		swaps, err := l.planWrite(ctx, entries)
		if err != nil {
			return err
		}
		if _, err := l.store.Swap(ctx, swaps, nil); !errors.Is(err, store.ErrConflict) {
			return err
		}
		time.Sleep(rand.N(maxRetryDelay))
	}
}

// planWrite returns the swaps that add some entries, and delete those that they push out.
func (l *Log) planWrite(ctx context.Context, entries []Entry) ([]store.Swap, error) {
	h, err := readHead(ctx, l.store)
	if err != nil {
		return nil, err
	}
	var swaps []store.Swap
	added := map[series]int{}
	for _, entry := range entries {
		s := entry.series()
		added[s]++
		h.Written[s]++
		h.LastID++
		entry.ID = h.LastID
		entry.At = h.now.UTC()
		record := store.Record{Name: s.recordName(entry.ID), NextAt: h.now.Add(KeepFor)}
		swaps = append(swaps, rewrite(record, stored{Entry: entry, Position: h.Written[s]}))
	}
	for s, count := range added {
		deletions, err := l.planTrim(ctx, s, h.Written[s]-l.maxEntries, count)
		if err != nil {
			return nil, err
		}
		swaps = append(swaps, deletions...)
	}
	return append(swaps, rewrite(h.record, h)), nil
}

// planTrim returns the swaps that delete a series' entries up to a position. It deletes no more than most.
func (l *Log) planTrim(ctx context.Context, s series, position int64, most int) (swaps []store.Swap, _ error) {
	if position < 1 {
		return nil, nil
	}
	for oldest, err := range s.entriesAfter(ctx, l.store, 0, most) {
		if err != nil {
			return nil, err
		}
		if oldest.Position > position {
			break
		}
		deletion := store.Record{Name: oldest.record.Name, Version: oldest.record.Version}
		swaps = append(swaps, deletion.Next())
		if len(swaps) == most {
			break
		}
	}
	return swaps, nil
}
