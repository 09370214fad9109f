package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/input"
	"github.com/weir/weir/internal/store/valid"
)

// These bound a batch. It is large enough to make the cost of its commit small, and small enough
// not to keep workers from the store for long.
const (
	batchRecords = 5000
	batchBytes   = 4 << 20
	batchWait    = 50 * time.Millisecond // how long the first record waits for more
)

// A record is the job for one record of the input. If the record is bad, err says why.
type record struct {
	line   int
	spec   weir.Spec
	unique string // the job's unique name, if it has one
	err    error
}

// A source turns the input into batches of records. It reads ahead of whoever
// receives them, by a bounded amount.
type source struct {
	reader *input.Reader
	kind   weir.Kind[json.RawMessage]
	keyed  bool // each job takes its key from a field
	named  bool // each job takes its unique name from a field

	// end is why the input ended: io.EOF, or an error. The reading goroutine owns end and reader. Others may
	// use them only after the channel of batches has closed, and only if its context has not ended.
	end error
}

// batches starts reading. A read cannot be cancelled, so after ctx has ended
// a goroutine may stay blocked in a read until the process exits.
func (s *source) batches(ctx context.Context) <-chan []record {
	records := make(chan record, 32)
	batches := make(chan []record)
	go pump(ctx, records, s.next)
	go pump(ctx, batches, func() ([]record, bool) { return collectBatch(records) })
	return batches
}

// pump sends what next returns until that reports false or ctx ends, and closes out.
func pump[T any](ctx context.Context, out chan<- T, next func() (T, bool)) {
	defer close(out)
	for v, ok := next(); ok; v, ok = next() {
		select {
		case out <- v:
		case <-ctx.Done():
			return
		}
	}
}

func (s *source) next() (record, bool) {
	r, err := s.reader.Next()
	if bad, ok := errors.AsType[*input.RecordError](err); ok && bad.Resumable {
		return record{line: bad.Line, err: bad.Err}, true
	}
	if err != nil {
		s.end = err
		return record{}, false
	}
	spec := s.kind.Spec(r.Payload)
	if s.keyed {
		spec = spec.With(weir.Key(r.Key))
	}
	if r.Sequence != "" {
		spec = spec.With(weir.Sequence(nameFromField(r.Sequence)))
	}
	var unique string
	if s.named {
		unique = nameFromField(r.Unique)
		spec = spec.With(weir.Unique(unique))
	}
	return record{line: r.Line, spec: spec, unique: unique, err: spec.Err()}, true
}

// nameFromField returns a field's value, or its hash if the value is not a valid name, for example a very long path.
func nameFromField(value string) string {
	if valid.Name("unique name", value) == nil {
		return value
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(value)))
}

// finish prints the reader's notes, and returns nil if the source came to the end of the input.
func (s *source) finish(c *console) error {
	for _, note := range s.reader.Notes() {
		c.say("note: %s", note)
	}
	if errors.Is(s.end, io.EOF) {
		return nil
	}
	return s.end
}

// each calls handle with every batch in order, until ctx ends or handle fails.
// It returns nil if it came to the end of the input.
func (s *source) each(ctx context.Context, c *console, handle func([]record) error) error {
	batches := s.batches(ctx)
	for {
		var batch []record
		select {
		case batch = <-batches:
		case <-ctx.Done():
		}
		// The same Ctrl-C may have killed the producer in the middle of a line.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if batch == nil {
			return s.finish(c)
		}
		if err := handle(batch); err != nil {
			return err
		}
	}
}

// collectBatch returns the next batch, or false if there are no more records.
func collectBatch(records <-chan record) (batch []record, ok bool) {
	var deadline <-chan time.Time // nil until the first record has come
	size := 0
	for len(batch) < batchRecords && size < batchBytes {
		select {
		case r, more := <-records:
			if !more {
				return batch, len(batch) > 0
			}
			if batch == nil {
				deadline = time.After(batchWait)
			}
			batch = append(batch, r)
			size += len(r.spec.Payload())
		case <-deadline:
			return batch, true
		}
	}
	return batch, true
}
