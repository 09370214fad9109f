package store

import "time"

// An urgent job goes before the other jobs of its lane, and behind the urgent jobs that joined the lane earlier.
// It stays urgent when it is retried. Its lane's place among the other lanes is as for any job.

// urgentOffset puts the places of urgent jobs below all others.
const urgentOffset = 1 << 52

// SeqAt returns the [Job.Seq] of a job that joins its lane when the store draws a number.
func SeqAt(number int64, urgent bool) int64 {
	if urgent {
		return number - urgentOffset
	}
	return number
}

// NumberOf returns the number from which a [Job.Seq] was made. That is what a lane takes as its tie-breaker.
func NumberOf(seq int64) int64 {
	if seq < 0 {
		return seq + urgentOffset
	}
	return seq
}

// Urge makes a waiting job urgent. A ready job leaves its lane, and joins it again. The store must not call
// it on a job that is urgent already.
func (j *Job) Urge(now time.Time) []Event {
	j.Urgent = true
	j.UpdatedAt = now
	if j.State == Ready {
		j.Seq = 0
	}
	return nil
}
