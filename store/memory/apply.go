package memory

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Apply(
	ctx context.Context, action store.Action, ids []int64, states []store.State,
) (done []int64, err error) {
	err = e.atomically(ctx, func() error {
		for _, id := range ids {
			j := e.jobs[id]
			if !e.canApply(action, j, states) {
				continue
			}
			switch action {
			case store.RetryJob, store.RestartJob:
				e.retry(j, action == store.RestartJob)
			case store.CancelJob:
				e.move(j, j.Cancel)
			case store.DeleteJob:
				e.remove(j, 0) // unlike a pruned job, a deleted job does not keep its name
			case store.UrgeJob:
				if !j.Urgent {
					e.move(j, j.Urge)
				}
			}
			done = append(done, id)
		}
		e.giveTurns()
		return nil
	})
	return done, err
}

func (e *engine) Retryable(ctx context.Context, ids []int64) (allowed []int64, err error) {
	err = e.atomically(ctx, func() error {
		for _, id := range ids {
			if e.canApply(store.RetryJob, e.jobs[id], nil) {
				allowed = append(allowed, id)
			}
		}
		return nil
	})
	return allowed, err
}

// canApply reports whether Apply acts on a job. j is nil if the job is missing.
func (e *engine) canApply(action store.Action, j *job, states []store.State) bool {
	if j == nil || !action.Accepts(j.State, states) {
		return false
	}
	return !action.IsRetry() || (!j.IsHeld() && e.nameAllowsRetry(j))
}

// retry retries a job, or restarts it.
func (e *engine) retry(j *job, restart bool) {
	transition := j.Retry
	if restart {
		transition = j.Restart
	}
	if restart || j.State == store.Succeeded {
		j.startAfresh()
	}
	isHeld := j.State.Final() && j.hasTag(store.HoldOnRetry)
	e.move(j, func(now time.Time) []store.Event {
		events := transition(now)
		if isHeld {
			j.Hold()
		}
		return events
	})
}
