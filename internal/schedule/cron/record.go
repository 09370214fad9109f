package cron

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// The versions of a [Record]'s JSON. A record is written in the lowest version that can express
// it, so that older programs can still fire the schedule.
const (
	plainFormat    = 1
	extendedFormat = 2 // its expression is limited to some years, or its job is in a sequence or urgent
)

// Record is a schedule as it is stored, in the Value of a [store.Record]. Durations are nanoseconds.
type Record struct {
	Format int `json:"format"`
	Definition
	Paused  bool    `json:"paused,omitzero"`
	History []Entry `json:"history,omitempty"` // oldest first
	// WrittenAt is the store's time at the last change, in Unix microseconds. A program of format 1 leaves it out.
	WrittenAt int64 `json:"written_at,omitzero"`
}

// Definition is the part of a [Record] that the user sets.
type Definition struct {
	Cron    string        `json:"cron"`
	Zone    string        `json:"zone"`
	Jitter  time.Duration `json:"jitter,omitzero"`
	Missed  string        `json:"missed"`
	Window  time.Duration `json:"window,omitzero"`
	Overlap string        `json:"overlap"`
	Job     Job           `json:"job"`
}

// HasYears reports whether the expression is limited to some years, which programs of format 1 cannot read.
func (d *Definition) HasYears() bool {
	_, years := cutYears(d.Cron)
	return years != ""
}

// Job is a [store.Spec] without its At. Its payload and metadata are strings, so that
// definitions can be compared with ==.
type Job struct {
	Kind        string        `json:"kind"`
	Queue       string        `json:"queue"`
	Key         string        `json:"key,omitzero"`
	Priority    int16         `json:"priority,omitzero"`
	Payload     string        `json:"payload"`
	Meta        string        `json:"meta,omitzero"`
	Attempts    int           `json:"attempts"`
	MaxStalls   int           `json:"max_stalls"`
	Backoff     time.Duration `json:"backoff"`
	Timeout     time.Duration `json:"timeout,omitzero"`
	Delay       time.Duration `json:"delay,omitzero"`
	Expire      time.Duration `json:"expire,omitzero"`
	Unique      string        `json:"unique,omitzero"`
	UniqueFor   time.Duration `json:"unique_for,omitzero"`
	OnDuplicate int           `json:"on_duplicate,omitzero"`
	MaxWait     time.Duration `json:"max_wait,omitzero"`
	Sequence    string        `json:"sequence,omitzero"`
	Urgent      bool          `json:"urgent,omitzero"`
}

// HasOrder reports whether the job is in a sequence or urgent, which programs of format 1 would overlook.
func (j *Job) HasOrder() bool { return j.Sequence != "" || j.Urgent }

// JobOf is the inverse of [Job.Spec]. The payload must be valid UTF-8.
func JobOf(s *store.Spec) Job {
	return Job{
		Kind:        s.Kind,
		Queue:       s.Queue,
		Key:         s.Key,
		Priority:    s.Priority,
		Payload:     string(s.Payload),
		Meta:        string(s.Meta),
		Attempts:    s.Policy.Attempts,
		MaxStalls:   s.Policy.MaxStalls,
		Backoff:     s.Policy.Backoff,
		Timeout:     s.Policy.Timeout,
		Delay:       s.Delay,
		Expire:      s.Expire,
		Unique:      s.Unique.Name,
		UniqueFor:   s.Unique.Period,
		OnDuplicate: int(s.OnDuplicate),
		MaxWait:     s.MaxWait,
		Sequence:    s.Sequence,
		Urgent:      s.Urgent,
	}
}

// Spec returns the job as it was given.
func (j *Job) Spec() store.Spec {
	s := store.Spec{
		Body: store.Body{
			Kind:     j.Kind,
			Queue:    j.Queue,
			Key:      j.Key,
			Priority: j.Priority,
			Payload:  []byte(j.Payload),
			Policy: store.Policy{
				Attempts:  j.Attempts,
				MaxStalls: j.MaxStalls,
				Backoff:   j.Backoff,
				Timeout:   j.Timeout,
			},
		},
		Delay:       j.Delay,
		Expire:      j.Expire,
		Unique:      store.Unique{Name: j.Unique, Period: j.UniqueFor},
		OnDuplicate: store.OnDuplicate(j.OnDuplicate),
		MaxWait:     j.MaxWait,
		Sequence:    j.Sequence,
		Urgent:      j.Urgent,
	}
	if j.Meta != "" {
		s.Meta = []byte(j.Meta)
	}
	return s
}

// Entry says what became of one tick or, if Through is set, of every tick from Tick to Through.
// Times are Unix microseconds.
type Entry struct {
	Tick    int64  `json:"tick"`
	Through int64  `json:"through,omitzero"`
	Outcome string `json:"outcome,omitzero"` // empty until [Read] takes it from [store.Record.Receipt]
	Job     int64  `json:"job,omitzero"`
}

// The outcome of a tick is the name of a [store.Admission], or one of these.
const (
	Missed = "missed"
	Full   = "backlog_full"
)

const maxHistory = 10

// AddEntry appends to the history, and drops the oldest entry if the history is full. But it
// keeps the latest tick that got no job, however old that is.
func (r *Record) AddEntry(e Entry) {
	r.History = append(r.History, e)
	if len(r.History) <= maxHistory {
		return
	}
	skipped := func(e Entry) bool {
		return e.Outcome == Missed || e.Outcome == Full || e.Outcome == store.Skipped.String()
	}
	drop := 0
	if skipped(r.History[0]) && !slices.ContainsFunc(r.History[1:], skipped) {
		drop = 1
	}
	r.History = slices.Delete(r.History, drop, drop+1)
}

// LastTick returns the time of the history's last entry, or zero if it has none.
func (r *Record) LastTick() time.Time {
	if len(r.History) == 0 {
		return time.Time{}
	}
	last := r.History[len(r.History)-1]
	return time.UnixMicro(max(last.Tick, last.Through))
}

// Read decodes a schedule, and completes its latest history entry from the stored receipt. It
// returns an error that wraps [store.ErrNewerFormat] if this program is too old for the schedule.
func Read(s *store.Record) (*Record, error) {
	var r Record
	err := json.Unmarshal(s.Value, &r)
	if r.Format > extendedFormat { // A newer format may be the reason for err, so it is checked first.
		return nil, fmt.Errorf("schedule %q: %w", s.Name, store.ErrNewerFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("schedule %q is damaged: %w", s.Name, err)
	}
	if last := len(r.History) - 1; last >= 0 && r.History[last].Outcome == "" {
		r.History[last].Outcome = s.Receipt.Admission.String()
		r.History[last].Job = s.Receipt.ID
	}
	return &r, nil
}

// Bytes returns the record as it is stored.
func (r *Record) Bytes() []byte {
	r.Format = plainFormat
	if r.HasYears() || r.Job.HasOrder() {
		r.Format = extendedFormat
	}
	data, _ := json.Marshal(r) // Numbers and strings always encode.
	return data
}
