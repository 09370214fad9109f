package sqlite

import "github.com/weir/weir/internal/store"

// A job that is under a limit takes a permit from its queue and its key. The permit is a row of
// weir_seat. It lasts as long as the claim, even if the job is deleted or the limit is lifted.

// laneCapacities returns how many jobs each lane's limits let start now, or nil if the queue has no limits.
//
// A runnable lane has no capacity if a stricter default has yet to reach its key. Such a key is marked dirty.
func (t *txn) laneCapacities(q *queue, lanes []*lane) (capacities []int) {
	if !q.mayNeedPermits() {
		return nil
	}
	for _, l := range lanes {
		k := t.key(q.name, l.key)
		capacity := k.Allowance(&q.settings, t.nowMicros())
		capacities = append(capacities, capacity)
		if capacity == 0 {
			t.markDirty(k)
		}
	}
	return capacities
}

// takePermits counts the jobs that have been selected from one lane against their limits.
func (t *txn) takePermits(q *queue, share *laneShare, claims []store.Claim, status *store.Status) {
	permit := store.Permit{Key: share.key}
	for _, pick := range share.picks {
		t.putPermit(q, claims[pick].ID, permit)
	}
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
	missing := map[int64]store.Permit{} // by job id
	var id int64
	var row store.Permit
	for range t.rows("claims_without_permits", args{"queue": q.name}, &id, &row.Key) {
		missing[id] = row
	}
	for id, permit := range missing {
		k := t.key(q.name, permit.Key)
		if !q.settings.NeedsPermits(&k.KeySettings) {
			continue
		}
		t.putPermit(q, id, permit)
		q.Permits++
		k.Permits++
		t.markDirty(k)
	}
}

func (t *txn) putPermit(q *queue, id int64, p store.Permit) {
	t.exec("put_permit", args{"id": id, "queue": q.name, "key": p.Key})
}

// releasePermits gives back the permits of those among the jobs whose claims have ended.
func (t *txn) releasePermits(ids []int64) {
	type queuePermit struct {
		queue string
		store.Permit
	}
	var released []queuePermit
	var row queuePermit
	named := args{}
	t.forIDs("release_permits", ids, named, func(statement string) {
		for range t.rows(statement, named, &row.queue, &row.Key) {
			released = append(released, row)
		}
	})

	for _, permit := range released {
		q := t.queue(permit.queue)
		if wasFull := q.Permits == q.settings.Limits.Concurrency; wasFull {
			q.unblocked = true
		}
		q.Permits--

		k := t.key(permit.queue, permit.Key)
		t.markDirty(k)
		k.Permits--
	}
}
