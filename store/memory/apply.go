package memory

import (
	"context"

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
			case store.RetryJob:
				e.move(j, j.Retry)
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
	return action != store.RetryJob || e.nameAllowsRetry(j)
}
