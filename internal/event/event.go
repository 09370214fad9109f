// Package event reports what a process does to jobs. Each event goes to three places: the
// log, the queue's activity that the dashboard charts, and the application's OnEvent hook.
package event

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// Type says what happened to a job. Package weir documents each type for users.
type Type string

// The types of event.
const (
	Enqueued    Type = "enqueued"
	Started     Type = "started"
	Succeeded   Type = "succeeded"
	Retrying    Type = "retrying"
	Snoozed     Type = "snoozed"
	Parked      Type = "parked"
	Interrupted Type = "interrupted"
	Stalled     Type = "stalled"
	Lost        Type = "lost"
	Failed      Type = "failed"
	Cancelled   Type = "cancelled"
	Expired     Type = "expired"
)

// Event is one thing that happened to a job.
type Event struct {
	Type  Type
	ID    int64
	Kind  string
	Queue string
	Key   string

	// The other fields are set for the start and the end of a run.
	Attempt int           // counted from 1
	Waited  time.Duration // from when the job fell due until it started
	Ran     time.Duration
	Delay   time.Duration // until the next run
	Err     error
}

// New returns an event for the job with the given id.
func New(t Type, id int64, job *store.Body) Event {
	return Event{Type: t, ID: id, Kind: job.Kind, Queue: job.Queue, Key: job.Key}
}
