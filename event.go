package weir

import (
	"time"

	"github.com/weir/weir/internal/event"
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
	EventParked      EventType = "parked"      // its handler waits in [Sleep], [Receive] or [Call]
	EventInterrupted EventType = "interrupted" // by a shutdown; the job is ready again
	EventStalled     EventType = "stalled"     // it had started, and its worker's lease ran out
	EventLost        EventType = "lost"        // the run ended too late to count; not kept in the history
	EventFailed      EventType = "failed"
	EventCancelled   EventType = "cancelled"
	EventExpired     EventType = "expired"
	EventReplaced    EventType = "replaced" // by a later job with its [Unique] name; only in the history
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

// adaptHook returns a hook for package event that calls the application's. It returns nil for nil.
func adaptHook(onEvent func(Event)) func(event.Event) {
	if onEvent == nil {
		return nil
	}
	return func(e event.Event) {
		onEvent(Event{
			Type:    EventType(e.Type),
			ID:      e.ID,
			Kind:    e.Kind,
			Queue:   e.Queue,
			Key:     e.Key,
			Attempt: e.Attempt,
			Waited:  e.Waited,
			Ran:     e.Ran,
			Delay:   e.Delay,
			Err:     e.Err,
		})
	}
}
