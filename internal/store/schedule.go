package store

import "time"

// Schedule is a record that its writers change by compare and set. A store knows
// only when it is next due; what it means is decided above the seam.
type Schedule struct {
	Name    string
	Queue   string    // of its jobs
	Version int64     // chosen at random by each writer, from 1 to below 2^53
	NextAt  time.Time // zero is never; whole microseconds
	Record  []byte    // opaque

	// Receipt is for the job of the swap that wrote it, if that had one. The store sets it.
	Receipt Receipt
}

// ScheduleFilter selects one schedule by Name, or else those that are Due, or else
// those whose names come After one.
type ScheduleFilter struct {
	Name  string
	Due   bool
	After string
	Limit int // from 1 to MaxPage
}

// Schedules is part of a listing: in order of name or, if they are due, earliest
// first. It may have fewer than the limit, but has none only at the end.
type Schedules struct {
	Now       time.Time
	Schedules []Schedule
	NextAt    time.Time // the earliest of all schedules, or zero
}

// Swap replaces a schedule whose version is Old, which is 0 if there must be none.
// With no Record it deletes the schedule. A swap that changes its Queue has no Job,
// and is alone in its call.
type Swap struct {
	Schedule
	Old int64
	Job *Spec // to add in the same step, or nil
}

// JobsOf returns the swaps' jobs, in order.
func JobsOf(swaps []Swap) (jobs []Spec) {
	for i := range swaps {
		if job := swaps[i].Job; job != nil {
			jobs = append(jobs, *job)
		}
	}
	return jobs
}

// Spread returns a receipt for each swap, given those of [JobsOf]. It is zero for one with no job.
func Spread(swaps []Swap, ofJobs []Receipt) []Receipt {
	receipts := make([]Receipt, len(swaps))
	for i := range swaps {
		if swaps[i].Job != nil {
			receipts[i], ofJobs = ofJobs[0], ofJobs[1:]
		}
	}
	return receipts
}
