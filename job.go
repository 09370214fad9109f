package weir

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// State is where a job is in its life.
type State string

// The states. The last four are final.
const (
	Scheduled State = "scheduled" // waiting for a time, for other jobs, for a signal, or for its turn in a [Sequence]
	Ready     State = "ready"
	Running   State = "running" // held by a worker, which may be about to start it
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// States returns every state, in the order above.
func States() []State { return convertStates[State](store.States) }

// Final reports whether a job in this state has ended.
func (s State) Final() bool { return store.State(s).Final() }

// convertStates keeps a nil list apart from an empty one, as a [Filter] does.
func convertStates[To, From ~string](from []From) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, state := range from {
		to[i] = To(state)
	}
	return to
}

// JobInfo is a job as the store has it. A zero time means "not yet" or "never".
// Its JSON form is the one that the command line prints.
type JobInfo struct {
	ID       int64             `json:"id,string"`
	Kind     string            `json:"kind"`
	Queue    string            `json:"queue"`
	Key      string            `json:"key"`
	Priority int               `json:"priority"`
	State    State             `json:"state"`
	Payload  json.RawMessage   `json:"payload"`
	Meta     map[string]string `json:"meta,omitempty"`

	Sequence string           `json:"sequence,omitempty"`
	Urgent   bool             `json:"urgent,omitempty"`
	Costs    map[string]int64 `json:"costs,omitempty"` // by the name of a limit

	Group     string     `json:"group,omitempty"`
	After     IDs        `json:"after,omitempty"`        // [Client.List] leaves out those that it names by a [Label]
	OnFailure string     `json:"on_failure,omitempty"`   // the kind of that job
	FinalOf   *GroupInfo `json:"final_of,omitempty"`     // as in a [Run]
	Failure   *Ending    `json:"failure,omitempty"`      // as in a [Run]
	Parent    int64      `json:"parent,string,omitzero"` // the job that has added it with [Call]
	Held      bool       `json:"held,omitempty"`         // it waits for the jobs in After, and so has no RunAt yet
	Parked    bool       `json:"parked,omitempty"`       // it waits in a step, at most until RunAt

	Unique    string        `json:"unique,omitempty"`
	UniqueFor time.Duration `json:"-"`
	// Behind is the running job with the same name that it waits for.
	Behind int64 `json:"behind,string,omitzero"`

	AttemptsSpent int           `json:"attempts_spent"` // runs that ended in a success or a failure
	MaxAttempts   int           `json:"max_attempts"`
	Stalls        int           `json:"stalls"`
	MaxStalls     int           `json:"max_stalls"`
	Backoff       time.Duration `json:"-"`
	Timeout       time.Duration `json:"-"`

	Result     json.RawMessage `json:"result"`
	Error      string          `json:"error"` // the latest, until the job succeeds
	Progress   *Progress       `json:"progress,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`

	Worker     string `json:"worker,omitempty"`     // that holds it, while it is running
	Cancelling bool   `json:"cancelling,omitempty"` // it is running, and has been asked to stop

	CreatedAt  time.Time `json:"created_at"`
	UpdatedAt  time.Time `json:"updated_at"`
	RunAt      time.Time `json:"run_at"` // when it is due, or last fell due
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`

	// Waiting says why a scheduled or ready job has not started, the most
	// important reason first. Only [Client.Explain] fills it.
	Waiting []Reason `json:"waiting,omitempty"`

	// Steps has the steps that have been recorded, and Signals the names of the signals that
	// the handler has yet to ask for. [Client.List] fills neither.
	Steps   []StepInfo `json:"steps,omitempty"`
	Signals []string   `json:"signals,omitempty"`

	// History tells how the job came to its state, oldest entry first. Of a
	// long one the middle is left out. [Client.List] does not fill it.
	History []HistoryEntry `json:"history,omitempty"`

	// CodecError says why the client could not open the payload, the result, the checkpoint or a step's result.
	// Such a value is left as it is stored: an object whose only member is "weir:sealed".
	CodecError error `json:"-"`
}

// HistoryEntry is something that happened to a job.
type HistoryEntry struct {
	At      time.Time `json:"at"`
	Event   EventType `json:"event"`
	Attempt int       `json:"attempt,omitempty"`
	Error   string    `json:"error,omitempty"`
	Worker  string    `json:"worker,omitempty"`
}

// MarshalJSON writes what is missing as null, and durations as seconds. A payload, result or
// checkpoint that was stored nested more than [MaxDepth] deep is written as a string of its
// text, and the list "quoted" then names its field.
func (j JobInfo) MarshalJSON() ([]byte, error) {
	var quoted []string
	embed := func(field string, value *json.RawMessage) {
		embedded, isQuoted := valid.Embed(*value)
		if isQuoted {
			*value = embedded
			quoted = append(quoted, field)
		}
	}
	embed("payload", &j.Payload)
	embed("result", &j.Result)
	embed("checkpoint", &j.Checkpoint)

	type fields JobInfo
	return marshal(struct {
		fields
		Error      *string    `json:"error"`
		RunAt      *time.Time `json:"run_at"`
		StartedAt  *time.Time `json:"started_at"`
		FinishedAt *time.Time `json:"finished_at"`
		Backoff    float64    `json:"backoff_seconds"`
		Timeout    float64    `json:"timeout_seconds,omitempty"`
		UniqueFor  float64    `json:"unique_for_seconds,omitempty"`
		Quoted     []string   `json:"quoted,omitempty"`
	}{
		fields:     fields(j),
		Error:      orNull(j.Error),
		RunAt:      orNull(j.RunAt),
		StartedAt:  orNull(j.StartedAt),
		FinishedAt: orNull(j.FinishedAt),
		Backoff:    j.Backoff.Seconds(),
		Timeout:    j.Timeout.Seconds(),
		UniqueFor:  j.UniqueFor.Seconds(),
		Quoted:     quoted,
	})
}

// Get returns a job with its history, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, id int64) (*JobInfo, error) {
	job, events, err := c.store.Get(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("job %d: %w", id, err)
	}
	// To keep the usual job cheap, a store writes no entry for its enqueue or its success.
	if job.State == store.Succeeded {
		events = append(events, job.Success())
	}
	info := c.infoOf(ctx, &job)
	info.History = []HistoryEntry{{At: job.CreatedAt, Event: EventEnqueued}}
	for _, e := range events {
		entry := HistoryEntry{At: e.At, Event: EventType(e.Type), Attempt: e.Attempt, Error: e.Error, Worker: e.Worker}
		info.History = append(info.History, entry)
	}
	if job.Attached {
		if err := c.addAttachments(ctx, info, &job); err != nil {
			return nil, err
		}
	}
	return info, nil
}

func (c *Client) infoOf(ctx context.Context, j *store.Job) *JobInfo {
	info := &JobInfo{
		ID:            j.ID,
		Kind:          j.Kind,
		Queue:         j.Queue,
		Key:           j.Key,
		Priority:      int(j.Priority),
		State:         State(j.State),
		Payload:       j.Payload,
		Meta:          enqueue.DecodeMeta(j.Meta),
		Sequence:      j.Sequence,
		Urgent:        j.Urgent,
		Costs:         j.Costs(),
		Unique:        j.Unique.Name,
		UniqueFor:     j.Unique.Period,
		Behind:        predecessorOf(j),
		AttemptsSpent: j.Spent,
		MaxAttempts:   j.Policy.Attempts,
		Stalls:        j.Stalls,
		MaxStalls:     j.Policy.MaxStalls,
		Backoff:       j.Policy.Backoff,
		Timeout:       j.Policy.Timeout,
		Result:        j.Result,
		Error:         j.Error,
		Progress:      decodeProgress(j.Progress),
		Checkpoint:    j.Checkpoint,
		Worker:        j.Worker,
		Cancelling:    j.Cancelling,
		CreatedAt:     j.CreatedAt,
		UpdatedAt:     j.UpdatedAt,
		RunAt:         j.RunAt,
		StartedAt:     j.StartedAt,
		FinishedAt:    j.FinishedAt,
		ExpiresAt:     j.ExpiresAt,
	}
	info.addLinks(j)
	info.CodecError = cmp.Or(
		c.reveal(ctx, "result", j.Key, &info.Result),
		c.reveal(ctx, "payload", j.Key, &info.Payload),
		c.reveal(ctx, "checkpoint", j.Key, &info.Checkpoint),
	)
	return info
}

// predecessorOf returns the id of the job with the same unique name that j waits for, or 0.
func predecessorOf(j *store.Job) int64 {
	if j.AwaitsTurn() {
		return 0
	}
	return j.Predecessor
}

func decodeProgress(data []byte) *Progress {
	var p Progress
	if data == nil || json.Unmarshal(data, &p) != nil {
		return nil
	}
	return &p
}
