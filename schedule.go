package weir

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

const defaultScheduleWindow = 24 * time.Hour

// Schedule adds a job at each of its ticks. It is kept in the store, and any worker of
// that store fires it, whatever its queues. However many there are, a tick adds one job.
type Schedule struct {
	// Name identifies it, in up to 200 bytes.
	Name string
	// Cron gives the ticks: five fields such as "30 9 * * mon-fri", six with the seconds
	// first, a word such as "@daily", or an interval of a second or more, as in "@every 90s".
	// It can also be a line of Quartz or AWS EventBridge, which is stored as its equivalent.
	// One that could mean two things is refused.
	Cron string
	// Zone is the IANA name of the time zone that Cron is read in. The default is UTC.
	Zone string
	// Job is what to add. A [Delay] counts from the tick, and it cannot have an [At].
	// Middleware does not see it being added.
	Job Spec

	// Jitter delays each job by a random time below this.
	Jitter time.Duration
	// Missed is what to do about ticks that passed while no worker was up. The default is [MissedLatest].
	Missed Missed
	// Window is how far back [MissedAll] goes. The default is 24 hours.
	Window time.Duration
	// Overlap is what to do while the job of an earlier tick is unfinished. The default is [OverlapAllow].
	Overlap Overlap
}

// Missed says which of a schedule's missed ticks get a job.
type Missed string

// The policies for missed ticks.
const (
	MissedLatest Missed = cron.MissedLatest
	MissedAll    Missed = cron.MissedAll // within the schedule's Window
	MissedNone   Missed = cron.MissedNone
)

// Overlap says what a tick does while the job of an earlier one is unfinished.
type Overlap string

// The policies for overlaps. The last two give the jobs the [Unique] name "cron:" and the schedule's name.
const (
	OverlapAllow Overlap = schedule.OverlapAllow // add a job, which may run beside it
	OverlapSkip  Overlap = schedule.OverlapSkip  // add none
	OverlapWait  Overlap = schedule.OverlapWait  // add one that waits for it, as [Throttle] does
)

// SetSchedule creates or changes a schedule. If it is there already, just as given, this
// does nothing and reports false; so a program can set its schedules at each start.
// A change keeps it paused if it was, and keeps its next tick unless Cron or Zone is new.
// With a [Codec], sealing a payload that was stored plain or under an older secret is a change.
func (c *Client) SetSchedule(ctx context.Context, s Schedule) (changed bool, err error) {
	expression, zone, err := c.schedules.Translate(ctx, s.Name, s.Cron, s.Zone)
	if err != nil {
		return false, err
	}
	jobs, err := c.check([]Spec{s.Job})
	if err != nil {
		return false, err
	}
	if !jobs[0].At.IsZero() {
		return false, valid.Errorf("time", "a schedule's job cannot have one; give it a delay")
	}
	if err := c.checkScheduledLinks(ctx, &s.Job); err != nil {
		return false, err
	}
	if err := c.sealScheduled(ctx, &s, jobs); err != nil {
		return false, err
	}
	if s.Missed == MissedAll {
		s.Window = cmp.Or(s.Window, defaultScheduleWindow)
	}
	return c.schedules.Set(ctx, s.Name, cron.Definition{
		Cron:    expression,
		Zone:    cmp.Or(zone, "UTC"),
		Jitter:  s.Jitter,
		Missed:  string(cmp.Or(s.Missed, MissedLatest)),
		Window:  s.Window,
		Overlap: string(cmp.Or(s.Overlap, OverlapAllow)),
		Job:     cron.JobOf(&jobs[0]),
	})
}

// sealScheduled seals a schedule's job. If the schedule has the same payloads already,
// and they are not stale, it takes them as they are stored, so that nothing changes.
func (c *Client) sealScheduled(ctx context.Context, s *Schedule, jobs []store.Spec) error {
	if c.codec == nil || s.Job.isSealed {
		if err := c.checkSealedKeys(ctx, s.Name, jobs[0].Body); err != nil {
			return err
		}
	}
	if c.codec == nil {
		return c.sealJobs(ctx, []Spec{s.Job}, jobs)
	}
	if err := c.requireSealing(ctx, Tx{}); err != nil {
		return err
	}
	status, err := c.schedules.Get(ctx, s.Name)
	if err != nil && !errors.Is(err, ErrNoSchedule) {
		return err
	}
	if job := &jobs[0]; status.Record != nil {
		stored := status.Record.Job.Spec()
		opened, stale, err := c.openJob(ctx, stored.Body)
		isSame := opened.Key == job.Key && bytes.Equal(opened.Payload, job.Payload) && bytes.Equal(opened.Meta, job.Meta)
		if err == nil && isSame && !stale {
			job.Payload = stored.Payload
			job.Meta = stored.Meta
			return nil
		}
	}
	return c.sealJobs(ctx, []Spec{s.Job}, jobs)
}

// checkSealedKeys refuses to move a schedule's sealed payload to another key, under which it could not be opened.
func (c *Client) checkSealedKeys(ctx context.Context, name string, job store.Body) error {
	keys := keysOfSealed(job)
	if len(keys) == 0 {
		return nil
	}
	status, err := c.schedules.Get(ctx, name)
	if err != nil && !errors.Is(err, ErrNoSchedule) {
		return err
	}
	if status.Record == nil {
		return nil
	}
	for sealed, sealedFor := range keysOfSealed(status.Record.Job.Spec().Body) {
		if key, isKept := keys[sealed]; isKept && key != sealedFor {
			return valid.Errorf("key",
				"the payload is sealed for the key %q; give a new payload, or use a client with the codec",
				sealedFor)
		}
	}
	return nil
}

// PauseSchedule stops a schedule's ticks. Jobs that it has added go on.
func (c *Client) PauseSchedule(ctx context.Context, name string) error {
	return c.schedules.Pause(ctx, name)
}

// ResumeSchedule undoes [Client.PauseSchedule]. The ticks in between do not count as missed.
func (c *Client) ResumeSchedule(ctx context.Context, name string) error {
	return c.schedules.Resume(ctx, name)
}

// DeleteSchedule removes a schedule. Jobs that it has added go on.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	return c.schedules.Delete(ctx, name)
}

// RunSchedule adds a schedule's job for an extra tick, now, even if it is paused.
func (c *Client) RunSchedule(ctx context.Context, name string) (Receipt, error) {
	receipt, err := c.schedules.RunNow(ctx, name)
	if _, isFull := errors.AsType[store.FullError](err); isFull {
		return Receipt{}, fmt.Errorf("schedule %q: %w", name, explainRefusal(err))
	}
	if err != nil {
		return Receipt{}, err
	}
	return receiptOf(receipt), nil
}

// ScheduleInfo is a schedule as the store has it. Its JSON form is the one that the command line prints.
type ScheduleInfo struct {
	Schedule // with its defaults filled in
	Paused   bool
	// Next has its next three ticks, in its zone. The first is past if no worker has fired it yet.
	Next []time.Time
	// History tells of its latest ten ticks, oldest first. The latest that got no job is always among them.
	History []Tick
	// Error says why this program cannot fire the schedule, if it cannot: its record is damaged or
	// of a newer version, or its zone is unknown. Other fields may then be missing. The schedule
	// can still be paused and deleted.
	Error string
	// CodecError says why the job's payload is still sealed, if it is. That does not keep the schedule from firing.
	CodecError error
}

// Tick says what became of one of a schedule's ticks.
type Tick struct {
	At time.Time `json:"at"`
	// Outcome is that of the job's enqueue, [TickMissed] or [TickRefused].
	Outcome Outcome `json:"outcome"`
	// Job is the one that was added, or for which it was skipped.
	Job int64 `json:"job,string,omitzero"`
	// Through is the last of several that were missed together.
	Through time.Time `json:"through,omitzero"`
}

// The outcomes of a tick that led to no enqueue.
const (
	TickMissed  Outcome = cron.Missed // it passed while no worker was up
	TickRefused Outcome = cron.Full   // the backlog was at its cap
)

// Schedule returns the schedule with a name, or [ErrNoSchedule].
func (c *Client) Schedule(ctx context.Context, name string) (*ScheduleInfo, error) {
	status, err := c.schedules.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.scheduleInfoOf(ctx, status), nil
}

// Schedules yields all schedules, in order of name. An error ends the sequence.
// A schedule that cannot be read does not end it: see [ScheduleInfo.Error].
func (c *Client) Schedules(ctx context.Context) iter.Seq2[*ScheduleInfo, error] {
	return func(yield func(*ScheduleInfo, error) bool) {
		for status, err := range c.schedules.All(ctx) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(c.scheduleInfoOf(ctx, status), nil) {
				return
			}
		}
	}
}

func (c *Client) scheduleInfoOf(ctx context.Context, status schedule.Status) *ScheduleInfo {
	info := &ScheduleInfo{Paused: status.Paused, Next: status.Next}
	if status.Problem != nil {
		info.Error = status.Problem.Error()
	}
	record := status.Record
	if record == nil {
		info.Name = status.Name
		info.Job.job.Queue = status.Queue
		return info
	}

	info.Schedule = Schedule{
		Name:    status.Name,
		Cron:    record.Cron,
		Zone:    record.Zone,
		Job:     Spec{job: record.Job.Spec()},
		Jitter:  record.Jitter,
		Missed:  Missed(record.Missed),
		Window:  record.Window,
		Overlap: Overlap(record.Overlap),
	}
	if opened, _, err := c.openJob(ctx, info.Job.job.Body); err == nil {
		info.Job.job.Body = opened
	} else if errors.Is(err, ErrCodec) {
		info.Job.isSealed = true
		info.CodecError = err
	}
	for _, entry := range record.History {
		tick := Tick{At: time.UnixMicro(entry.Tick).In(status.Zone), Outcome: Outcome(entry.Outcome), Job: entry.Job}
		if entry.Through > entry.Tick {
			tick.Through = time.UnixMicro(entry.Through).In(status.Zone)
		}
		info.History = append(info.History, tick)
	}
	return info
}

// MarshalJSON writes durations as seconds, and a payload that is too deep as [JobInfo.MarshalJSON] does.
func (s ScheduleInfo) MarshalJSON() ([]byte, error) {
	var quoted []string
	payload, isQuoted := valid.Embed(s.Job.job.Payload)
	if isQuoted {
		quoted = []string{"payload"}
	}
	return marshal(struct {
		Name    string           `json:"name"`
		Cron    string           `json:"cron"`
		Zone    string           `json:"zone"`
		Job     scheduledJobJSON `json:"job"`
		Jitter  float64          `json:"jitter_seconds"`
		Missed  Missed           `json:"missed"`
		Window  float64          `json:"window_seconds,omitzero"`
		Overlap Overlap          `json:"overlap"`
		Paused  bool             `json:"paused"`
		Next    []time.Time      `json:"next"`
		History []Tick           `json:"history"`
		Error   string           `json:"error,omitzero"`
		Quoted  []string         `json:"quoted,omitempty"`
	}{
		Name:    s.Name,
		Cron:    s.Cron,
		Zone:    s.Zone,
		Job:     scheduledJobJSONOf(&s.Job.job, payload),
		Jitter:  s.Jitter.Seconds(),
		Missed:  s.Missed,
		Window:  s.Window.Seconds(),
		Overlap: s.Overlap,
		Paused:  s.Paused,
		Next:    orEmpty(s.Next),
		History: orEmpty(s.History),
		Error:   s.Error,
		Quoted:  quoted,
	})
}

// scheduledJobJSON is the JSON form of a schedule's job.
type scheduledJobJSON struct {
	Kind        string            `json:"kind"`
	Queue       string            `json:"queue"`
	Key         string            `json:"key"`
	Priority    int16             `json:"priority"`
	Payload     json.RawMessage   `json:"payload"`
	Meta        map[string]string `json:"meta,omitempty"`
	Sequence    string            `json:"sequence,omitzero"`
	Urgent      bool              `json:"urgent,omitzero"`
	Costs       map[string]int64  `json:"costs,omitempty"`
	MaxAttempts int               `json:"max_attempts"`
	MaxStalls   int               `json:"max_stalls"`
	Backoff     float64           `json:"backoff_seconds"`
	Timeout     float64           `json:"timeout_seconds,omitzero"`
	Delay       float64           `json:"delay_seconds,omitzero"`
	Expire      float64           `json:"expire_seconds,omitzero"`
	Unique      string            `json:"unique,omitzero"`
	OnDuplicate Duplicate         `json:"on_duplicate,omitzero"`
	UniqueFor   float64           `json:"unique_for_seconds,omitzero"`
	MaxWait     float64           `json:"max_wait_seconds,omitzero"`
	OnFailure   *scheduledJobJSON `json:"on_failure,omitempty"`
}

func scheduledJobJSONOf(job *store.Spec, payload json.RawMessage) scheduledJobJSON {
	var onDuplicate Duplicate
	if job.Unique.Name != "" {
		onDuplicate = duplicates[job.OnDuplicate]
	}
	var onFailure *scheduledJobJSON
	if links, _ := flow.LinksOf(&job.Body); links.OnFailure != nil { // Metadata is validated before it is stored.
		hook := links.OnFailure.Spec()
		onFailure = new(scheduledJobJSONOf(&hook, hook.Payload))
	}
	return scheduledJobJSON{
		Kind:        job.Kind,
		Queue:       job.Queue,
		Key:         job.Key,
		Priority:    job.Priority,
		Payload:     payload,
		Meta:        enqueue.DecodeMeta(job.Meta),
		Sequence:    job.Sequence,
		Urgent:      job.Urgent,
		Costs:       job.Costs(),
		MaxAttempts: job.Policy.Attempts,
		MaxStalls:   job.Policy.MaxStalls,
		Backoff:     job.Policy.Backoff.Seconds(),
		Timeout:     job.Policy.Timeout.Seconds(),
		Delay:       job.Delay.Seconds(),
		Expire:      job.Expire.Seconds(),
		Unique:      job.Unique.Name,
		OnDuplicate: onDuplicate,
		UniqueFor:   job.Unique.Period.Seconds(),
		MaxWait:     job.MaxWait.Seconds(),
		OnFailure:   onFailure,
	}
}
