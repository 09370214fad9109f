package memory

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// claim answers one Want, a job at a time.
func (e *engine) claim(l *lease, want store.Want) store.Status {
	var status store.Status
	q := e.queues[want.Queue]
	if q == nil {
		return status
	}
	e.promote(q)

	for len(status.Claims) < want.Count && q.next() != nil {
		from := first(q.next().order)
		j := first(from.jobs)
		snapshot := j.snapshot()
		c := snapshot.Claim(e.now)
		if len(status.Claims) < want.Slots {
			c.Started = !c.Alone()
		} else if want.Bytes -= c.Size(); want.Bytes < 0 {
			break
		}
		q.serve(from)
		e.hand(q, j, l, c.Started)
		status.Claims = append(status.Claims, c)
	}

	if t := q.next(); t != nil {
		status.Ready, status.Priority = t.Ready, t.priority
	}
	if j := first(q.scheduled); j != nil {
		status.Scheduled, status.DueIn = true, max(0, j.RunAt.Sub(e.now))
	}
	status.Running = q.counts.Running
	return status
}

// promote moves due jobs into their lanes.
func (e *engine) promote(q *queue) {
	for range store.MaxPromote {
		j := first(q.scheduled)
		if j == nil || j.RunAt.After(e.now) {
			return
		}
		e.change(j, func(now time.Time) []store.Event {
			j.State, j.UpdatedAt = store.Ready, now
			return nil
		})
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
