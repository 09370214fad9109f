package sqlite

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxForget is how many names one sweep forgets, and how many lanes and buckets. It is enough
// to keep up with the largest claim.
const maxForget = 4096

func (e *engine) Sweep(ctx context.Context, req store.SweepRequest) (swept store.Swept, err error) {
	if err := e.writer.write(ctx, func(t *txn) { swept = t.sweep(req, &e.turnCursor) }); err != nil {
		return store.Swept{}, err
	}
	return swept, nil
}

// sweep takes the steps that [store.Swept] lists, in that order, unless the last sweep was too recent.
// It moves turnCursor on: see checkTurns.
func (t *txn) sweep(req store.SweepRequest, turnCursor *int64) (swept store.Swept) {
	sinceLast := t.now.Sub(time.UnixMicro(t.meta.sweptAt)) // negative if the clock has gone back
	if sinceLast >= 0 && sinceLast < req.Interval {
		return swept
	}
	t.recordContact()
	swept.SetBack = store.SetBackBy(time.UnixMicro(t.meta.sweptAt), t.now)

	t.recoverLeases(&swept)
	t.sweepShared(&swept)
	t.expireJobs(&swept)
	*turnCursor = t.checkTurns(*turnCursor)
	t.giveTurns()
	t.recomputeDirtyKeys()
	t.recomputeDueKeys(&swept)
	t.freeKeptNames(&swept)
	if !req.Brief {
		swept.Finished = t.finishedStats()
		t.forgetUnused(&swept)
	}

	if swept.More {
		t.meta.sweptAt = 0 // so that the next call does not wait for the interval
	} else {
		t.meta.sweptAt = t.nowMicros()
	}
	return swept
}

// recoverLeases ends the overdue leases and takes back their jobs.
func (t *txn) recoverLeases(swept *store.Swept) {
	t.exec("shorten_leases", args{"now": micros(t.now), "tolerance": store.ClockTolerance.Microseconds()})
	budget := store.MaxSweep
	for _, lease := range column[int64](t.session, "overdue_leases", args{"now": micros(t.now)}) {
		taken, stalled := t.abandon(lease, budget)
		budget -= taken
		swept.Stalled = append(swept.Stalled, stalled...)
	}
	if budget == 0 {
		swept.More = true
	}
}

// expireJobs ends the waiting jobs whose time is up.
func (t *txn) expireJobs(swept *store.Swept) {
	ids := column[int64](t.session, "expired_jobs", args{"now": micros(t.now), "limit": store.MaxSweep})
	jobs := t.load(ids)
	for _, id := range ids {
		if j := jobs[id]; j != nil {
			t.move(j, j.Expire)
			swept.Expired = append(swept.Expired, *j)
		}
	}
	if len(ids) == store.MaxSweep {
		swept.More = true
	}
}

// recomputeDueKeys recomputes the keys whose RecomputeAt has come.
func (t *txn) recomputeDueKeys(swept *store.Swept) {
	t.saveKeys()
	var due []keyName
	var row keyName
	for range t.rows("keys_to_recompute", args{"now": t.nowMicros(), "limit": store.MaxSweep}, &row.queue, &row.key) {
		due = append(due, row)
	}
	for _, name := range due {
		t.markDirty(t.key(name.queue, name.key))
	}
	t.recomputeDirtyKeys()
	t.saveKeys()
	if len(due) == store.MaxSweep {
		swept.More = true
	}
}

// freeKeptNames forgets the kept names whose time is up.
func (t *txn) freeKeptNames(swept *store.Swept) {
	freed := column[string](t.session, "free_names", args{"now": t.nowMicros(), "limit": maxForget})
	t.forgetNames(freed)
	if len(freed) == maxForget {
		swept.More = true
	}
}

// forgetUnused deletes the lanes, bands and queues that have nothing left to remember, and rebases one band.
func (t *txn) forgetUnused(swept *store.Swept) {
	t.saveLanes()
	clear(t.lanes) // the statements below change rows directly, which would leave the cache stale
	t.rebaseHighestBand()

	if forgotten := t.exec("forget_lanes", args{"limit": maxForget}); forgotten == maxForget {
		swept.More = true
	}
	t.exec("forget_bands", nil)
	t.saveQueues()
	t.exec("forget_queues", nil)
}

// rebaseHighestBand moves the virtual times of the band that is furthest ahead back, if they have grown large.
func (t *txn) rebaseHighestBand() {
	var name bandName
	if !t.row("highest_band", nil, &name.queue, &name.priority) {
		return
	}
	if distance := t.band(name).Rebase(); distance != 0 {
		t.exec("rebase_lanes", args{"queue": name.queue, "priority": name.priority, "distance": distance})
		t.saveLanes()
	}
}
