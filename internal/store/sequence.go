package store

import "time"

// A sequence is the unfinished jobs of one queue and key that have the same [Spec.Sequence], in the order in
// which they joined it. Only its first job can be ready or running. The others are scheduled, with their own
// ids as their [Job.Predecessor], and are never due. Every store follows these rules:
//
//  1. A job joins at the back when it is added or restored, and when it is retried after it has finished.
//     It then waits for its turn, even if it is first.
//  2. A job leaves when it finishes, however that happens, or is deleted. A job that is deleted while it
//     runs leaves when its claim ends.
//  3. Each first job that waits for its turn gets it with [Job.Follow], in order of id. That happens just
//     after successors have taken over (see [TakeOver]), at the end of Apply and of Restore, and after a
//     sweep has expired jobs. The keys are recomputed before it.

// SequencePath names a sequence.
type SequencePath struct{ Queue, Key, Name string }

// SequencePath returns the path of the job's sequence. Its Name is empty if the job has none.
func (j *Job) SequencePath() SequencePath {
	return SequencePath{Queue: j.Queue, Key: j.Key, Name: j.Sequence}
}

// AwaitsTurn reports whether the job waits for its turn in its sequence.
func (j *Job) AwaitsTurn() bool { return j.Predecessor == j.ID }

// JoinSequence makes a job that has no place in a lane wait for its turn, if it is waiting and has a sequence.
func (j *Job) JoinSequence() {
	if j.Sequence != "" && j.State.Waiting() {
		j.State = Scheduled
		j.Predecessor = j.ID
	}
}

// TakeTurn is the transition that gives the first job of a sequence its turn.
func (j *Job) TakeTurn(now time.Time) []Event { return j.Follow(0, now) }
