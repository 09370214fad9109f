// Package tenancy finds out whether a store serves several keys, or only one. Workers keep no reserve of
// slots for a store with one key, since there is nobody to keep it for.
//
// The answer must outlive a worker: one that starts on a single key's backlog meets no other key before
// it has filled its slots. So workers write the keys that they meet in an internal record.
package tenancy

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

// CheckEvery is how often a busy worker of a store with one key looks whether others have met a second.
const CheckEvery = 2 * time.Second

// TrustFor is how long the answer that a store has one key holds. Only a worker that meets keys
// checks, so an idle one would otherwise never learn that others have met a second.
const TrustFor = 2 * CheckEvery

// Tracker keeps the answer for one worker or server. It is safe for concurrent use.
type Tracker struct {
	store store.Store

	mu        sync.Mutex
	seen      []string // up to two different keys, met since the latest check
	onlyKey   *string
	several   bool
	checkedAt time.Time // when the latest successful check ended
	nextCheck time.Time
	searched  bool // findOtherKey has had its one try
}

// NewTracker returns a tracker that assumes several keys until it has checked.
func NewTracker(s store.Store) *Tracker { return &Tracker{store: s} }

// OnlyKey returns the store's only key, or nil if it may have several.
func (t *Tracker) OnlyKey() *string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.checkedAt) >= TrustFor {
		return nil
	}
	return t.onlyKey
}

// See notes keys that a worker has met. It does no I/O.
func (t *Tracker) See(keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if t.onlyKey != nil && *t.onlyKey != key {
			t.onlyKey = nil
			t.nextCheck = time.Time{}
		}
		if len(t.seen) < 2 && !slices.Contains(t.seen, key) {
			t.seen = append(t.seen, key)
		}
	}
}

// Check records the keys that have been met, and updates the answer. It does nothing if no key has
// been met, or if the previous check is recent enough. An error leaves the answer as it was.
func (t *Tracker) Check(ctx context.Context) error {
	keys, search := t.beginCheck()
	if len(keys) == 0 {
		return nil
	}
	several, err := addSightings(ctx, t.store, keys)
	if err == nil && !several && search {
		several, err = t.search(ctx, keys[0])
	}
	if err != nil {
		t.See(keys)
		return err
	}
	t.endCheck(keys[0], several)
	return nil
}

// Flush records the keys that have been met since the latest check, for a worker that is stopping.
func (t *Tracker) Flush(ctx context.Context) error {
	t.mu.Lock()
	keys := t.seen
	t.seen = nil
	isKnown := t.several || (t.onlyKey != nil && len(keys) == 1)
	t.mu.Unlock()
	if isKnown || len(keys) == 0 {
		return nil
	}
	_, err := addSightings(ctx, t.store, keys)
	return err
}

// beginCheck returns the keys to record, or none if no check is due. search says that the store is yet to be searched.
func (t *Tracker) beginCheck() (keys []string, search bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.seen) == 0 || time.Now().Before(t.nextCheck) {
		return nil, false
	}
	t.nextCheck = time.Now().Add(CheckEvery)
	keys = t.seen
	t.seen = nil
	return keys, !t.searched
}

func (t *Tracker) search(ctx context.Context, known string) (several bool, err error) {
	other, found, err := findOtherKey(ctx, t.store, known)
	if err != nil || !found {
		return false, err
	}
	return addSightings(ctx, t.store, []string{other})
}

func (t *Tracker) endCheck(key string, several bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.searched = true
	t.checkedAt = time.Now()
	t.several = several
	t.onlyKey = nil
	metAnother := slices.ContainsFunc(t.seen, func(seen string) bool { return seen != key })
	switch {
	case several:
		t.nextCheck = time.Now().Add(refreshAfter)
	case metAnother:
		t.nextCheck = time.Time{}
	default:
		t.onlyKey = &key
	}
}
