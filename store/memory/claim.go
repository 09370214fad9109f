package memory

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
)

// claim answers one Want.
func (e *engine) claim(l *lease, want store.Want) (status store.Status) {
	q := e.queues[want.Queue]
	if q == nil {
		return status
	}
	e.promote(q, want.Ahead)
	e.review()
	e.open(q)
	if t := q.next(); t != nil && q.settings.ShareTime {
		t.Follow(&first(t.order).Lane)
	}

	want.Count = min(want.Count, q.Room(q.settings.Limits, e.micros()))
	for t := q.next(); t != nil && len(status.Claims) < want.Count; t = q.next() {
		for t.Ready > 0 && len(status.Claims) < want.Count {
			e.claimOne(q, first(t.order), l, &want, &status)
		}
		e.review()
	}
	e.describe(q, want.Ahead, &status)
	return status
}

// claimOne gives l the first job of a lane, or else ends the want.
func (e *engine) claimOne(q *queue, from *lane, l *lease, want *store.Want, status *store.Status) {
	j, k := first(from.jobs), q.key(from.key)
	snapshot := j.snapshot()
	c, seated := snapshot.Claim(e.now), q.settings.TakesSeats(&k.KeySettings)
	if len(status.Claims) < want.Slots {
		c.Started = !c.Alone()
	} else if want.Bytes -= c.Size(); seated || want.Bytes < 0 {
		want.Count, status.NeedsSlot = 0, seated
		return
	}
	e.serve(q, from)
	e.hand(q, j, l, c.Started)
	status.Claims = append(status.Claims, c)
	if seated {
		e.seat(k, from, j.hold)
		status.Seat(&q.settings, &k.KeySettings)
	}
}

// describe fills in what a claim has left.
func (e *engine) describe(q *queue, ahead time.Duration, status *store.Status) {
	now, t := e.micros(), q.next()
	if room := q.Room(q.settings.Limits, now); t != nil && room > 0 {
		status.Ready, status.Priority = min(t.Ready, room), t.priority
	}
	if j := first(q.fresh); j != nil {
		status.Await(j.RunAt, ahead, e.now)
	}
	if j := first(q.again); j != nil {
		status.Await(j.RunAt, 0, e.now)
	}
	if opens := q.Opens(q.settings.Limits.Rate, now); t != nil && opens != 0 {
		status.Throttle(opens, now)
	} else if l := first(q.timed); l != nil && !q.settings.Paused {
		status.Throttle(l.Until, now)
	}
	status.Running = max(q.counts.Running, q.Seats)
}

// promote moves due jobs into their lanes.
func (e *engine) promote(q *queue, ahead time.Duration) {
	for range store.MaxPromote {
		j, again := first(q.fresh), first(q.again)
		if j != nil && j.RunAt.After(e.now.Add(ahead)) {
			j = nil
		}
		if again != nil && !again.RunAt.After(e.now) && (j == nil || cmp.Or(again.RunAt.Compare(j.RunAt), cmp.Compare(again.ID, j.ID)) < 0) {
			j = again
		}
		if j == nil {
			return
		}
		e.change(j, j.Promote)
	}
}

// hand gives l a job that has just left its lane.
func (e *engine) hand(q *queue, j *job, l *lease, started bool) {
	q.counts.Ready--
	if !j.ExpiresAt.IsZero() {
		e.expiring.Delete(j)
	}
	j.State, j.Worker, j.UpdatedAt = store.Running, l.worker.Name, e.now
	if started {
		j.StartedAt = e.now
	}
	j.hold = &hold{Hold: store.Hold{ID: j.ID, Queue: j.Queue, Token: l.number}, lease: l, job: j}
	e.place(j)
}
