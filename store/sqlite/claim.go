package sqlite

import (
	"errors"
	"time"

	"github.com/weir/weir/internal/store"
)

var errDamaged = errors.New("the counts of ready jobs do not match the jobs; something other than weir has changed its tables")

// claim answers one Want.
func (t *txn) claim(req *store.Request, want store.Want) (status store.Status) {
	q := t.queue(want.Queue)
	t.promote(q)

	tr := t.nextTier(q)
	for ; tr != nil && want.Count > 0; tr = t.nextTier(q) {
		if claims := t.take(tr, &want); status.Claims == nil {
			status.Claims = claims
		} else {
			status.Claims = append(status.Claims, claims...)
		}
	}
	t.hold(req, q, status.Claims)
	t.hungry[q.name] = tr == nil

	if tr != nil {
		status.Ready, status.Priority = tr.Ready, tr.priority
	}
	var due time.Time
	if q.counts.Scheduled > 0 && t.row("next_due", args{"queue": q.name}, timeColumn{&due}) {
		status.Scheduled, status.DueIn = true, max(0, due.Sub(t.now))
	}
	status.Running = q.counts.Running
	return status
}

// promote moves due jobs into their lanes.
func (t *txn) promote(q *queue) {
	if q.counts.Scheduled == 0 {
		return
	}
	type dueJob struct {
		id   int64
		lane laneName
	}
	var due []dueJob
	j := dueJob{lane: laneName{tierName: tierName{queue: q.name}}}
	for range t.rows("due_jobs", args{"queue": q.name, "now": micros(t.now), "limit": store.MaxPromote}, &j.id, &j.lane.key, &j.lane.priority) {
		due = append(due, j)
	}
	for _, j := range due {
		t.exec("promote", args{"id": j.id, "seq": t.joinLane(j.lane, j.id, 0), "now": micros(t.now)})
		q.counts.Scheduled--
		q.counts.Ready++
		q.work = true
	}
}

// nextTier returns the tier that the queue's next job comes from, or nil.
func (t *txn) nextTier(q *queue) *tier {
	t.saveLanes()
	name := tierName{queue: q.name}
	if q.settings.Paused || q.counts.Ready == 0 || !t.row("next_tier", args{"queue": q.name}, &name.priority) {
		return nil
	}
	return t.tier(name)
}

// take removes jobs from a tier's lanes, and lowers want by as much. If they
// turn out too large it deals again, for as many as it had read by then.
func (t *txn) take(tr *tier, want *store.Want) []store.Claim {
	n := min(want.Count, tr.Ready)
	lanes := t.findLanes("next_lanes", tr.queue, args{"priority": tr.priority, "limit": n + 1})
	d := newDeal(tr, lanes, n)
	for !t.readDeal(d, want) {
		want.Count = want.Slots + d.fitted
		d = newDeal(tr, lanes, want.Count)
	}
	if d.read != min(n, want.Count) {
		t.fail(errDamaged)
	}

	tr.Tier = d.tier
	for i, h := range d.hands {
		if len(h.turns) > 0 {
			lanes[i].Lane, lanes[i].newHead = h.lane, true
			t.exec("take_ready", args{"lane": h.id, "seq": h.lastSeq})
		}
	}
	want.Count, want.Slots, want.Bytes = want.Count-d.read, max(0, want.Slots-d.read), want.Bytes-d.bytes
	return d.claims
}

// hold gives the lease the jobs that have left their lanes.
func (t *txn) hold(req *store.Request, q *queue, claims []store.Claim) {
	var started, waiting []int64
	for i := range claims {
		c := &claims[i]
		if c.Started {
			started = append(started, c.ID)
		} else {
			waiting = append(waiting, c.ID)
		}
		if c.Expires {
			t.exec("stop_expiring", args{"id": c.ID})
		}
	}
	named := args{"lease": req.Lease, "token": req.Number, "queue": q.name, "now": micros(t.now), "started_at": nil}
	t.execFor("insert_holds", waiting, named)
	named["started_at"] = micros(t.now)
	t.execFor("insert_holds", started, named)
	q.counts.Ready -= len(claims)
	q.counts.Running += len(claims)
}
