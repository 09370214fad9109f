package store

import "time"

// A scheduled job can wait for a [Delivery], in two ways:
//
//   - A held job has yet to run. It is added with [Never] as its [Spec.At], and waits until it is let go.
//   - A parked job has run, and its worker has put it aside with the verdict [Park]. It waits until it is woken,
//     or until its time. It does not count in any backlog.

// Never is when a held job is due. It is later than any time that users can ask for.
var Never = time.Date(2149, time.January, 1, 0, 0, 0, 0, time.UTC)

// IsHeld reports whether the job is held. Such a job is not [Job.Fresh].
func (j *Job) IsHeld() bool { return j.State == Scheduled && j.RunAt.Equal(Never) }

// Hold makes a job that has just been retried held.
func (j *Job) Hold() {
	j.State = Scheduled
	j.RunAt = Never
}

// Unhold makes a held job due at a time, or now if that is later. Its expiry moves along with its due time.
func (j *Job) Unhold(at, now time.Time) []Event {
	j.UpdatedAt = now
	j.schedule(now, at.Sub(now), false)
	if !j.ExpiresAt.IsZero() {
		j.ExpiresAt = j.RunAt.Add(j.ExpiresAt.Sub(Never))
	}
	return nil
}

// Reject cancels a held job, with a reason.
func (j *Job) Reject(reason string, now time.Time) []Event {
	j.Error = reason
	return []Event{{At: now, Type: j.finish(Cancelled, now), Error: reason}}
}

// Wake makes a parked job ready. In an ordered queue it returns to its old place.
func (j *Job) Wake(now time.Time) []Event {
	j.UpdatedAt = now
	j.schedule(now, 0, true)
	return nil
}
