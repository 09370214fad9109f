package memory

import (
	"bytes"
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
)

// job is a stored job. Its state decides which index has it:
//
//	scheduled   its queue's fresh or rescheduled set, engine.successors, or only its sequence
//	ready       its lane
//	running     the claims of a lease
//	finished    its queue's finished set for that state
type job struct {
	store.Job
	history []store.Event
	claim   *claim // valid while the job is running

	tags        []store.Tag
	attachments map[string]store.Attachment // by name
}

// These functions order sets of jobs.

func bySeq(a, b *job) int { return cmp.Compare(a.Seq, b.Seq) }

func byRunAt(a, b *job) int { return cmp.Or(a.RunAt.Compare(b.RunAt), cmp.Compare(a.ID, b.ID)) }

func byExpiresAt(a, b *job) int {
	return cmp.Or(a.ExpiresAt.Compare(b.ExpiresAt), cmp.Compare(a.ID, b.ID))
}

func byFinishedAt(a, b *job) int {
	return cmp.Or(a.FinishedAt.Compare(b.FinishedAt), cmp.Compare(a.ID, b.ID))
}

// insert adds a new job to the store.
func (e *engine) insert(j *job) {
	e.jobs[j.ID] = j
	e.ids.ReplaceOrInsert(j.ID)
	e.index(j)
	if !j.State.Final() {
		e.report(j, store.JobAdded, "")
	}
}

// move runs a transition of the job's state machine, and puts the job where its new state belongs.
func (e *engine) move(j *job, transition func(now time.Time) []store.Event) {
	was := j.State
	e.unindex(j)
	j.history = append(j.history, transition(e.now)...)
	if excess := len(j.history) - store.MaxHistory; excess > 0 {
		j.history = j.history[excess:]
	}
	e.index(j)
	switch {
	case j.State.Final() && !was.Final():
		e.report(j, store.Change(j.State), was)
	case was.Final() && !j.State.Final():
		e.report(j, store.JobRetried, was)
	}
}

// index adds a job to the counts and indexes of its state, and tells the watchers.
func (e *engine) index(j *job) {
	q := e.queue(j.Queue)
	*q.counts.Of(j.State)++
	if j.canExpire() {
		e.expiring.ReplaceOrInsert(j)
	}
	switch j.State {
	case store.Scheduled:
		switch {
		case j.Predecessor == 0:
			q.scheduledSetOf(j).ReplaceOrInsert(j)
		case j.AwaitsTurn():
			e.sequences.join(j)
		default:
			e.successors[j.Predecessor] = j
		}
		e.countScheduled(q, j, +1)
	case store.Ready:
		e.joinLane(q, j)
	case store.Running:
		j.claim.lease.claims[j.ID] = j.claim
	default:
		q.finished[j.State].ReplaceOrInsert(j)
		e.sequences.leave(j.ID)
	}

	if j.State.Waiting() || j.Cancelling {
		e.addNotice(store.Work, j.Queue)
	} else if j.State.Final() {
		e.addNotice(store.Ended, j.Queue)
	}
}

// unindex takes a job out of the counts and indexes of its state.
func (e *engine) unindex(j *job) {
	q := e.queue(j.Queue)
	*q.counts.Of(j.State)--
	if j.canExpire() {
		e.expiring.Delete(j)
	}
	switch j.State {
	case store.Scheduled:
		q.scheduledSetOf(j).Delete(j)
		if !j.AwaitsTurn() {
			delete(e.successors, j.Predecessor)
		}
		e.countScheduled(q, j, -1)
	case store.Ready:
		e.leaveLane(q, j)
	case store.Running:
		delete(j.claim.lease.claims, j.ID)
	default:
		q.finished[j.State].Delete(j)
	}
}

// remove deletes a job. Its unique name stays taken until keepNameUntil, in Unix microseconds.
// The claim on a running job stays in its lease, so that the worker is told to stop.
func (e *engine) remove(j *job, keepNameUntil int64) {
	e.unindex(j)
	delete(e.jobs, j.ID)
	e.ids.Delete(j.ID)
	e.retireName(j, keepNameUntil)
	if !j.State.Final() {
		e.report(j, store.JobDeleted, j.State)
	}
	if j.State == store.Running {
		j.claim.job = nil
		j.claim.lease.claims[j.ID] = j.claim
		e.addNotice(store.Work, j.Queue)
	} else {
		e.sequences.leave(j.ID)
	}
	e.addNotice(store.Ended, j.Queue)
}

// findJob returns the job with an id, or nil. It is a [store.Jobs].
func (e *engine) findJob(id int64) *store.Job {
	if j := e.jobs[id]; j != nil {
		return &j.Job
	}
	return nil
}

func (j *job) canExpire() bool { return j.State.Waiting() && !j.ExpiresAt.IsZero() }

// snapshot returns a copy of the job that shares no memory with the store.
func (j *job) snapshot() store.Job {
	clone := j.Job
	clone.Payload = bytes.Clone(j.Payload)
	clone.Meta = bytes.Clone(j.Meta)
	clone.Result = bytes.Clone(j.Result)
	clone.Progress = bytes.Clone(j.Progress)
	clone.Checkpoint = bytes.Clone(j.Checkpoint)
	return clone
}
