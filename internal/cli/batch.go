package cli

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/input"
)

// A batch is large enough to make the cost of a commit small, and small enough
// not to keep workers from the store for long.
const (
	batchRecords = 5000
	batchBytes   = 4 << 20
	batchWait    = 50 * time.Millisecond // for more records, after its first
)

// A record is the job for one record of the input, or else what is wrong with it.
type record struct {
	line  int
	spec  weir.Spec
	fault error
}

// A source turns the input into batches of records. It reads ahead of whoever
// receives them, by a bounded amount.
type source struct {
	reader *input.Reader
	kind   weir.Kind[json.RawMessage]
	keyed  bool
	named  bool

	// end is why the input ended: io.EOF, or an error. It and the reader may be
	// used once the batches have run out, unless their context has ended.
	end error
}

// batches starts the reading. A read cannot be called off, so after ctx has
// ended a goroutine may stay blocked in one until the process exits.
func (s *source) batches(ctx context.Context) <-chan []record {
	records, batches := make(chan record, 32), make(chan []record)
	go pump(ctx, records, s.next)
	go pump(ctx, batches, func() ([]record, bool) { return gather(records) })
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
		return record{line: bad.Line, fault: bad.Err}, true
	}
	if err != nil {
		s.end = err
		return record{}, false
	}
	spec := s.kind.Spec(r.Payload)
	if s.keyed {
		spec = spec.With(weir.Key(r.Key))
	}
	if s.named {
		spec = spec.With(weir.Unique(r.Unique))
	}
	return record{r.Line, spec, spec.Err()}, true
}

// gather returns the next batch, or false if there are no more records.
func gather(records <-chan record) (batch []record, ok bool) {
	var overdue <-chan time.Time
	for size := 0; len(batch) < batchRecords && size < batchBytes; {
		select {
		case r, more := <-records:
			if !more {
				return batch, len(batch) > 0
			}
			if batch == nil {
				overdue = time.After(batchWait)
			}
			batch, size = append(batch, r), size+len(r.spec.Payload())
		case <-overdue:
			return batch, true
		}
	}
	return batch, true
}
