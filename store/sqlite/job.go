package sqlite

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// This file moves one job at a time, by the state machine of package store. The usual job,
// which is added, claimed and succeeds, takes faster paths that move many jobs with one
// statement: see enqueue.go, select.go and recordSuccesses.

// stopReason is a value of weir_held.stop, which tells a worker to stop a job.
type stopReason string

const (
	stopCancelled stopReason = "cancel"
	stopDeleted   stopReason = "delete"
)

// move runs a transition of the job's state machine, and puts the job where its new state belongs.
// It is not for transitions into the running or the succeeded state.
func (t *txn) move(j *store.Job, transition func(now time.Time) []store.Event) {
	before := *j
	events := transition(t.now)
	if j.State == store.Running { // the transition has only asked the job to stop
		t.stopClaim(j, stopCancelled)
		return
	}

	t.unindex(&before)
	if before.State == store.Running {
		t.exec("delete_claim", args{"id": j.ID})
	}
	t.index(j)
	t.putStatus(j)
	t.addEvents(j.ID, events)
	t.reportMove(j, before.State)

	switch {
	case j.Sequence != "" && j.State.Final():
		t.leaveSequences([]int64{j.ID})
	case j.AwaitsTurn() && before.State.Final():
		t.joinSequence(j)
	}
}

// index adds a waiting or finished job to the counts and the table of its state. The caller writes its status.
func (t *txn) index(j *store.Job) {
	q := t.queue(j.Queue)
	*q.counts.Of(j.State)++
	if j.Parked {
		t.countParked(j.Queue, j.Key, +1)
	}
	switch j.State {
	case store.Scheduled:
		t.countScheduled(j.Queue, j.Key, j.ID, j.Seq, +1)
		q.notifyWork = true
	case store.Ready:
		j.Seq = t.joinLane(laneOf(&j.Body), j.ID, j.Seq, j.Urgent)
		q.notifyWork = true
	default:
		t.putFinished(j)
		q.notifyEnded = true
	}
}

// unindex takes a job out of the counts and the table of its state. It leaves the job's claim and its status.
func (t *txn) unindex(j *store.Job) {
	*t.queue(j.Queue).counts.Of(j.State)--
	if j.Parked {
		t.countParked(j.Queue, j.Key, -1)
	}
	switch {
	case j.State == store.Scheduled:
		t.countScheduled(j.Queue, j.Key, j.ID, j.Seq, -1)
	case j.State == store.Ready:
		t.leaveLane(j)
	case j.State.Final():
		t.execForIDs("delete_finished", []int64{j.ID}, args{})
	}
}

func (t *txn) putStatus(j *store.Job) {
	if j.Predecessor != 0 {
		t.hasSuccessors = true
	}
	t.exec("put_status", args{
		"id":         j.ID,
		"queue":      j.Queue,
		"seq":        j.Seq,
		"scheduled":  j.State == store.Scheduled,
		"parked":     j.Parked,
		"fresh":      j.Fresh,
		"behind":     j.Predecessor,
		"run_at":     micros(j.RunAt),
		"expiring":   j.State.Waiting() && !j.ExpiresAt.IsZero(),
		"expires_at": micros(j.ExpiresAt),
		"spent":      j.Spent,
		"stalls":     j.Stalls,
		"suspect":    j.Suspect,
		"updated_at": micros(j.UpdatedAt),
		"error":      j.Error,
	})
}

// hasOptions reports whether a job needs a row in weir_option. Such a job must also have a status.
func hasOptions(j *store.Job) bool { return j.Sequence != "" || j.Urgent }

func (t *txn) putOptions(j *store.Job) {
	t.exec("put_options", args{"id": j.ID, "sequence": j.Sequence, "urgent": j.Urgent})
}

// addOptions stores the options of a job that is new to the store, and lets the job join its sequence.
func (t *txn) addOptions(j *store.Job) {
	if hasOptions(j) {
		t.putOptions(j)
	}
	if j.AwaitsTurn() {
		t.joinSequence(j)
	}
}

func (t *txn) putFinished(j *store.Job) {
	t.exec("put_finished", args{
		"id":          j.ID,
		"queue":       j.Queue,
		"state":       string(j.State),
		"started_at":  micros(j.StartedAt),
		"finished_at": micros(j.FinishedAt),
		"result":      blob(j.Result),
	})
}

// putReport stores a job's progress and checkpoint. A nil slice leaves the stored value as it is.
func (t *txn) putReport(id int64, at time.Time, progress, checkpoint []byte) {
	t.exec("put_report", args{"id": id, "now": micros(at), "progress": blob(progress), "checkpoint": blob(checkpoint)})
}

// stopClaim has the worker of a running job told to stop it.
func (t *txn) stopClaim(j *store.Job, reason stopReason) {
	t.exec("stop_claim", args{"id": j.ID, "stop": string(reason)})
	t.queue(j.Queue).notifyWork = true
}

// remove deletes a job. The claim on a running job stays, so that the worker is told to stop.
// The caller must erase the job's tags afterwards.
func (t *txn) remove(j *store.Job) {
	t.unindex(j)
	if j.State == store.Running {
		t.stopClaim(j, stopDeleted)
	}
	t.erase([]int64{j.ID})
	if !j.State.Final() {
		t.report(change{id: j.ID, queue: j.Queue, what: store.JobDeleted})
	}
	if j.Sequence != "" {
		t.leaveSequences([]int64{j.ID})
	}
	if j.Unique.Name != "" {
		t.retireDeletedName(j)
	}
	t.queue(j.Queue).notifyEnded = true
}

// erase deletes the remaining rows of jobs that have been taken out of the table of their state, except their tags.
// A trigger on weir_status deletes their options, provided that the jobs have been deleted first.
func (t *txn) erase(ids []int64) {
	deletes := []string{"delete_jobs", "delete_statuses", "delete_reports", "delete_events", "delete_attachments"}
	for _, statement := range deletes {
		t.execForIDs(statement, ids, args{})
	}
}

// addEvents appends to a job's history, and drops the oldest events beyond [store.MaxHistory].
func (t *txn) addEvents(id int64, events []store.Event) {
	if len(events) == 0 {
		return
	}
	var number int
	t.row("last_event", args{"id": id}, &number)
	for _, event := range events {
		number++
		t.exec("put_event", args{
			"id":      id,
			"n":       number,
			"at":      micros(event.At),
			"type":    string(event.Type),
			"attempt": event.Attempt,
			"worker":  event.Worker,
			"error":   event.Error,
		})
	}
	if number > store.MaxHistory {
		t.exec("trim_events", args{"id": id, "n": number - store.MaxHistory})
	}
}

// history returns a job's events, oldest first.
func (t *txn) history(id int64) (events []store.Event) {
	var e store.Event
	for range t.rows("get_events", args{"id": id}, timeColumn{&e.At}, &e.Type, &e.Attempt, &e.Worker, &e.Error) {
		events = append(events, e)
	}
	return events
}
