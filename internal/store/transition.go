package store

import (
	"fmt"
	"time"
)

// This file is the state machine of a job. Stores written in Go call it, and update
// their indexes and counters around each call. Stores written in SQL or Lua restate
// it. Each transition returns the events to add to the job's history.
//
//	From       To                 By
//	(new)      scheduled, ready   NewJob
//	scheduled  ready              Promote, Retry, Follow, Trade, Wake, Unhold
//	ready      running            a claim
//	running    scheduled          Settle
//	running    ready, final       Settle, Abandon
//	waiting    final              Expire, Cancel, Replace, Reject
//	final      waiting            Retry

// NewJob returns the job that a spec and its plan describe, as added at now.
func NewJob(s *Spec, p *Plan, now time.Time) Job {
	j := Job{ID: p.ID, Body: s.Body, Unique: s.Unique, Predecessor: p.Predecessor, CreatedAt: now, UpdatedAt: now}
	j.Sequence = s.Sequence
	j.Urgent = s.Urgent
	j.schedule(now, p.Due.Sub(now), false)
	j.JoinSequence()
	j.Fresh = j.State == Scheduled && !j.IsHeld()
	if s.Expire > 0 {
		j.ExpiresAt = after(j.RunAt, s.Expire)
	}
	return j
}

// Claim returns the job as a worker that claims it at now sees it.
func (j *Job) Claim(now time.Time) Claim {
	c := Claim{
		ID:         j.ID,
		Body:       j.Body,
		Spent:      j.Spent,
		Stalls:     j.Stalls,
		Suspect:    j.Suspect,
		Checkpoint: j.Checkpoint,
		Attached:   j.Attached,
		CreatedAt:  j.CreatedAt,
		Waited:     max(0, now.Sub(j.RunAt)),
		DueIn:      j.early(now),
	}
	if !j.ExpiresAt.IsZero() {
		c.Expires = true
		c.ExpiresIn = j.ExpiresAt.Sub(now)
	}
	return c
}

// early returns how long it is until a job that was claimed ahead is due, or 0. A
// job that was never delayed is not early, even if the clock has been set back.
func (j *Job) early(now time.Time) time.Duration {
	if j.RunAt.After(j.CreatedAt) {
		return max(0, j.RunAt.Sub(now))
	}
	return 0
}

// Promote makes a scheduled job ready.
func (j *Job) Promote(now time.Time) []Event {
	j.State = Ready
	j.UpdatedAt = now
	j.Fresh = false
	j.Parked = false
	return nil
}

// Settle applies a worker's outcome to a running job.
//
// A job that was asked to stop is cancelled by any outcome but a success, because
// work that was done stays done. In an ordered queue a job keeps its place while it
// waits to run again. A job that was claimed early does not run again before it is due.
func (j *Job) Settle(o *Outcome, ordered bool, now time.Time) []Event {
	e := Event{At: now, Error: o.Error, Worker: j.Worker}
	cancelled := j.endClaim(now)
	ran := o.Verdict != Release && o.Verdict != Expire
	if ran {
		e.Attempt = j.Spent + 1
		j.StartedAt = now.Add(-o.Took())
	}
	if o.Error != "" {
		j.Error = o.Error
	}

	switch {
	case o.Verdict == Succeed:
		j.Spent++
		j.Result = o.Result
		j.Error = ""
		j.finish(Succeeded, now)
		return nil
	case cancelled:
		e.Type = j.finish(Cancelled, now)
	case o.Verdict == Fail:
		j.Spent++
		e.Type = j.finish(Failed, now)
	case o.Verdict == Expire:
		e.Type = j.finish(Expired, now)
	case o.Verdict == Retry:
		j.Spent++
		j.schedule(now, max(o.Delay, j.early(now)), ordered)
		e.Type = Retrying
	case o.Verdict == Snooze:
		j.schedule(now, max(o.Delay, j.early(now)), ordered && !o.LosePlace)
		e.Type = Snoozed
	case o.Verdict == Park:
		j.schedule(now, max(o.Delay, j.early(now)), ordered)
		j.Parked = j.State == Scheduled
		e.Type = Parked
	case o.Verdict == SnoozeKey:
		j.putBack()
		e.Type = Snoozed
	case o.Verdict == Interrupt:
		j.putBack()
		e.Type = Interrupted
	case j.early(now) > 0: // released before it is due
		j.schedule(now, j.early(now), false)
		return nil
	default: // released
		j.putBack()
		return nil
	}
	return []Event{e}
}

// Abandon takes a running job back from a lease that was lost. The first event
// is a stall if, and only if, the job was known to have started.
func (j *Job) Abandon(now time.Time) []Event {
	var events []Event
	if !j.StartedAt.IsZero() {
		j.Stalls++
		events = append(events, Event{At: now, Type: Stalled, Attempt: j.Spent + 1, Worker: j.Worker})
	}
	j.Suspect = true

	cancelled := j.endClaim(now)
	switch {
	case cancelled:
		return append(events, Event{At: now, Type: j.finish(Cancelled, now)})
	case j.Stalls > j.Policy.MaxStalls:
		j.Error = fmt.Sprintf(
			"stalled too often (stall %d, with %d allowed): its worker died or was cut off while running it",
			j.Stalls, j.Policy.MaxStalls)
		return append(events, Event{At: now, Type: j.finish(Failed, now), Error: j.Error})
	default:
		j.putBack()
		return events
	}
}

// Expire ends a waiting job whose time is up.
func (j *Job) Expire(now time.Time) []Event {
	return []Event{{At: now, Type: j.finish(Expired, now)}}
}

// Cancel ends a waiting job, or asks a running one to stop.
func (j *Job) Cancel(now time.Time) []Event {
	if j.State == Running {
		j.Cancelling = true
		return nil
	}
	return []Event{{At: now, Type: j.finish(Cancelled, now)}}
}

// Retry makes a scheduled job due now. A finished job also gets its attempts
// and stalls back, and no longer expires. It keeps its checkpoint, unless it
// had succeeded.
func (j *Job) Retry(now time.Time) []Event {
	var events []Event
	if j.State == Succeeded {
		events = append(events, j.Success())
		j.Result = nil
		j.Progress = nil
		j.Checkpoint = nil
	}
	if j.State.Final() {
		j.Spent = 0
		j.Stalls = 0
		j.Error = ""
		j.FinishedAt = time.Time{}
		j.ExpiresAt = time.Time{}
	}
	j.UpdatedAt = now
	wasFinished := j.State.Final()
	j.schedule(now, 0, j.State == Scheduled)
	if wasFinished {
		j.JoinSequence()
	}
	return append(events, Event{At: now, Type: Retried})
}

// Restart is [Job.Retry] for a finished job that is to start afresh. It drops the job's progress and checkpoint.
func (j *Job) Restart(now time.Time) []Event {
	j.Progress = nil
	j.Checkpoint = nil
	return j.Retry(now)
}

// Success returns the event for a succeeded job's last run, which stores do not keep.
func (j *Job) Success() Event {
	return Event{At: j.FinishedAt, Type: EventType(Succeeded), Attempt: j.Spent}
}

// Brief returns a copy of the job without its payload, metadata, result, progress and checkpoint,
// and with Attached unset.
func (j *Job) Brief() Job {
	b := *j
	b.Payload = nil
	b.Meta = nil
	b.Result = nil
	b.Progress = nil
	b.Checkpoint = nil
	b.Attached = false
	return b
}

// endClaim detaches the job from its worker, and reports whether it had been asked to stop.
func (j *Job) endClaim(now time.Time) (cancelled bool) {
	cancelled = j.Cancelling
	j.Worker = ""
	j.Cancelling = false
	j.StartedAt = time.Time{}
	j.UpdatedAt = now
	return cancelled
}

// schedule makes the job due after a delay. Unless keepPlace is set, the job will join
// the back of its lane.
func (j *Job) schedule(now time.Time, delay time.Duration, keepPlace bool) {
	j.State = Ready
	j.StartedAt = time.Time{}
	j.Fresh = false
	j.Parked = false
	if !keepPlace {
		j.Seq = 0
	}
	j.RunAt = after(now, max(0, delay))
	if j.RunAt.After(now) || j.Predecessor != 0 {
		j.State = Scheduled
	}
}

// putBack returns the job to the place that it had in its lane.
func (j *Job) putBack() {
	j.State = Ready
	j.StartedAt = time.Time{}
}

// finish puts the job in a final state, and returns the type of the event for that.
func (j *Job) finish(s State, now time.Time) EventType {
	j.State = s
	j.FinishedAt = now
	j.UpdatedAt = now
	j.Predecessor = 0
	j.Fresh = false
	j.Parked = false
	return EventType(s)
}

// after returns t plus d, at the precision that stores keep.
func after(t time.Time, d time.Duration) time.Time {
	return t.Add(d.Truncate(time.Microsecond))
}
