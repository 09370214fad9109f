package runs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/store"
)

// A command's output travels through the store, so that it survives its worker and reaches the owner from any
// machine. A success has it as its result, and a failure as its checkpoint. What does not fit there is stored in
// parts while the command runs. Each part is the payload of a job that never runs, in a queue beside the run's.
const (
	outputSuffix = ".output"
	partKind     = kindPrefix + "output"
	partSize     = 512 << 10
	// maxRest bounds what is not in a part. Two streams of this size fit a result even if every byte needs an escape.
	maxRest = 64 << 10
)

var errOutputLost = errors.New("its output is no longer in the store")

// storedOutput is the form of any output but a short standard output alone. That is stored as plain text,
// as "weir work" stores it.
type storedOutput struct {
	Stdout *storedStream `json:"$stdout,omitempty"`
	Stderr *storedStream `json:"$stderr,omitempty"`
	// Unfinished is set if the command left a process that could still write. "weir work" puts the output here.
	Unfinished json.RawMessage `json:"$unfinished,omitempty"`
}

// A storedStream is a number of parts, and then the rest.
type storedStream struct {
	Name  string          `json:"name,omitempty"` // random, so that no two attempts mix their parts
	Parts int             `json:"parts,omitempty"`
	Rest  json.RawMessage `json:"rest"`
}

func (s *storedStream) partName(index int) string { return fmt.Sprintf("%s-%d", s.Name, index) }

// A Capture takes the output of one attempt.
type Capture struct {
	stdout, stderr streamWriter
}

// NewCapture returns a Capture for a job of a run. It stores parts for as long as ctx lasts. If it cannot store one,
// it calls failed and discards the rest.
func NewCapture(ctx context.Context, c *weir.Client, run string, failed func(error)) *Capture {
	w := streamWriter{ctx: ctx, client: c, queue: run + outputSuffix, failed: failed}
	return &Capture{stdout: w, stderr: w}
}

// Stdout returns the writer for the command's standard output. It never fails.
func (c *Capture) Stdout() io.Writer { return &c.stdout }

// Stderr is the same for its standard error.
func (c *Capture) Stderr() io.Writer { return &c.stderr }

// Finish returns the job's result or checkpoint. unfinished says that the standard output may be incomplete.
func (c *Capture) Finish(unfinished bool) (json.RawMessage, error) {
	for _, w := range []*streamWriter{&c.stdout, &c.stderr} {
		if len(w.buffer) > maxRest {
			w.storePart()
		}
		if w.err != nil {
			return nil, w.err
		}
		w.Rest = exactjson.Text(w.buffer)
	}
	if !unfinished && c.stdout.Parts == 0 && c.stderr.Parts == 0 && len(c.stderr.buffer) == 0 {
		return c.stdout.Rest, nil
	}
	output := storedOutput{Stdout: &c.stdout.storedStream, Stderr: &c.stderr.storedStream}
	if unfinished {
		output.Unfinished = exactjson.Text(nil)
	}
	return json.Marshal(output)
}

type streamWriter struct {
	storedStream
	ctx    context.Context
	client *weir.Client
	queue  string
	failed func(error)

	buffer []byte
	err    error
}

func (w *streamWriter) Write(b []byte) (int, error) {
	for left := b; len(left) > 0 && w.err == nil; {
		n := min(len(left), partSize-len(w.buffer))
		w.buffer = append(w.buffer, left[:n]...)
		left = left[n:]
		if len(w.buffer) == partSize {
			w.storePart()
		}
	}
	return len(b), nil
}

// storePart empties the buffer into the next part. A part's unique name makes it safe to send twice.
func (w *streamWriter) storePart() {
	if w.Name == "" {
		w.Name = rand.Text()
	}
	part := weir.Define[[]byte](partKind).Spec(w.buffer,
		weir.Queue(w.queue), weir.Unique(w.partName(w.Parts)), weir.Delay(keepFor), weir.Expire(time.Microsecond))
	err := persist(w.ctx, func() error {
		_, err := w.client.Enqueue(w.ctx, part)
		return err
	})
	w.Parts++
	w.buffer = w.buffer[:0]
	if err != nil {
		w.err = fmt.Errorf("cannot store the command's output: %w", err)
		w.failed(w.err)
	}
}

// parseOutput reads a result or a checkpoint. One that another sort of worker has stored is a line of JSON.
func parseOutput(data json.RawMessage) (output storedOutput) {
	if len(data) == 0 || string(data) == "null" {
		return storedOutput{}
	}
	if data[0] != '{' || json.Unmarshal(data, &output) != nil {
		output = storedOutput{}
	}
	switch {
	case output.Stdout != nil:
	case output.Unfinished != nil:
		output.Stdout = &storedStream{Rest: output.Unfinished}
	default:
		output.Stdout = &storedStream{Rest: data}
	}
	return output
}

// copyStream writes a stream, which may be nil, to w.
func (r *Run) copyStream(ctx context.Context, w io.Writer, stream *storedStream) error {
	if stream == nil {
		return nil
	}
	for index := range stream.Parts {
		part, err := r.readPart(ctx, stream.partName(index))
		if err != nil {
			return err
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	rest, isText := exactjson.ParseText(stream.Rest)
	if !isText {
		rest = string(stream.Rest) + "\n"
	}
	if rest == "" {
		return nil
	}
	_, err := io.WriteString(w, rest)
	return err
}

func (r *Run) readPart(ctx context.Context, name string) (part []byte, _ error) {
	jobs, err := r.list(ctx, store.Filter{Queues: []string{r.Name + outputSuffix}, Name: name, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 || json.Unmarshal(jobs[0].Payload, &part) != nil {
		return nil, errOutputLost
	}
	return part, nil
}

// list returns all the jobs that match a filter.
func (r *Run) list(ctx context.Context, filter store.Filter) (all []store.Job, _ error) {
	err := persist(ctx, func() error {
		all = nil
		for jobs, err := range store.Pages(ctx, r.Store, filter) {
			if err != nil {
				return err
			}
			all = append(all, jobs...)
		}
		return nil
	})
	return all, err
}
