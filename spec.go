package weir

import (
	"encoding/json"

	"github.com/weir/weir/internal/store"
)

// Spec describes a job to be added. [Kind.Spec] makes one. It is a value:
// copies do not affect each other.
type Spec struct {
	job store.Spec
	err error
}

// With returns the spec with more options applied.
func (s Spec) With(options ...Option) Spec {
	for _, o := range options {
		if s.err == nil && o.apply != nil {
			s.job, s.err = o.apply(s.job)
		}
	}
	return s
}

// Err returns the [*InvalidError] that adding the job would, or nil. It does
// not check the payload's size, since that limit is the client's.
func (s Spec) Err() error {
	if s.err == nil && s.job.Kind == "" {
		return invalid("kind", "it is empty; make kinds with Define, and specs with Kind.Spec")
	}
	if s.err == nil && s.job.Unique.Name != "" && s.job.MaxWait > 0 && s.job.OnDuplicate != store.Replace {
		return invalid("max wait", "it is for a job that replaces its duplicates")
	}
	return s.err
}

// Kind returns the name of the job's kind.
func (s Spec) Kind() string { return s.job.Kind }

// Queue returns the job's queue.
func (s Spec) Queue() string { return s.job.Queue }

// Key returns the job's key.
func (s Spec) Key() string { return s.job.Key }

// Payload returns the job's arguments as they will be stored. Do not change it.
func (s Spec) Payload() json.RawMessage { return s.job.Payload }
