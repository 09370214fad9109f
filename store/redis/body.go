package redis

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
)

// A body is the part of a job that never changes. The scripts read it too. It has these fields:
//
//	the time of creation, which the script that adds the job puts in front
//	the queue and a NUL
//	the priority, plus priorityBias
//	the key and a NUL
//	the kind, left empty if it equals the queue, and a NUL
//	a byte of flags
//	with flagOwnPolicy: max stalls, attempts, backoff and timeout, in POLICY_SIZE bytes (lua/lib/status.lua)
//	with flagNamed: the unique name, a NUL, and the name's period
//	with flagLarge: the size of the content, which is stored apart; otherwise the content itself
//
// The content is the payload. With flagMeta, the size of the metadata and the metadata come before it.
const (
	flagOwnPolicy = 1 << iota
	flagMeta
	flagNamed
	flagLarge
)

// priorityBias makes a priority unsigned, so that packed priorities sort as text.
const priorityBias = 1 << 15

// maxInline is the most content that a body holds. It keeps a script that only looks at jobs from copying large
// payloads.
const maxInline = 2048

func isLarge(body *store.Body) bool { return len(body.Meta)+len(body.Payload) > maxInline }

// appendBody appends a body without its time of creation. If the job is large, it returns the content separately.
func appendBody(b []byte, spec *store.Spec) (extended, largeContent []byte) {
	body := &spec.Body
	b = appendName(b, body.Queue)
	b = appendPacked(b, int64(body.Priority)+priorityBias, prioritySize)
	b = appendName(b, body.Key)
	if body.Kind == body.Queue {
		b = appendName(b, "")
	} else {
		b = appendName(b, body.Kind)
	}
	flagsAt := len(b)
	b = append(b, 0)

	if policy := body.Policy; policy != store.DefaultPolicy {
		b[flagsAt] |= flagOwnPolicy
		b = appendPacked(b, int64(policy.MaxStalls), countSize)
		b = appendPacked(b, int64(policy.Attempts), countSize)
		b = appendPacked(b, int64(policy.Backoff), durationSize)
		b = appendPacked(b, int64(policy.Timeout), durationSize)
	}
	if unique := spec.Unique; unique.Name != "" {
		b[flagsAt] |= flagNamed
		b = appendName(b, unique.Name)
		b = appendPacked(b, unique.Period.Microseconds(), numberSize)
	}
	if len(body.Meta) > 0 {
		b[flagsAt] |= flagMeta
	}
	if !isLarge(body) {
		return appendContent(b, body), nil
	}
	b[flagsAt] |= flagLarge
	largeContent = appendContent(nil, body)
	return appendPacked(b, int64(len(largeContent)), countSize), largeContent
}

func appendContent(b []byte, body *store.Body) []byte {
	if len(body.Meta) > 0 {
		b = appendSized(b, body.Meta)
	}
	return append(b, body.Payload...)
}

// readBody reads a stored body into job. If the job is large and largeContent is "", the job gets no metadata and no
// payload.
func readBody(job *store.Job, stored, largeContent packed) {
	job.CreatedAt = stored.time()
	job.Queue = stored.name()
	job.Priority = int16(stored.uint(prioritySize) - priorityBias)
	job.Key = stored.name()
	job.Kind = cmp.Or(stored.name(), job.Queue)
	flags := stored.uint(1)

	job.Policy = store.DefaultPolicy
	if flags&flagOwnPolicy != 0 {
		job.Policy = store.Policy{
			MaxStalls: stored.count(),
			Attempts:  stored.count(),
			Backoff:   time.Duration(stored.uint(durationSize)),
			Timeout:   time.Duration(stored.uint(durationSize)),
		}
	}
	if flags&flagNamed != 0 {
		job.Unique.Name = store.PlainName(stored.name())
		job.Unique.Period = stored.micros()
	}

	content := stored
	if flags&flagLarge != 0 {
		content = largeContent
	}
	if flags&flagMeta != 0 {
		size := content.count()
		job.Meta = bytesOf(content.take(size))
	}
	job.Payload = bytesOf(string(content))
}

// keyOf returns the key in a stored body.
func keyOf(stored packed) string {
	stored.take(numberSize) // the time of creation
	stored.name()           // the queue
	stored.take(prioritySize)
	return stored.name()
}
