package sqlite

import "github.com/weir/weir/internal/store"

// leaseRow is what an exchange reads before it changes anything.
type leaseRow struct {
	lastExchange  int64 // the number of the lease's latest exchange
	lost          bool
	recordVersion int64 // see [store.Reply.RecordVersion]
}

// readLease reads a lease, and with it the version of a record. If the lease is not known, it reads neither.
func (t *txn) readLease(lease int64, record string) (row leaseRow, known bool) {
	named := args{"lease": lease, "record": record}
	known = t.row("get_lease", named, &row.lastExchange, &row.lost, &row.recordVersion)
	return row, known
}

// renewLease extends the request's lease, or opens it for a new worker. It returns the
// lease as it was before, and false if the lease is lost.
func (t *txn) renewLease(req *store.Request) (before leaseRow, alive bool) {
	before, known := t.readLease(req.Lease, req.Record)
	if known && !before.lost && req.Number <= before.lastExchange {
		t.fail(store.ErrStale)
	}
	t.recordContact()
	if before.lost || (!known && req.Worker == nil) {
		return before, false
	}
	if !known {
		t.openLease(req.Lease, req.Worker)
		before.recordVersion = t.recordVersion(req.Record)
	}
	t.exec("renew_lease", args{"lease": req.Lease, "number": req.Number, "ttl": int64(req.TTL), "now": micros(t.now)})
	return before, true
}

func (t *txn) openLease(lease int64, w *store.Worker) {
	t.exec("open_lease", args{
		"lease":       lease,
		"name":        w.Name,
		"concurrency": w.Concurrency,
		"queues":      jsonText(w.Queues),
		"now":         micros(t.now),
	})
	t.exec("put_lease_format", args{"lease": lease, "format": w.Format})
}

// recordContact records that an exchange or a sweep has reached the store.
//
// A long silence from everyone means that the store was down or the machine asleep, which is no
// worker's fault. So it extends each lease for which the silence lasted more than a third of
// the lease's length. [store.Swept] has the rule.
func (t *txn) recordContact() {
	now := t.nowMicros()
	silence := now - t.meta.lastContactAt
	if silence > store.MinTTL.Microseconds()/3 { // a shorter silence cannot matter to any lease
		t.exec("spare_leases", args{"silence": silence, "now": now})
	}
	if clockWentBack := silence < -store.ClockTolerance.Microseconds(); clockWentBack {
		// The next sweep finds this time in the future, and reports the step.
		t.meta.sweptAt = max(t.meta.sweptAt, t.meta.lastContactAt)
	}
	t.meta.lastContactAt = now
}

// abandon ends a lease and takes back at most limit of its claims. It returns how many it took
// back, and the jobs among them that had started. The lease is deleted once it has no claim left.
func (t *txn) abandon(lease int64, limit int) (taken int, stalled []store.Job) {
	ids := column[int64](t.session, "lease_claims", args{"lease": lease, "limit": int64(limit) + 1})
	hasMore := len(ids) > limit
	ids = ids[:min(len(ids), limit)]

	jobs := t.load(ids)
	for _, id := range ids {
		j := jobs[id]
		if j == nil {
			t.exec("delete_claim", args{"id": id})
			continue
		}
		stallsBefore := j.Stalls
		t.move(j, j.Abandon)
		if j.Stalls > stallsBefore {
			stalled = append(stalled, *j)
		}
	}
	t.releasePermits(ids)
	t.endStep(ids)

	if hasMore {
		t.exec("lose_lease", args{"lease": lease})
	} else {
		t.exec("delete_lease", args{"lease": lease})
	}
	return len(ids), stalled
}

// leaseFormats returns the format of each lease's worker. Workers of format 1 record none, and are missing.
// It also works on a file that has yet to be migrated, so that an operator can plan the migration.
func (t *txn) leaseFormats() map[int64]int {
	if t.format().Version == 1 {
		return nil
	}
	formats := map[int64]int{}
	var lease int64
	var format int
	for range t.rows("lease_formats", nil, &lease, &format) {
		formats[lease] = format
	}
	return formats
}
