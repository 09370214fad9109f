package bench

import (
	"iter"
	"strconv"
	"time"
)

const batchSize = 1000

// Job is a benchmark's job. Its JSON form is its payload.
type Job struct {
	N     int           `json:"n"`
	Sleep time.Duration `json:"sleep,omitempty"` // how long it is to run
	Since time.Time     `json:"since,omitzero"`  // if set, its wait is timed from then
	Trace bool          `json:"trace,omitempty"` // its start and end are recorded
	Pad   string        `json:"pad,omitempty"`   // makes the payload bigger

	ID   int64     `json:"-"` // set for a handler
	Key  string    `json:"-"`
	Kind int       `json:"-"` // the index of its kind, for adding it: see [Work.Kinds]
	Due  time.Time `json:"-"` // the zero value means now
}

// Plain returns the job whose payload is {"n":123}.
func Plain() Job { return Job{N: 123} }

// Key returns the name of the key with the given index in a [Backlog].
func Key(index int) string { return "key-" + strconv.Itoa(index) }

// Backlog yields n copies of job in batches of 1,000, assigned round-robin to the given number of keys.
// A batch is valid only until the next is yielded.
func Backlog(job Job, n, keys int) iter.Seq[[]Job] {
	return func(yield func([]Job) bool) {
		batch := make([]Job, 0, batchSize)
		for i := range n {
			job.Key = Key(i % keys)
			batch = append(batch, job)
			if len(batch) < batchSize && i < n-1 {
				continue
			}
			if !yield(batch) {
				return
			}
			batch = batch[:0]
		}
	}
}
