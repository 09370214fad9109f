package valid

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// Records checks the jobs of one call of [store.Store.Restore].
func Records(jobs []store.ArchivedJob) error {
	if err := Range("jobs", len(jobs), 1, store.MaxPage); err != nil {
		return err
	}
	for i := range jobs {
		if err := ArchivedJob(&jobs[i]); err != nil {
			return err
		}
		if i > 0 && jobs[i].ID <= jobs[i-1].ID {
			return Errorf("id", "the ids do not rise")
		}
	}
	return Distinct("unique name", jobs, func(j *store.ArchivedJob) store.Identity {
		if !j.Named {
			return store.Identity{}
		}
		return j.Unique.Identity(&j.Body)
	})
}

// ArchivedJob checks a job that is to be restored. It allows the largest payload that any client
// could have enqueued, since the limit of the client that added the job is not known.
func ArchivedJob(j *store.ArchivedJob) error {
	return cmp.Or(
		Spec(&store.Spec{Body: j.Body, Unique: j.Unique, Sequence: j.Sequence}, MaxBatchBytes),
		Range("id", j.ID, 1, maxID),
		checkState(j.State),
		checkConsistent(j),
		Range("attempts spent", j.Failures(), 0, MaxLimit),
		Range("stalls", j.Stalls, 0, MaxLimit),
		checkErrorText("error", j.Error),
		Output("result", j.Result),
		Output("progress", j.Progress),
		Output("checkpoint", j.Checkpoint),
		Time(j.CreatedAt),
		Time(j.UpdatedAt),
		Time(j.RunAt),
		checkOptionalTime(j.StartedAt),
		checkOptionalTime(j.FinishedAt),
		checkOptionalTime(j.ExpiresAt),
		Range("history", len(j.History), 0, store.MaxHistory),
		Each(j.History, checkEvent),
		checkAttachments(j.Attachments),
		Each(j.Attachments, func(a *store.Attachment) error { return Time(a.At) }),
	)
}

// checkConsistent checks that an archived job's fields agree with its state and with each other.
func checkConsistent(j *store.ArchivedJob) error {
	started := !j.StartedAt.IsZero()
	finished := !j.FinishedAt.IsZero()
	succeeded := j.State == store.Succeeded
	switch {
	case j.State == store.Running, j.Predecessor != 0, j.Seq != 0, j.Worker != "", j.Cancelling:
		return Errorf("state", "a job cannot be restored as running")
	case j.Fresh && j.State != store.Scheduled:
		return Errorf("state", "only a scheduled job can be fresh")
	case j.Parked && j.State != store.Scheduled:
		return Errorf("state", "only a scheduled job can be parked")
	case finished != j.State.Final(), started && !j.State.Final():
		return Errorf("times", "they do not fit the state")
	case succeeded && !started, !succeeded && j.Result != nil:
		return Errorf("result", "it does not fit the state")
	case j.Named && j.Unique.Name == "":
		return Errorf("unique name", "it is empty")
	}
	return nil
}

var eventTypes = []store.EventType{
	store.Retrying,
	store.Snoozed,
	store.Parked,
	store.Interrupted,
	store.Stalled,
	store.Retried,
	store.Superseded,
	store.EventType(store.Succeeded),
	store.EventType(store.Failed),
	store.EventType(store.Cancelled),
	store.EventType(store.Expired),
}

func checkEvent(e *store.Event) error {
	if !slices.Contains(eventTypes, e.Type) {
		return Errorf("event", "it is of no known type")
	}
	return cmp.Or(
		Time(e.At),
		Range("attempt", e.Attempt, 0, MaxLimit),
		checkErrorText("error", e.Error),
		Key("worker", e.Worker),
	)
}

// Time accepts a time that every store holds exactly.
func Time(t time.Time) error {
	if t.Unix() <= 0 || t.Year() >= 2250 {
		return Errorf("time", "%s is not between 1970 and 2250", t.Format(time.RFC3339))
	}
	return nil
}

// checkOptionalTime is like Time, but also accepts a time that has not been set.
func checkOptionalTime(t time.Time) error {
	if t.IsZero() {
		return nil
	}
	return Time(t)
}
