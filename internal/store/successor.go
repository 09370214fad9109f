package store

import "time"

// JobTable is what [TakeOver] needs from a store written in Go.
type JobTable struct {
	// Get looks up a job.
	Get Jobs
	// Trade calls [Job.Trade], and stores both jobs.
	Trade func(successor, predecessor *Job)
	// Move runs a transition on a job, and stores the result.
	Move func(*Job, func(now time.Time) []Event)
	// Recompute calls [Key.Recompute] for the keys that have changed.
	Recompute func()
}

// TakeOver lets successors take over from their predecessors. The successors must be in
// order of id. Every store follows these rules at the end of an enqueue, and after each
// step that has ended claims:
//
//  1. A successor whose predecessor is running keeps waiting. The same goes if the
//     predecessor has been deleted, for as long as a worker still holds it.
//  2. If [Job.CanTrade], the successor trades places with its predecessor. The lane's
//     place in the fair order does not change.
//  3. Each predecessor that is still waiting is cancelled with [Job.Replace]. Then the
//     keys are recomputed.
//  4. The successors that did not trade move up with [Job.Follow], in order of id.
func TakeOver(table JobTable, successors []*Job, now time.Time) {
	type moveUp struct {
		job            *Job
		newPredecessor int64
	}
	var moves []moveUp
	for _, j := range successors {
		predecessor := table.Get(j.Predecessor)
		switch {
		case predecessor == nil || predecessor.State.Final():
			moves = append(moves, moveUp{job: j})
		case predecessor.State == Running:
			// The successor keeps waiting.
		case j.CanTrade(predecessor, now):
			table.Trade(j, predecessor)
			table.Move(predecessor, predecessor.Replace)
		case predecessor.AwaitsTurn():
			moves = append(moves, moveUp{job: j})
			table.Move(predecessor, predecessor.Replace)
		default:
			moves = append(moves, moveUp{job: j, newPredecessor: predecessor.Predecessor})
			table.Move(predecessor, predecessor.Replace)
		}
	}
	table.Recompute()
	for _, m := range moves {
		table.Move(m.job, func(now time.Time) []Event { return m.job.Follow(m.newPredecessor, now) })
	}
}

// CanTrade reports whether a successor inherits its predecessor's place in their lane.
// Without that, a job that keeps being replaced would never get through a backlog.
func (j *Job) CanTrade(predecessor *Job, now time.Time) bool {
	bothDue := !j.RunAt.After(now) && !predecessor.RunAt.After(now)
	equallyUrgent := predecessor.Priority == j.Priority && predecessor.Urgent == j.Urgent
	return predecessor.State == Ready && equallyUrgent && bothDue
}

// Trade makes a successor ready in its predecessor's place, and makes the predecessor
// scheduled. So no count changes, and the predecessor can then be replaced as usual.
func (j *Job) Trade(predecessor *Job, now time.Time) {
	j.State = Ready
	j.Seq = predecessor.Seq
	j.RunAt = predecessor.RunAt
	j.UpdatedAt = now
	j.Predecessor = 0
	j.Fresh = false

	predecessor.State = Scheduled
	predecessor.Seq = 0
}

// Replace cancels a waiting job that has a successor.
func (j *Job) Replace(now time.Time) []Event {
	j.finish(Cancelled, now)
	j.Error = "replaced by a later job with the same unique name"
	return []Event{{At: now, Type: Superseded}}
}

// Follow gives a successor a new predecessor: the job that its old predecessor was
// waiting for. If that is 0, the successor becomes an ordinary job.
func (j *Job) Follow(predecessor int64, now time.Time) []Event {
	j.Predecessor = predecessor
	j.UpdatedAt = now
	if predecessor == 0 && !j.RunAt.After(now) {
		return j.Promote(now)
	}
	return nil
}
