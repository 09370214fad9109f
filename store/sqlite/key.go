package sqlite

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/store"
)

type keyName struct{ queue, key string }

// key caches a row of weir_key: the settings of one key, and what it has used of its limits.
//
// Whatever can change a key's capacity marks the key dirty. Before the call next depends on
// it, the key is recomputed: that works out until when it is blocked, and tells its lanes.
type key struct {
	store.Key
	keyName
	saved store.Key // what the row has

	dirty bool
}

// columns returns the destinations for a row of get_key or all_keys.
func (k *key) columns() []any {
	return []any{
		&k.key, &k.Weight, &k.Paused, limitsColumn{&k.Limits}, &k.Permits, &k.NextAllowedAt,
		&k.Scheduled, &k.Retrying, &k.RetryID, &k.SnoozedUntil, &k.Until, &k.RecomputeAt,
	}
}

// key returns the named key, or a blank key if it has no row.
func (t *txn) key(queue, name string) *key {
	fullName := keyName{queue: queue, key: name}
	if k := t.keys[fullName]; k != nil {
		return k
	}
	k := &key{Key: store.BlankKey, keyName: fullName}
	t.row("get_key", args{"queue": queue, "key": name}, k.columns()...)
	k.saved = k.Key
	t.keys[fullName] = k
	return k
}

// saveKeys writes the keys that have changed. A key that has become blank loses its row.
func (t *txn) saveKeys() {
	for _, k := range t.keys {
		if k.Key == k.saved {
			continue
		}
		if k.Key == store.BlankKey {
			t.exec("delete_key", args{"queue": k.queue, "key": k.key})
		} else {
			t.putKey(k)
		}
		k.saved = k.Key
	}
}

func (t *txn) putKey(k *key) {
	t.exec("put_key", args{
		"queue":         k.queue,
		"key":           k.key,
		"weight":        int64(k.Weight),
		"paused":        k.Paused,
		"limits":        limitsValue(k.Limits),
		"seats":         k.Permits,
		"turn":          k.NextAllowedAt,
		"scheduled":     k.Scheduled,
		"retrying":      k.Retrying,
		"retry_id":      k.RetryID,
		"snoozed_until": k.SnoozedUntil,
		"until":         k.Until,
		"review_at":     k.RecomputeAt,
	})
}

// markDirty adds a key to those that recomputeDirtyKeys will recompute.
func (t *txn) markDirty(k *key) {
	if k.dirty {
		return
	}
	k.dirty = true
	t.dirtyKeys = append(t.dirtyKeys, k)
}

// recomputeDirtyKeys blocks or unblocks each dirty key. It goes in order of name, as every store must.
func (t *txn) recomputeDirtyKeys() {
	if len(t.dirtyKeys) == 0 {
		return
	}
	t.saveLanes() // so that lanesOfKey finds the new lanes
	slices.SortFunc(t.dirtyKeys, func(a, b *key) int { return cmp.Compare(a.key, b.key) })
	for _, k := range t.dirtyKeys {
		t.recompute(k)
	}
	t.dirtyKeys = nil
}

func (t *txn) recompute(k *key) {
	q := t.queue(k.queue)
	wasBlockedUntil := k.Until
	k.Recompute(&q.settings, t.nowMicros())
	for _, l := range t.lanesOfKey(k.queue, k.key) {
		k.ApplyLimits(&l.band.Band, &l.Lane)
	}
	if k.Until < wasBlockedUntil {
		q.unblocked = true
	}
	k.dirty = false
}

// unblockDueLanes recomputes the keys of the lanes that were blocked until a time that
// has now come. It reports whether there were any.
func (t *txn) unblockDueLanes(q *queue) bool {
	var due []string
	var name string
	var until int64
	for range t.rows("timed_lanes", args{"queue": q.name}, &name, &until) {
		if len(due) == store.MaxPromote || until > t.nowMicros() {
			break
		}
		due = append(due, name)
	}
	for _, name := range due {
		t.markDirty(t.key(q.name, name))
	}
	t.recomputeDirtyKeys()
	return len(due) > 0
}

// countScheduled tells a job's key that the job has become scheduled (+1), or is no longer (-1).
func (t *txn) countScheduled(queue, key string, id, seq int64, delta int) {
	k := t.key(queue, key)
	if needsRecompute := k.Count(id, seq, delta); needsRecompute {
		t.markDirty(k)
	}
}
