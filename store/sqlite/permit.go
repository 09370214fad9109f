package sqlite

import (
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// A job that is under a limit takes a permit from its queue and its key. The permit is a row of
// weir_seat. It lasts as long as the claim, even if the job is deleted or the limit is lifted.

// addLimits adds to the terms what the limits allow each lane, unless the queue has no limits.
//
// A runnable lane has no capacity if a stricter default has yet to reach its key. Such a key is marked dirty.
func (t *txn) addLimits(terms *fair.Terms, q *queue, lanes []*lane) {
	if !q.mayNeedPermits() {
		return
	}
	terms.Prefetchable = q.Prefetchable(q.settings.Limits.Rate)
	for _, l := range lanes {
		k := t.key(q.name, l.key)
		capacity := k.Allowance(&q.settings, t.nowMicros())
		terms.Capacity = append(terms.Capacity, capacity)
		terms.LanePrefetchable = append(terms.LanePrefetchable, k.PrefetchableUnder(&q.settings))
		if capacity == 0 {
			t.markDirty(k)
		}
	}
}

// takePermits counts the jobs that have been selected from one lane against their limits.
func (t *txn) takePermits(q *queue, share *laneShare, claims []store.Claim, status *store.Status) {
	ids := make([]int64, len(share.picks))
	for i, pick := range share.picks {
		ids[i] = claims[pick].ID
	}
	t.putPermits(q, share.key, ids)
	k := t.key(q.name, share.key)
	q.Take(len(share.picks), q.settings.Limits, t.nowMicros())
	k.Take(len(share.picks), q.settings.LimitsOf(&k.KeySettings), t.nowMicros())
	t.markDirty(k)
	status.CountPermit(&q.settings, &k.KeySettings)
}

// grantMissingPermits gives permits to the running jobs that have come under a limit since they were claimed.
func (t *txn) grantMissingPermits(q *queue) {
	if !q.mayNeedPermits() || q.counts.Running == 0 {
		return
	}
	missing := map[string][]int64{} // the ids of each key's jobs
	var id int64
	var name string
	for range t.rows("claims_without_permits", args{"queue": q.name}, &id, &name) {
		missing[name] = append(missing[name], id)
	}
	for name, ids := range missing {
		k := t.key(q.name, name)
		if !q.settings.NeedsPermits(&k.KeySettings) {
			continue
		}
		t.putPermits(q, name, ids)
		q.Permits += len(ids)
		k.Permits += len(ids)
		t.markDirty(k)
	}
}

func (t *txn) putPermits(q *queue, key string, ids []int64) {
	t.exec("put_permits", args{"ids": jsonInts(ids), "queue": q.name, "key": key})
}

// releasePermits gives back the permits of those among the jobs whose claims have ended.
func (t *txn) releasePermits(ids []int64) {
	released := map[keyName]int{}
	var name keyName
	var count int
	named := args{}
	t.forIDs("ended_permits", ids, named, func(statement string) {
		for range t.rows(statement, named, &name.queue, &name.key, &count) {
			released[name] += count
		}
	})
	if len(released) == 0 {
		return
	}
	t.execForIDs("delete_ended_permits", ids, args{})

	for name, count := range released {
		q := t.queue(name.queue)
		limit := q.settings.Limits.Concurrency
		if q.Permits >= limit && q.Permits-count < limit {
			q.unblocked = true
		}
		q.Permits -= count

		k := t.key(name.queue, name.key)
		t.markDirty(k)
		k.Permits -= count
	}
}
