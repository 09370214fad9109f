package weir

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir/weir/internal/store"
)

// EventType says what happened to a job.
type EventType string

// The types of event. More may be added.
const (
	EventEnqueued    EventType = "enqueued"
	EventStarted     EventType = "started" // not kept in a job's history
	EventSucceeded   EventType = "succeeded"
	EventRetrying    EventType = "retrying" // an attempt failed, and another will follow
	EventSnoozed     EventType = "snoozed"
	EventInterrupted EventType = "interrupted" // by a shutdown; the job is ready again
	EventStalled     EventType = "stalled"     // it had started, and its worker's lease ran out
	EventLost        EventType = "lost"        // this worker's run came too late to count; not kept in the history
	EventFailed      EventType = "failed"
	EventCancelled   EventType = "cancelled"
	EventExpired     EventType = "expired"
	EventReplaced    EventType = "replaced" // cancelled by a later job with its [Unique] name; only in the history
	EventRetried     EventType = "retried"  // by [Client.Retry]; only in the history
)

// Event tells [Config.OnEvent] what this process has done to a job. The end of
// a run is told once the store has recorded it. A stall is told by whichever
// worker found it.
type Event struct {
	Type  EventType
	ID    int64
	Kind  string
	Queue string
	Key   string

	// Set for the start and the end of a run.
	Attempt int           // from 1
	Waited  time.Duration // from being due until the start
	Ran     time.Duration // at the end
	Delay   time.Duration // until the next run, after a snooze or a failed attempt
	Err     error
}

// emit completes an event, and gives it to the log, the queue's history and the hook.
func (c *Client) emit(t EventType, id int64, job *store.Body, e Event) {
	e.Type, e.ID, e.Kind, e.Queue, e.Key = t, id, job.Kind, job.Queue, job.Key
	switch t {
	case EventFailed:
		c.log(slog.LevelError, "job failed", &e)
	case EventRetrying:
		c.log(slog.LevelWarn, "job will be retried", &e)
	case EventStalled:
		c.log(slog.LevelWarn, "job stalled", &e)
	}
	c.activity.Add(store.EventType(t), e.Queue, e.Key, e.Waited, e.Ran)
	if c.config.OnEvent != nil {
		c.config.OnEvent(e)
	}
}

func (c *Client) log(level slog.Level, message string, e *Event) {
	attrs := []slog.Attr{slog.Int64("id", e.ID), slog.String("kind", e.Kind)}
	if e.Key != "" {
		attrs = append(attrs, slog.String("key", e.Key))
	}
	if e.Attempt > 0 {
		attrs = append(attrs, slog.Int("attempt", e.Attempt))
	}
	if e.Delay > 0 {
		attrs = append(attrs, slog.Duration("in", e.Delay.Round(time.Millisecond)))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", errorText(e.Err)))
	}
	c.config.Logger.LogAttrs(context.Background(), level, message, attrs...)
}
