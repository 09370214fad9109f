package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/gate"
)

// ReceiveGated is [Dispatcher.Receive] for an exchange that was made through a gate.
func (d *Dispatcher) ReceiveGated(req *store.Request, result gate.Result, now time.Time) []*Job {
	if result.Recalls {
		for _, q := range d.active {
			d.recall(q)
		}
	}
	recorded := d.Receive(req, result.Reply, now)
	for _, outcome := range result.Refused {
		claim := store.Claim{ID: outcome.ID, Body: store.Body{Queue: outcome.Queue}}
		d.outbox.settle(&Job{Claim: claim, token: outcome.Token}, outcome)
		d.markStale(d.byName[outcome.Queue])
	}
	if len(result.Refused) > 0 {
		d.gatherer.restUntil = now.Add(idleAfter) // Other workers cannot have these jobs until they are released.
	}
	return recorded
}

// Recall releases the jobs that have been claimed for a job's queue and have not started, or are on their way.
func (d *Dispatcher) Recall(j *Job) {
	d.recall(j.queue)
	j.queue.releasing = true
	d.activate(j.queue)
}

func (d *Dispatcher) recall(q *queue) {
	if q.buffered > 0 {
		d.releasePrefetched(q, anyJob)
		q.releasing = true
	}
}

// releaseIfLapsed releases a job that has just left the prefetch buffer, if it is too late for its rate.
// The rest of the buffer goes with it, or those jobs would overtake it.
func (d *Dispatcher) releaseIfLapsed(j *Job, now time.Time) (released bool) {
	if j.StartWithin == 0 || now.Sub(j.Arrived) <= j.StartWithin {
		return false
	}
	d.outbox.release(j)
	d.Recall(j)
	j.queue.pace /= 2
	return true
}

// MayStart reports whether a call could get a slot.
func (d *Dispatcher) MayStart(call gate.Call) bool {
	return d.byName[call.Queue].share.MayStart(call.Key)
}

// SetCalls replaces the calls, for which Next sets slots aside as it does for any jobs in the store.
func (d *Dispatcher) SetCalls(calls []gate.Call) {
	for _, q := range d.called {
		q.share.ClearCalls()
	}
	d.called = d.called[:0]
	for _, call := range calls {
		q := d.byName[call.Queue]
		q.share.Call(call.Key, call.Priority, call.Jobs)
		d.called = append(d.called, q)
		d.activate(q)
	}
}

// CorrectCost says what a running job has really cost in a named limit.
func (j *Job) CorrectCost(limit string, cost int64) {
	if j.settled {
		return
	}
	if j.corrected == nil {
		j.corrected = map[string]int64{}
	}
	j.corrected[limit] = cost
}

// Unsettled returns the jobs that the worker holds, and is running or may yet start. A prefetched job starts without
// passing the gate again, so it too must count against a limit that has been set since its claim.
func (d *Dispatcher) Unsettled() (jobs []gate.Job) {
	add := func(c *store.Claim, token int64) {
		ref := store.ClaimRef{ID: c.ID, Queue: c.Queue, Token: token}
		jobs = append(jobs, gate.Job{ClaimRef: ref, Key: c.Key, Meta: c.Meta})
	}
	addPrefetched := func(claims []claim) {
		for _, c := range claims {
			add(c.Claim, c.token)
		}
	}
	for _, j := range slices.Concat(d.running, d.startable, d.announcing) {
		if !j.Lost {
			add(&j.Claim, j.token)
		}
	}
	if d.solo.state == soloWaiting {
		add(&d.solo.job.Claim, d.solo.job.token)
	}
	for _, q := range d.active {
		addPrefetched(q.unsorted)
		for _, l := range q.lines {
			addPrefetched(l.jobs)
		}
	}
	return jobs
}

// Ending returns what a gate is to be told of a job that has been finished. snoozedLimit is the
// named limit that its handler has snoozed, or "".
func (j *Job) Ending(snoozedLimit string) gate.Ending {
	e := gate.Ending{
		Job:          gate.Job{ClaimRef: j.ref(), Key: j.Key},
		Corrected:    j.corrected,
		SnoozedLimit: snoozedLimit,
		Snooze:       j.Outcome.Delay,
	}
	if len(j.corrected) > 0 {
		e.Costs = j.Costs()
	}
	return e
}
