package weir

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Step calls f, and records its result before it returns. In a later run of the job it returns that result, and
// does not call f. So f runs again only if it has failed, or if its worker was lost before the result was recorded.
// ctx must come from the handler's.
//
// Steps are found by name, so a deploy can add, remove or reorder them. They may run side by side. A name that is used
// twice in one run fails the job. A result follows the rules of [Run.SetResult], and is returned as it decodes, also
// in the first run. A job can have 1,000 steps of all types, whose results take up to 16 MiB together.
func Step[T any](ctx context.Context, name string, f func(ctx context.Context) (T, error)) (T, error) {
	return runStep(ctx, Tx{}, name, f)
}

// StepIn is [Step] for an f that writes in tx. The step is recorded if and when tx commits, so those writes take
// effect once however often the job runs. After an error, roll tx back. Otherwise commit it, and return from the
// handler if that fails.
func StepIn[T any](ctx context.Context, tx Tx, name string, f func(ctx context.Context) (T, error)) (T, error) {
	if err := checkTx(tx); err != nil {
		var zero T
		return zero, err
	}
	return runStep(ctx, tx, name, f)
}

func runStep[T any](ctx context.Context, tx Tx, name string, f func(ctx context.Context) (T, error)) (T, error) {
	return inRun[T](ctx, name, func(r *Run) ([]byte, error) {
		var plain []byte // stays nil if an earlier run has recorded the step
		stored, err := r.steps().Step(ctx, tx, name, func() (stored []byte, err error) {
			result, err := f(ctx)
			if err == nil {
				plain, stored, err = r.encodeResult(result)
			}
			return stored, err
		})
		if err != nil || plain != nil {
			return plain, err
		}
		return r.openStep(ctx, name, nil, stored)
	})
}

// Sleep is a step that is over once d has passed since the job first came to it. Until then it returns [ErrParked],
// which the handler must return. The job is then parked: it is [Scheduled], holds no slot, spends no attempt and is in
// no backlog. When it is woken its handler runs again from the top, so all that must not be repeated
// belongs in a [Step].
func Sleep(ctx context.Context, name string, d time.Duration) error {
	_, err := inRun[struct{}](ctx, name, func(r *Run) ([]byte, error) { return nil, r.steps().Sleep(ctx, name, d) })
	return err
}

// Receive is a step that returns the value of the signal with its name: see [Client.Signal]. Until that comes,
// it parks the job as [Sleep] does. Once the timeout has passed it returns [ErrNoSignal], in every later
// run too. A timeout of 0 is none.
func Receive[T any](ctx context.Context, name string, timeout time.Duration) (T, error) {
	return inRun[T](ctx, name, func(r *Run) ([]byte, error) {
		value, err := r.steps().Receive(ctx, name, timeout)
		if errors.Is(err, ErrNoSignal) {
			return nil, Permanent(err)
		}
		if err != nil {
			return nil, err
		}
		return r.openStep(ctx, name, nil, value)
	})
}

// Call is a step that adds a child job, exactly once, and returns its result. Until the child has ended, it parks
// the job as [Sleep] does. If the child does not succeed, the error is a [*JobError], and [Permanent].
//
// A child with no key gets this job's. No cap on a backlog refuses it, and it does not pass through [Middleware].
// It is cancelled if this job is cancelled, is deleted or expires. To run children side by
// side, make all the calls and return their errors joined.
func Call[T any](ctx context.Context, name string, child Spec) (T, error) {
	return inRun[T](ctx, name, func(r *Run) ([]byte, error) {
		jobs, err := r.client.later(r.lasting(), r.attempt.Job.Key, []Spec{child})
		if err != nil {
			return nil, permanentUnlessCodec(fmt.Errorf("call %q: %w", name, err))
		}
		ending, err := r.steps().Call(ctx, name, new(jobs[0].Spec()))
		if err != nil {
			return nil, err
		}
		if ending.State != store.Succeeded {
			failed := &JobError{Job: &JobInfo{ID: ending.ID, State: State(ending.State), Error: ending.Error}}
			return nil, Permanent(fmt.Errorf("call %q: %w", name, failed))
		}
		return r.openStep(ctx, name, ending.Key, ending.Result)
	})
}

// openStep opens the result of a step. otherKey is nil unless a job of another key has made it.
func (r *Run) openStep(ctx context.Context, name string, otherKey *string, stored []byte) ([]byte, error) {
	plain, err := r.client.open(ctx, "result", *cmp.Or(otherKey, &r.attempt.Job.Key), stored)
	if err != nil {
		return nil, fmt.Errorf("step %q: %w", name, err)
	}
	return plain, nil
}

// inRun takes a step in the run that ctx comes from, and decodes its result.
func inRun[T any](ctx context.Context, name string, step func(*Run) ([]byte, error)) (T, error) {
	var result T
	run, isInRun := ctx.Value(runKey{}).(*Run)
	if !isInRun {
		return result, Permanent(fmt.Errorf("step %q: its context does not come from a handler's", name))
	}
	data, err := step(run)
	if _, isMisuse := errors.AsType[steps.MisuseError](err); isMisuse {
		err = Permanent(err)
	}
	if err == nil && data != nil {
		if misfit := decode(data, &result); misfit != nil {
			err = fmt.Errorf("step %q: its result does not fit %T: %w", name, result, misfit)
		}
	}
	if err != nil {
		run.steps().Returned(name, err)
	}
	return result, err
}

func (r *Run) steps() *steps.Journal {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.journal == nil {
		r.journal = steps.NewJournal(r.client.store, r.client.flows, &r.attempt.Job.Claim, r.attempt)
	}
	return r.journal
}

// Signal gives a job the value that its [Receive] of that name returns, and wakes it. A signal that comes
// before the wait, or while the job runs, is kept. The value can take 64 KiB as JSON.
//
// A job takes one signal of each name, and sending the same one again does nothing. Signal returns [ErrWrongState] if
// the job has ended, if its wait has timed out, or if it has had another value under that name.
func (c *Client) Signal(ctx context.Context, id int64, name string, value any) error {
	data, err := encode("signal", value)
	if err == nil {
		err = c.flows.Require(ctx, Tx{})
	}
	if err == nil {
		err = c.signal(ctx, id, name, data)
	}
	if err != nil {
		return fmt.Errorf("send %q to job %d: %w", name, id, err)
	}
	return nil
}

// signal seals a signal for its job's key, and sends it.
func (c *Client) signal(ctx context.Context, id int64, name string, plain []byte) error {
	if err := valid.Value("signal", plain, steps.MaxSignal); err != nil {
		return err
	}
	var job store.Job
	var err error
	if c.codec != nil {
		job, _, err = c.store.Get(ctx, id)
		if err != nil {
			return err
		}
	}
	stored, err := c.seal(ctx, "signal", job.Key, plain, steps.MaxSignal)
	if err != nil {
		return err
	}
	refusal := steps.Signal(ctx, c.store, id, name, stored)
	if c.codec == nil || !errors.Is(refusal, ErrWrongState) {
		return refusal
	}

	// The store compares bytes. So to repeat a signal is to send it as it was sealed the first time.
	earlier, err := steps.ReadSignal(ctx, c.store, id, name)
	if err != nil || earlier == nil {
		return cmp.Or(err, refusal)
	}
	isRepeat, err := c.opensAlike(ctx, "signal", job.Key, earlier, stored)
	if !isRepeat {
		return cmp.Or(err, refusal)
	}
	return steps.Signal(ctx, c.store, id, name, earlier)
}

// StepType says which function a step is from.
type StepType string

// The types of step.
const (
	TypeStep    StepType = "step"
	TypeSleep   StepType = "sleep"
	TypeReceive StepType = "receive"
	TypeCall    StepType = "call"
)

// StepInfo is a step that a job has recorded. A zero time means "not yet" or "never".
type StepInfo struct {
	Name       string          `json:"name"`
	Type       StepType        `json:"type"`
	StartedAt  time.Time       `json:"started_at"`
	FinishedAt time.Time       `json:"finished_at,omitzero"`
	Until      time.Time       `json:"until,omitzero"` // when a sleep ends, or a wait for a signal times out
	Child      int64           `json:"child,string,omitzero"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      string          `json:"error,omitempty"` // of a wait that has timed out, or a child that has not succeeded
}

// addAttachments fills in a job's steps and signals, and the jobs that it waits for by their labels.
func (c *Client) addAttachments(ctx context.Context, info *JobInfo, job *store.Job) error {
	attachments, now, err := flow.ReadAttachments(ctx, c.store, job.ID)
	if err != nil {
		return err
	}
	info.After = attachments.Awaited(&flow.Links{After: info.After})

	var recorded []steps.Step
	recorded, info.Signals = steps.Describe(attachments, now)
	for _, s := range recorded {
		result := json.RawMessage(s.Result)
		err := c.reveal(ctx, fmt.Sprintf("result of step %q", s.Name), *cmp.Or(s.Key, &job.Key), &result)
		info.CodecError = cmp.Or(info.CodecError, err)
		info.Steps = append(info.Steps, StepInfo{
			Name:       s.Name,
			Type:       StepType(s.Type),
			StartedAt:  s.StartedAt,
			FinishedAt: s.FinishedAt,
			Until:      s.Until,
			Child:      s.Child,
			Result:     result,
			Error:      s.Error,
		})
	}
	return nil
}

// stepReasons says which steps a parked job waits in.
func stepReasons(job *JobInfo, now time.Time) (reasons []Reason) {
	for _, step := range job.Steps {
		isOver := !step.FinishedAt.IsZero() || (!step.Until.IsZero() && !step.Until.After(now))
		if !job.Parked || isOver {
			continue
		}
		var reason Reason
		switch {
		case step.Type == TypeSleep:
			reason = timedReason(CauseSleep, fmt.Sprintf("it sleeps in step %q for another", step.Name), step.Until, now)
		case step.Type == TypeCall && step.Child == 0:
			reason = Reason{Cause: CauseChild, Text: fmt.Sprintf("it waits in step %q for its child to be added", step.Name)}
		case step.Type == TypeCall:
			reason = Reason{Cause: CauseChild, Text: fmt.Sprintf("it waits in step %q for job %d", step.Name, step.Child)}
		case step.Until.IsZero():
			reason = Reason{Cause: CauseSignal, Text: fmt.Sprintf("it waits for the signal %q", step.Name)}
		default:
			text := fmt.Sprintf("it waits for the signal %q, for up to another", step.Name)
			reason = timedReason(CauseSignal, text, step.Until, now)
		}
		reason.Step = step.Name
		reason.Job = step.Child
		reasons = append(reasons, reason)
	}
	return reasons
}
