package archive

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// job is the line of one job. [store.Job] describes the fields.
type job struct {
	ID        int64         `json:"id,string"`
	Kind      string        `json:"kind"`
	Queue     string        `json:"queue"`
	Key       string        `json:"key,omitzero"`
	Priority  int16         `json:"priority,omitzero"`
	State     store.State   `json:"state"`
	Payload   string        `json:"payload"`
	Meta      string        `json:"meta,omitzero"`
	Unique    string        `json:"unique,omitzero"`
	UniqueFor time.Duration `json:"unique_for,omitzero"`
	Sequence  string        `json:"sequence,omitzero"`
	Urgent    bool          `json:"urgent,omitzero"`
	ties

	Attempts  int           `json:"max_attempts"`
	MaxStalls int           `json:"max_stalls"`
	Backoff   time.Duration `json:"backoff"`
	Timeout   time.Duration `json:"timeout,omitzero"`

	Spent      int    `json:"attempts_spent,omitzero"`
	Stalls     int    `json:"stalls,omitzero"`
	Suspect    bool   `json:"suspect,omitzero"`
	Fresh      bool   `json:"fresh,omitzero"`
	Parked     bool   `json:"parked,omitzero"`
	Error      string `json:"error,omitzero"`
	Result     string `json:"result,omitzero"`
	Progress   string `json:"progress,omitzero"`
	Checkpoint string `json:"checkpoint,omitzero"`

	CreatedAt  time.Time `json:"created_at"`
	UpdatedAt  time.Time `json:"updated_at,omitzero"` // left out if it equals CreatedAt
	RunAt      time.Time `json:"run_at,omitzero"`     // left out if it equals CreatedAt
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	History    []event   `json:"history,omitempty"`
	journal

	isRewound bool // see [job.rewind]
}

// hasFlow reports whether the job has links or steps.
func (j *job) hasFlow() bool { return j.Links != nil || j.Parked || !j.isEmpty() }

func (j *job) isHeld() bool { return j.State == store.Scheduled && j.RunAt.Equal(store.Never) }

// hasOrder reports whether the job is in a sequence or urgent.
func (j *job) hasOrder() bool { return j.Sequence != "" || j.Urgent }

// event is [store.Event] as the file has it.
type event struct {
	At      time.Time       `json:"at"`
	Type    store.EventType `json:"event"`
	Attempt int             `json:"attempt,omitzero"`
	Error   string          `json:"error,omitzero"`
	Worker  string          `json:"worker,omitzero"`
}

// jobOf returns a job's line, but for its ties and its journal.
func jobOf(archived *store.ArchivedJob) *job {
	j := &job{
		ID:        archived.ID,
		Kind:      archived.Kind,
		Queue:     archived.Queue,
		Key:       archived.Key,
		Priority:  archived.Priority,
		State:     archived.State,
		Payload:   string(archived.Payload),
		Meta:      string(archived.Meta),
		Unique:    archived.Unique.Name,
		UniqueFor: archived.Unique.Period,
		Sequence:  archived.Sequence,
		Urgent:    archived.Urgent,

		Attempts:  archived.Policy.Attempts,
		MaxStalls: archived.Policy.MaxStalls,
		Backoff:   archived.Policy.Backoff,
		Timeout:   archived.Policy.Timeout,

		Spent:      archived.Spent,
		Stalls:     archived.Stalls,
		Suspect:    archived.Suspect,
		Fresh:      archived.Fresh,
		Parked:     archived.Parked,
		Error:      archived.Error,
		Result:     string(archived.Result),
		Progress:   string(archived.Progress),
		Checkpoint: string(archived.Checkpoint),

		CreatedAt:  archived.CreatedAt,
		UpdatedAt:  omitIfEqual(archived.UpdatedAt, archived.CreatedAt),
		RunAt:      omitIfEqual(archived.RunAt, archived.CreatedAt),
		StartedAt:  archived.StartedAt,
		FinishedAt: archived.FinishedAt,
		ExpiresAt:  archived.ExpiresAt,
	}
	for _, e := range archived.History {
		j.History = append(j.History, event(e))
	}
	return j
}

// archived is the inverse of jobOf.
func (j *job) archived() store.ArchivedJob {
	archived := store.ArchivedJob{Job: store.Job{
		ID:    j.ID,
		State: j.State,
		Body: store.Body{
			Kind:     j.Kind,
			Queue:    j.Queue,
			Key:      j.Key,
			Priority: j.Priority,
			Payload:  bytesOf(j.Payload),
			Meta:     plainMeta(j.Meta),
			Policy:   store.Policy{Attempts: j.Attempts, MaxStalls: j.MaxStalls, Backoff: j.Backoff, Timeout: j.Timeout},
		},
		// Programs of store format 1 export a unique name as it is stored, which may be qualified by the job's kind.
		Unique:   store.Unique{Name: store.PlainName(j.Unique), Period: j.UniqueFor},
		Sequence: j.Sequence,
		Urgent:   j.Urgent,

		Spent:      j.Spent,
		Stalls:     j.Stalls,
		Suspect:    j.Suspect,
		Fresh:      j.Fresh,
		Parked:     j.Parked,
		Error:      j.Error,
		Result:     bytesOf(j.Result),
		Progress:   bytesOf(j.Progress),
		Checkpoint: bytesOf(j.Checkpoint),

		CreatedAt:  j.CreatedAt,
		UpdatedAt:  cmp.Or(j.UpdatedAt, j.CreatedAt),
		RunAt:      cmp.Or(j.RunAt, j.CreatedAt),
		StartedAt:  j.StartedAt,
		FinishedAt: j.FinishedAt,
		ExpiresAt:  j.ExpiresAt,
	}}
	for _, e := range j.History {
		archived.History = append(archived.History, store.Event(e))
	}
	return archived
}

// restorable is like archived, but adds the job's costs, links and attachments.
func (j *job) restorable(ids idMap) (store.ArchivedJob, error) {
	archived := j.archived()
	archived.Attachments = j.attachments(ids)
	if err := j.addCosts(&archived.Body); err != nil || j.Links == nil {
		return archived, err
	}
	l, err := j.Links.stored(ids)
	err = cmp.Or(err, l.WriteRestored(&archived))
	return archived, err
}

// check validates the job, as all other input to a store is validated.
func (j *job) check() error {
	plain := j.archived()
	if err := valid.ArchivedJob(&plain); err != nil || (!j.hasFlow() && j.Costs == nil) {
		return err
	}
	if err := cmp.Or(j.Links.check(j.Key), j.checkJournal()); err != nil {
		return err
	}
	if j.isHeld() && (j.Links == nil || len(j.Links.After)+len(j.Links.AfterLabels) == 0) {
		return valid.Errorf("job", "it is held, and waits for no job")
	}
	whole, err := j.restorable(nil)
	given := store.Spec{Body: plain.Body, Unique: plain.Unique}
	return cmp.Or(err, valid.ArchivedJob(&whole), j.Links.checkAsGiven(&given))
}

// bytesOf converts a string to bytes, and the empty string to nil.
func bytesOf(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}

// trimHistory returns the latest events, up to as many as a store keeps.
func trimHistory(history []store.Event) []store.Event {
	return history[max(0, len(history)-store.MaxHistory):]
}
