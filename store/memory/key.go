package memory

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/store"
)

// key has the settings of one key of a queue, and what the key has used of its limits.
//
// Whatever can change a key's capacity marks the key dirty. Before the call next depends on
// it, the key is recomputed: that works out until when it is blocked, and tells its lanes.
type key struct {
	store.Key
	queue *queue
	name  string

	dirty bool
}

// These functions order keys.

func byKeyName(a, b *key) int {
	return cmp.Or(cmp.Compare(a.queue.name, b.queue.name), cmp.Compare(a.name, b.name))
}

func byRecomputeAt(a, b *key) int {
	return cmp.Or(cmp.Compare(a.RecomputeAt, b.RecomputeAt), byKeyName(a, b))
}

// key returns the named key, or a blank key if none is stored. A caller that changes
// the key must then save it or mark it dirty.
func (q *queue) key(name string) *key {
	if k := q.keys[name]; k != nil {
		return k
	}
	return &key{Key: store.BlankKey, queue: q, name: name}
}

// save stores the key in its queue, or deletes it there if it has nothing to remember.
func (k *key) save() {
	if k.Key == store.BlankKey && !k.dirty {
		delete(k.queue.keys, k.name)
	} else {
		k.queue.keys[k.name] = k
	}
}

// markDirty adds a key to those that recomputeDirtyKeys will recompute.
func (e *engine) markDirty(k *key) {
	if k.dirty {
		return
	}
	k.dirty = true
	k.save()
	e.dirtyKeys = append(e.dirtyKeys, k)
}

// recomputeDirtyKeys blocks or unblocks each dirty key. It goes in order of name, as every store must.
func (e *engine) recomputeDirtyKeys() {
	slices.SortFunc(e.dirtyKeys, byKeyName)
	for _, k := range e.dirtyKeys {
		e.recompute(k)
	}
	e.dirtyKeys = nil
}

func (e *engine) recompute(k *key) {
	q := k.queue
	wasBlockedUntil := k.Until

	e.keysToRecompute.Delete(k)
	k.Recompute(&q.settings, e.nowMicros())
	if k.RecomputeAt != 0 {
		e.keysToRecompute.ReplaceOrInsert(k)
	}
	for _, l := range q.lanes[k.name] {
		q.updateLane(l, func() { k.ApplyLimits(&l.band.Band, &l.Lane) })
	}
	if k.Until < wasBlockedUntil {
		e.addNotice(store.Work, q.name)
	}
	k.dirty = false
	k.save()
}

// unblockDueLanes recomputes the keys of the lanes that were blocked until a time that has now come.
func (e *engine) unblockDueLanes(q *queue) {
	count := 0
	q.timedLanes.Ascend(func(l *lane) bool {
		if count == store.MaxPromote || l.Until > e.nowMicros() {
			return false
		}
		e.markDirty(q.key(l.key))
		count++
		return true
	})
	e.recomputeDirtyKeys()
}

// countScheduled tells a job's key that the job has become scheduled (+1), or is no longer (-1).
func (e *engine) countScheduled(q *queue, j *job, delta int) {
	if j.Parked {
		q.countParked(j.Key, delta)
	}
	k := q.key(j.Key)
	if needsRecompute := k.Count(j.ID, j.Seq, delta); needsRecompute {
		e.markDirty(k)
	}
	k.save()
}
