package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/dispatch"
)

// outcome returns how a run has ended, or the zero Outcome if it has not. j is nil if the run has taken no steps.
func (c *call) outcome(ctx context.Context, u *JobUpdate, job *claim, j *journal) store.Outcome {
	switch u.Status {
	case statusSucceeded, statusParked:
		if j != nil {
			if delay, parks := j.Parks(steps.ErrParked); parks {
				return store.Outcome{Verdict: store.Park, Delay: min(delay, valid.MaxDuration)}
			}
		}
		if u.Status == statusParked {
			return failedAttempt(job, errors.New("the worker has parked the job, but its journal has no step that waits"))
		}
		return c.success(ctx, u, job)
	case statusFailed:
		return u.failure(job.retryState())
	case statusSnoozed:
		if u.WholeKey {
			return store.Outcome{Verdict: store.SnoozeKey, Delay: u.delay()}
		}
		return store.Outcome{Verdict: store.Snooze, Delay: u.delay()}
	case statusInterrupted:
		return dispatch.Interruption(job.retryState())
	case statusUnstarted:
		return store.Outcome{Verdict: store.Release}
	default:
		return store.Outcome{}
	}
}

// success fails the job if what it leaves cannot be stored. Refusing the request would hurt the worker's other jobs.
func (c *call) success(ctx context.Context, u *JobUpdate, job *claim) store.Outcome {
	result, err := c.lease.readOutput("result", u.Result)
	if err != nil {
		return failedJob(err)
	}
	post, err := c.followUps(ctx, u.Then, job)
	if err != nil {
		return failedJob(fmt.Errorf("add follow-up jobs: %w", err))
	}
	if post != nil {
		if err := c.host.Flows().Require(ctx, store.Tx{}); err != nil {
			return failedAttempt(job, err)
		}
	}
	return store.Outcome{Verdict: store.Succeed, Result: result, Post: post}
}

// followUps returns the post that adds a run's follow-up jobs, or nil if it has none.
func (c *call) followUps(ctx context.Context, sent NewJobs, job *claim) (*store.Post, error) {
	text, err := c.lease.readValue("then", sent.RawMessage)
	if err != nil || text == nil {
		return nil, err
	}
	jobs, err := c.host.Later(ctx, job.Key, text)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	return flow.Then(job.Key, job.Group, jobs)
}

func (u *JobUpdate) failure(job *store.Claim) store.Outcome {
	text := valid.ErrorText(cmp.Or(u.Error, "the worker gave no reason"))
	switch {
	case u.Permanent || job.LastAttempt():
		return store.Outcome{Verdict: store.Fail, Error: text}
	case u.Delay != nil:
		return store.Outcome{Verdict: store.Retry, Error: text, Delay: u.delay()}
	default:
		return store.Outcome{Verdict: store.Retry, Error: text, Delay: min(dispatch.Backoff(job), valid.MaxDuration)}
	}
}

// failedAttempt returns the outcome of a run that the relay itself ends, as if the worker had reported err.
func failedAttempt(c *claim, err error) store.Outcome {
	update := JobUpdate{Error: err.Error()}
	return update.failure(c.retryState())
}

// failedJob is failedAttempt for an error that would recur.
func failedJob(err error) store.Outcome {
	return store.Outcome{Verdict: store.Fail, Error: valid.ErrorText(err.Error())}
}

// delay returns the delay that the worker has asked for, or else 0.
func (u *JobUpdate) delay() time.Duration {
	if u.Delay == nil {
		return 0
	}
	return max(0, duration(*u.Delay))
}

// ran returns how long a job has run. Only its worker can tell if it was prefetched.
func (u *JobUpdate) ran(job *claim) time.Duration {
	switch {
	case u.Status == statusWaiting, u.Status == statusUnstarted:
		return 0
	case u.Ran == nil:
		return job.age()
	default:
		return min(max(0, duration(*u.Ran)), valid.MaxDuration/4)
	}
}

// duration converts seconds, to no more than a store accepts.
func duration(seconds float64) time.Duration {
	limit := valid.MaxDuration.Seconds()
	return time.Duration(min(max(-limit, seconds), limit) * float64(time.Second))
}
