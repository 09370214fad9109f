package weir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker"
)

// Job is what a handler is given: a run, and its arguments.
type Job[T any] struct {
	*Run
	Args T
}

// Run is one run of a job. Only a worker makes one; package weirtest runs a
// handler for a test. Its methods are safe for concurrent use.
type Run struct {
	ID          int64
	Kind        string
	Queue       string
	Key         string
	Priority    int
	Payload     json.RawMessage
	Meta        map[string]string
	Costs       map[string]int64 // by the name of a limit: see [Cost]
	Attempt     int              // from 1
	MaxAttempts int
	Stalls      int // so far
	CreatedAt   time.Time

	// For a job of a [Schedule]: its name, and the time that the tick was meant for.
	Schedule string
	Tick     time.Time

	attempt worker.Attempt

	mu         sync.Mutex
	checkpoint []byte
	result     []byte
	resultErr  error
}

// Progress is how far a job has come, in units of its own.
type Progress struct {
	Done  int64  `json:"done"`
	Total int64  `json:"total,omitempty"` // 0 if it is not known
	Note  string `json:"note,omitempty"`  // cut to 1 KiB
}

func newRun(attempt worker.Attempt) *Run {
	job := attempt.Job
	run := &Run{
		ID:          job.ID,
		Kind:        job.Kind,
		Queue:       job.Queue,
		Key:         job.Key,
		Priority:    int(job.Priority),
		Payload:     job.Payload,
		Meta:        enqueue.DecodeMeta(job.Meta),
		Costs:       job.Costs(),
		Attempt:     job.Spent + 1,
		MaxAttempts: job.Policy.Attempts,
		Stalls:      job.Stalls,
		CreatedAt:   job.CreatedAt,
		attempt:     attempt,
		checkpoint:  job.Checkpoint,
	}
	run.Schedule = run.Meta[schedule.MetaName]
	if run.Schedule != "" {
		// If the application has put something else in that entry, Tick stays zero.
		run.Tick, _ = time.Parse(time.RFC3339Nano, run.Meta[schedule.MetaTick])
	}
	return run
}

// DueIn returns how long it is until the job is due. That is 0 unless [Worker.Ahead] has let it start early.
func (r *Run) DueIn() time.Duration {
	job := r.attempt.Job
	return max(0, job.DueIn-time.Since(job.Arrived))
}

// Report makes p the job's progress, within about 100 ms. It does not block,
// and only the latest report is stored, so it can be called often.
func (r *Run) Report(p Progress) {
	p.Note = valid.Text(p.Note, valid.MaxNote)
	data, _ := marshal(p) // numbers and valid text cannot fail
	r.attempt.ReportProgress(data)
}

// Checkpoint stores v as JSON, for [Run.Restore] in a later run, and returns
// once it is durable. It can take up to [MaxResult] bytes.
//
// If ctx ends first, v is still stored along with the outcome. So a handler that
// is being shut down can save its place, and ignore the error.
func (r *Run) Checkpoint(ctx context.Context, v any) error {
	data, err := encodeOutput("checkpoint", v)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.checkpoint = data
	saved := r.attempt.SaveCheckpoint(data)
	r.mu.Unlock()
	select {
	case err = <-saved:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("save a checkpoint: %w", err)
	}
	return nil
}

// Restore decodes the job's latest checkpoint into v. If there is none it
// leaves v as it is, and reports false.
func (r *Run) Restore(v any) (found bool, err error) {
	r.mu.Lock()
	data := r.checkpoint
	r.mu.Unlock()
	if data == nil {
		return false, nil
	}
	if err := decode(data, v); err != nil {
		return false, fmt.Errorf("the checkpoint does not fit %T: %w", v, err)
	}
	return true, nil
}

// SetResult makes v, as JSON, the job's result if this run succeeds. A handler
// can end with "return job.SetResult(v)". An error counts even if it is ignored. It is
// [Permanent] if v is not a value that [Define] allows, or passes [MaxResult]. The error of
// a MarshalJSON method is retried like any other.
func (r *Run) SetResult(v any) error {
	data, err := encodeOutput("result", v)
	if _, isRetryable := errors.AsType[methodError](err); !isRetryable {
		err = Permanent(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result = data
	r.resultErr = err
	return r.resultErr
}

// SetCost says what this run has really cost in a named limit, in place of the job's [Cost]. When the run ends,
// the difference is charged to the limit's rates, or refunded. A cost below 0 counts as 0.
func (r *Run) SetCost(limit string, n int) {
	r.attempt.CorrectCost(limit, min(max(0, int64(n)), store.MaxCost))
}

// CompleteIn makes the job's success part of tx, with the result that has been
// set by now. So the handler's writes and the outcome commit together or not at
// all, and those writes take effect once however often the job runs.
//
// After an error, roll tx back. Otherwise commit it, and return the commit's
// error. Once tx has committed the job has succeeded, whatever the handler returns.
func (r *Run) CompleteIn(ctx context.Context, tx Tx) error {
	result, err := r.output()
	if err != nil {
		return err
	}
	if err := checkTx(tx); err != nil {
		return err
	}
	if err := r.attempt.CompleteIn(ctx, tx, result); err != nil {
		return fmt.Errorf("complete job %d: %w", r.ID, err)
	}
	return nil
}

// output returns what [Run.SetResult] has been given, or its error.
func (r *Run) output() (result []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result, r.resultErr
}

func encodeOutput(field string, v any) ([]byte, error) {
	data, err := encode(field, v)
	if err != nil {
		return nil, err
	}
	if err := valid.Size(field, data, MaxResult); err != nil {
		return nil, err
	}
	return data, nil
}

// Snooze is for a handler to return. The job runs again after d, with no attempt spent.
func Snooze(d time.Duration) error {
	return worker.Directive(store.Snooze, d, fmt.Errorf("snoozed for %v", d))
}

// SnoozeKey is for a handler to return when an outside service has told the job's
// tenant to slow down. None of the key's jobs in this queue is claimed for d, by any
// worker. The job then goes first, with no attempt spent. [Client.ResumeKey] ends it early.
func SnoozeKey(d time.Duration) error {
	return worker.Directive(store.SnoozeKey, d, fmt.Errorf("snoozed its key for %v", d))
}

// SnoozeLimit is for a handler to return when the outside service behind a named limit has told it to slow down.
// No job of any queue that uses the limit starts for d, on any worker. The job then runs again, with no attempt
// spent. A longer snooze of the limit, and any pause, stay as they are.
func SnoozeLimit(limit string, d time.Duration) error {
	return worker.SnoozeLimit(limit, d, fmt.Errorf("snoozed limit %q for %v", limit, d))
}

// RetryAfter is for a handler to return. The attempt fails with err, and the
// wait for the next one is d, in place of the job's [Backoff].
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("asked to be retried after %v", d)
	}
	return worker.Directive(store.Retry, d, err)
}

// Permanent is for a handler to return. The job fails with err, and gets no
// further attempt. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return worker.Directive(store.Fail, 0, err)
}
