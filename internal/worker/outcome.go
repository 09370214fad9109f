package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/dispatch"
)

// ErrTimeout is the cause with which a handler's context ends when the job's timeout has passed.
var ErrTimeout = errors.New("the job timed out")

// Directive returns an error with which a handler says what is to become of its job. It may be wrapped.
func Directive(verdict store.Verdict, delay time.Duration, err error) error {
	return &directive{verdict: verdict, delay: delay, err: err}
}

// SnoozeLimit returns an error that snoozes a job, and with it every user of a named limit.
func SnoozeLimit(limit string, delay time.Duration, err error) error {
	return &directive{verdict: store.Snooze, delay: delay, limit: limit, err: err}
}

type directive struct {
	limit   string // the named limit that a snooze extends to, or ""
	verdict store.Verdict
	delay   time.Duration
	err     error
}

func (d *directive) Error() string { return d.err.Error() }
func (d *directive) Unwrap() error { return d.err }

// Verdict lets package weirotel tell a snooze from a failure.
func (d *directive) Verdict() store.Verdict { return d.verdict }

// ending is how a run ended. The store is sent the outcome, and the event is reported once that is recorded.
type ending struct {
	outcome store.Outcome
	event   event.Type
	err     error

	snoozedLimit string // the named limit to snooze for the outcome's delay, or ""
}

// judge says what a handler's error means for its job. cause is why the handler's context had ended, or nil.
func judge(job *store.Claim, err, cause error) ending {
	switch {
	case err == nil:
		return ending{outcome: store.Outcome{Verdict: store.Succeed}, event: event.Succeeded}
	case errors.Is(cause, dispatch.ErrCancelled):
		return ending{outcome: store.Outcome{Verdict: store.Interrupt}, event: event.Cancelled}
	case errors.Is(err, dispatch.ErrNotStarted):
		return ending{outcome: store.Outcome{Verdict: store.Release}, event: event.Interrupted}
	case errors.Is(cause, dispatch.ErrShutdown), errors.Is(err, dispatch.ErrInterrupted):
		return judgeInterruption(job)
	case errors.Is(cause, ErrTimeout):
		return judgeError(job, timeoutError(job.Policy.Timeout, err))
	default:
		return judgeError(job, err)
	}
}

// judgeInterruption hands a job back after a shutdown, unless the job must not run twice.
func judgeInterruption(job *store.Claim) ending {
	outcome := dispatch.Interruption(job)
	if outcome.Verdict == store.Fail {
		return failure(errors.New(outcome.Error))
	}
	return ending{outcome: store.Outcome{Verdict: store.Interrupt}, event: event.Interrupted}
}

// judgeError follows the error's directive. An error without one is retried after the job's backoff.
func judgeError(job *store.Claim, err error) ending {
	d, found := errors.AsType[*directive](err)
	if !found {
		d = &directive{verdict: store.Retry, delay: dispatch.Backoff(job)}
	}
	delay := min(max(0, d.delay), valid.MaxDuration)
	switch {
	case d.verdict == store.Snooze, d.verdict == store.SnoozeKey:
		return ending{outcome: store.Outcome{Verdict: d.verdict, Delay: delay}, event: event.Snoozed, snoozedLimit: d.limit}
	case d.verdict == store.Park:
		return ending{outcome: store.Outcome{Verdict: store.Park, Delay: delay}, event: event.Parked}
	case d.verdict == store.Fail, job.LastAttempt():
		return failure(err)
	default:
		outcome := store.Outcome{Verdict: store.Retry, Delay: delay, Error: errorText(err)}
		return ending{outcome: outcome, event: event.Retrying, err: err}
	}
}

func failure(err error) ending {
	outcome := store.Outcome{Verdict: store.Fail, Error: errorText(err)}
	return ending{outcome: outcome, event: event.Failed, err: err}
}

func timeoutError(timeout time.Duration, err error) error {
	if errors.Is(err, ErrTimeout) {
		return fmt.Errorf("%w (timeout %v)", err, timeout)
	}
	return fmt.Errorf("%w (timeout %v): %w", ErrTimeout, timeout, err)
}

// errorText returns an error's text as a store can keep it. It survives an Error method that panics.
func errorText(err error) string { return valid.ErrorText(hook.Text(err)) }
