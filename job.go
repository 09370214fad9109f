package weir

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// State is where a job is in its life.
type State string

// The states. The last four are final.
const (
	Scheduled State = "scheduled" // delayed, snoozed, or waiting to retry or for its turn in a [Sequence]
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

	// History tells how the job came to its state, oldest entry first. Of a
	// long one the middle is left out. [Client.List] does not fill it.
	History []HistoryEntry `json:"history,omitempty"`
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
		StartedAt  *time.Time `json:"started_at"`
		FinishedAt *time.Time `json:"finished_at"`
		Backoff    float64    `json:"backoff_seconds"`
		Timeout    float64    `json:"timeout_seconds,omitempty"`
		UniqueFor  float64    `json:"unique_for_seconds,omitempty"`
		Quoted     []string   `json:"quoted,omitempty"`
	}{
		fields:     fields(j),
		Error:      orNull(j.Error),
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
	info := infoOf(&job)
	info.History = []HistoryEntry{{At: job.CreatedAt, Event: EventEnqueued}}
	for _, e := range events {
		entry := HistoryEntry{At: e.At, Event: EventType(e.Type), Attempt: e.Attempt, Error: e.Error, Worker: e.Worker}
		info.History = append(info.History, entry)
	}
	return info, nil
}

func infoOf(j *store.Job) *JobInfo {
	return &JobInfo{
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

// Filter selects jobs. A job must match every field that is set, and any one
// element of a list. A nil list is not set. A list that is empty and not nil matches
// no job. The zero Filter selects every job, lowest id first.
type Filter struct {
	IDs    []int64
	Queues []string
	Keys   []string
	Kinds  []string
	States []State
	Unique string // the job's [Unique] name
	Error  string // a part of the job's error, in the same letter case
	// Meta has entries that must all be in the job's metadata. No store has an index for
	// them, so every job that matches the other fields is read.
	Meta map[string]string
	// Since and Until bound the time of the job's last change. Until is not included.
	Since, Until time.Time

	Newest bool  // highest id first
	After  int64 // begin after the job with this id, to go on with a listing
	Limit  int   // the most jobs to select; 0 is all
}

// List yields the jobs that match. It reads them a page at a time, so memory
// does not grow with their number, and they are not one snapshot. An error
// ends the sequence.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[*JobInfo, error] {
	return func(yield func(*JobInfo, error) bool) {
		query, err := filter.inStore()
		if err != nil {
			yield(nil, err)
			return
		}
		if len(filter.Meta) > 0 { // The store does not know how many of its jobs will match.
			query.Limit = 0
		}
		found := 0
		for jobs, err := range store.Pages(ctx, c.store, query) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range jobs {
				if !enqueue.HasMeta(jobs[i].Meta, filter.Meta) {
					continue
				}
				found++
				if !yield(infoOf(&jobs[i]), nil) || found == filter.Limit {
					return
				}
			}
		}
	}
}

// inStore checks the filter, and returns it as a store takes it, which is without its Meta.
func (f *Filter) inStore() (store.Filter, error) {
	if f.Limit < 0 {
		return store.Filter{}, valid.Errorf("limit", "%d is negative; 0 means all", f.Limit)
	}
	for name, value := range f.Meta {
		if err := enqueue.CheckMeta(name, value); err != nil {
			return store.Filter{}, err
		}
	}
	query := store.Filter{
		IDs:    f.IDs,
		Queues: f.Queues,
		Keys:   f.Keys,
		Kinds:  f.Kinds,
		States: convertStates[store.State](f.States),
		Name:   f.Unique,
		Error:  f.Error,
		Since:  f.Since,
		Until:  f.Until,
		Newest: f.Newest,
		After:  f.After,
		Limit:  f.Limit,
	}
	return query, valid.Filter(&query)
}

const (
	// waitPollInterval is how often Wait reads its job when no notice comes.
	waitPollInterval = time.Second
	// A busy queue sends notices all the time. So between two reads Wait
	// leaves a tenth of the time that it has waited, up to maxWaitGap.
	maxWaitGap = 100 * time.Millisecond
)

// Wait returns the job once it is in a final state, whichever that is. If ctx
// ends first, it returns ctx's error and the job goes on.
//
// A job is not pruned while it is waited for, nor in the first 3 s after it has ended,
// however little its queue keeps.
func (c *Client) Wait(ctx context.Context, id int64) (*JobInfo, error) {
	job, err := c.Get(ctx, id)
	if err != nil || job.State.Final() {
		return job, err
	}

	release := c.pins.Hold(job.Queue, id)
	defer release(ctx)
	notices, stopWatching := store.Changes(c.store, store.Ended, []string{job.Queue})
	defer stopWatching()

	began := time.Now()
	for {
		job, err = c.Get(ctx, id)
		if err != nil || job.State.Final() {
			return job, err
		}
		poll := min(waitPollInterval, c.pins.Sync(ctx, job.Queue))
		gap := min(time.Since(began)/10, maxWaitGap)
		select {
		case <-time.After(gap):
		case <-ctx.Done():
		}
		select {
		case <-notices:
		case <-time.After(poll):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("job %d is still %s: %w", id, job.State, ctx.Err())
		}
	}
}

// Result waits for a job, and returns what its handler gave [Run.SetResult], or
// the zero R if it gave nothing. If the job did not succeed, the error is a [*JobError].
func Result[R any](ctx context.Context, c *Client, id int64) (R, error) {
	var result R
	job, err := c.Wait(ctx, id)
	switch {
	case err != nil:
		return result, err
	case job.State != Succeeded:
		return result, &JobError{Job: job}
	case job.Result != nil:
		if err := decode(job.Result, &result); err != nil {
			return result, fmt.Errorf("the result of job %d does not fit %T: %w", id, result, err)
		}
	}
	return result, nil
}
