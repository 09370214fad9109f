package store

import "time"

// QueueStats describes a queue.
type QueueStats struct {
	Name string
	Counts
	// Blocked is how many of the ready jobs cannot be claimed, because their
	// queue or key is paused.
	Blocked int
	// OldestReady is the longest that the first job of any lane has been due.
	OldestReady time.Duration
	Paused      bool
	Retention   Retention // with the defaults filled in
}

// Counts are the jobs that a queue has in each state.
type Counts struct {
	Scheduled, Ready, Running, Succeeded, Failed, Cancelled, Expired int
}

// Of returns the counter for s.
func (c *Counts) Of(s State) *int {
	switch s {
	case Scheduled:
		return &c.Scheduled
	case Ready:
		return &c.Ready
	case Running:
		return &c.Running
	case Succeeded:
		return &c.Succeeded
	case Failed:
		return &c.Failed
	case Cancelled:
		return &c.Cancelled
	default:
		return &c.Expired
	}
}

// WorkerStats describes a lease.
type WorkerStats struct {
	Lease int64
	Worker
	Held      int
	StartedAt time.Time
	SeenAt    time.Time
	Overdue   bool // it will be lost to the next sweep, unless it is renewed first
}
