package weir

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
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

	// Group is the group that the job is a member of, or "".
	Group string
	// FinalOf is set for a final job. It is the group as it was when its last member had ended.
	FinalOf *GroupInfo
	// Failure is set for a job that [OnFailure] has added. It is how the other job has ended,
	// with the first 1 KiB of its error.
	Failure *Ending

	client  *Client
	attempt worker.Attempt
	context runContext
	links   *flow.Links

	mu         sync.Mutex
	checkpoint []byte // plain
	result     []byte // as it is stored
	resultErr  error
	followUps  followUps
	journal    *steps.Journal // nil until a step needs it
}

// Progress is how far a job has come, in units of its own.
type Progress struct {
	Done  int64  `json:"done"`
	Total int64  `json:"total,omitempty"` // 0 if it is not known
	Note  string `json:"note,omitempty"`  // cut to 1 KiB
}

func (c *Client) newRun(ctx context.Context, attempt worker.Attempt, cache *metaCache) *Run {
	job := attempt.Job
	meta := cache.decode(&job.Body)
	run := &Run{
		ID:          job.ID,
		Kind:        job.Kind,
		Queue:       job.Queue,
		Key:         job.Key,
		Priority:    int(job.Priority),
		Payload:     job.Payload,
		Meta:        maps.Clone(meta.visible),
		Costs:       maps.Clone(meta.costs),
		Attempt:     job.Spent + 1,
		MaxAttempts: job.Policy.Attempts,
		Stalls:      job.Stalls,
		CreatedAt:   job.CreatedAt,
		Group:       meta.links.Group,
		FinalOf:     groupInfoOrNil(meta.links.FinalOf),
		Failure:     endingOrNil(meta.links.Failure),
		client:      c,
		attempt:     attempt,
		links:       &meta.links,
		checkpoint:  job.Checkpoint,
	}
	run.context = runContext{Context: ctx, run: run}
	run.Schedule = run.Meta[schedule.MetaName]
	if run.Schedule != "" {
		// If the application has put something else in that entry, Tick stays zero.
		run.Tick, _ = time.Parse(time.RFC3339Nano, run.Meta[schedule.MetaTick])
	}
	return run
}

// openInputs opens the job's payload and checkpoint, before any of the application's code sees the run.
func (r *Run) openInputs() error {
	var payloadErr, checkpointErr error
	r.Payload, payloadErr = r.client.open(&r.context, "payload", r.Key, r.Payload)
	r.checkpoint, checkpointErr = r.client.open(&r.context, "checkpoint", r.Key, r.checkpoint)
	return cmp.Or(payloadErr, checkpointErr)
}

// seal returns a result or a checkpoint as it is to be stored. It works after the run's context has ended too.
func (r *Run) seal(field string, plain []byte) ([]byte, error) {
	return r.client.seal(r.lasting(), field, r.attempt.Job.Key, plain, MaxResult)
}

// lasting returns a context for sealing, which has the run's values and does not end.
func (r *Run) lasting() context.Context {
	if r.client.codec == nil {
		return &r.context // Nothing will look at it, and this saves an allocation.
	}
	return context.WithoutCancel(&r.context)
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
	stored, err := r.seal("checkpoint", data)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.checkpoint = data
	saved := r.attempt.SaveCheckpoint(stored)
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
// a MarshalJSON method or of a [Codec] is retried like any other.
func (r *Run) SetResult(v any) error {
	_, stored, err := r.encodeResult(v)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result = stored
	r.resultErr = err
	return r.resultErr
}

// SetCost says what this run has really cost in a named limit, in place of the job's [Cost]. When the run ends,
// the difference is charged to the limit's rates, or refunded. A cost below 0 counts as 0.
func (r *Run) SetCost(limit string, n int) {
	r.attempt.CorrectCost(limit, min(max(0, int64(n)), store.MaxCost))
}

// CompleteIn makes the job's success part of tx, with the result and the [Run.Then]
// jobs that it has by now. So the handler's writes and the outcome commit together or not at
// all, and those writes take effect once however often the job runs.
//
// After an error, roll tx back. Otherwise commit it, and return the commit's
// error. Once tx has committed the job has succeeded, whatever the handler returns.
func (r *Run) CompleteIn(ctx context.Context, tx Tx) error {
	success, err := r.outcome(nil)
	if err != nil {
		return err
	}
	if err := checkTx(tx); err != nil {
		return err
	}
	if success.Post != nil {
		if err := r.client.flows.Require(ctx, tx); err != nil {
			return err
		}
	}
	if err := r.attempt.CompleteIn(ctx, tx, success); err != nil {
		return fmt.Errorf("complete job %d: %w", r.ID, err)
	}
	return nil
}

// outcome returns what the run has come to, given what its handler has returned.
func (r *Run) outcome(err error) (worker.Success, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.journal != nil {
		if delay, parks := r.journal.Parks(err); parks {
			return worker.Success{}, worker.Directive(store.Park, delay, cmp.Or(err, ErrParked))
		}
	}
	if err := cmp.Or(err, r.resultErr, r.followUps.err); err != nil {
		return worker.Success{}, err
	}
	post, err := r.followUps.post(r)
	return worker.Success{Result: r.result, Post: post}, err
}

// conclude is like outcome, for a handler that has returned for good.
func (r *Run) conclude(ctx context.Context, err error) (worker.Success, error) {
	success, err := r.outcome(err)
	if err == nil && success.Post != nil {
		err = r.client.flows.Require(context.WithoutCancel(ctx), Tx{})
	}
	if err != nil && r.attempt.FailsForGood(ctx, err) {
		r.steps().Fail(err)
	}
	return success, err
}

// encodeResult is for a value that a handler has made. The error is [Permanent], unless it may not recur.
func (r *Run) encodeResult(v any) (plain, stored []byte, err error) {
	plain, err = encodeOutput("result", v)
	if err == nil {
		stored, err = r.seal("result", plain)
	}
	if _, isRetryable := errors.AsType[methodError](err); isRetryable {
		return nil, nil, err
	}
	return plain, stored, permanentUnlessCodec(err)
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
