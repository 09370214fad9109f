package memory

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Sweep(ctx context.Context, req store.SweepRequest) (swept store.Swept, err error) {
	err = e.atomically(ctx, func() error {
		sinceLast := e.now.Sub(e.sweptAt) // negative if the clock has gone back
		if sinceLast < 0 || sinceLast >= req.Interval {
			swept = e.sweep(req)
		}
		return nil
	})
	return swept, err
}

// sweep takes the steps that [store.Swept] lists, in that order.
func (e *engine) sweep(req store.SweepRequest) store.Swept {
	e.recordContact()
	swept := store.Swept{SetBack: store.SetBackBy(e.sweptAt, e.now)}

	e.recoverLeases(&swept)
	e.sweepShared()
	e.expireJobs(&swept)
	e.giveTurns()
	e.recomputeDirtyKeys()
	e.recomputeDueKeys(&swept)
	e.freeKeptNames()
	if !req.Brief {
		swept.Finished = e.finishedStats()
		e.forgetUnused()
	}

	if swept.More {
		e.sweptAt = time.Time{} // so that the next call does not wait for the interval
	} else {
		e.sweptAt = e.now
	}
	return swept
}

// recoverLeases ends the overdue leases and takes back their jobs.
func (e *engine) recoverLeases(swept *store.Swept) {
	budget := store.MaxSweep
	for _, id := range slices.Sorted(maps.Keys(e.leases)) {
		l := e.leases[id]
		if l.expiresAt.After(e.now.Add(l.ttl + store.ClockTolerance)) {
			l.renew(e.now) // it was last renewed while the clock was fast, so this shortens it
		}
		if l.lost || l.isOverdue(e.now) {
			taken, stalled := e.abandon(l, budget)
			budget -= taken
			swept.Stalled = append(swept.Stalled, stalled...)
		}
	}
	if budget == 0 {
		swept.More = true
	}
}

// expireJobs ends the waiting jobs whose time is up.
func (e *engine) expireJobs(swept *store.Swept) {
	for range store.MaxSweep {
		j := first(e.expiring)
		if j == nil || j.ExpiresAt.After(e.now) {
			return
		}
		e.move(j, j.Expire)
		swept.Expired = append(swept.Expired, j.Brief())
	}
	swept.More = true
}

// recomputeDueKeys recomputes the keys whose RecomputeAt has come. No key may be dirty beforehand.
func (e *engine) recomputeDueKeys(swept *store.Swept) {
	e.keysToRecompute.Ascend(func(k *key) bool {
		if k.RecomputeAt > e.nowMicros() {
			return false
		}
		e.markDirty(k)
		return len(e.dirtyKeys) < store.MaxSweep
	})
	if len(e.dirtyKeys) == store.MaxSweep {
		swept.More = true
	}
	e.recomputeDirtyKeys()
}

// forgetUnused deletes the lanes, bands and queues that have nothing left to remember, and rebases the bands.
func (e *engine) forgetUnused() {
	for name, q := range e.queues {
		for _, b := range q.bands {
			q.forgetEmptyLanes(b)
			q.rebase(b)
		}
		if q.isUnused() {
			delete(e.queues, name)
		}
	}
}
