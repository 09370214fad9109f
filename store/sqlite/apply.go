package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	var done []int64
	do := func(t *txn) { done = t.apply(action, ids, states) }
	if action == store.DeleteJob {
		do = overwriting(do)
	}
	if err := e.writer.write(ctx, do); err != nil {
		return nil, err
	}
	return done, nil
}

func (t *txn) apply(action store.Action, ids []int64, states []store.State) (done []int64) {
	jobs := t.load(ids)
	for _, id := range ids {
		j := jobs[id]
		if !t.canApply(action, j, states) {
			continue
		}
		switch action {
		case store.RetryJob:
			t.move(j, j.Retry)
		case store.CancelJob:
			t.move(j, j.Cancel)
		case store.DeleteJob:
			t.remove(j)
		case store.UrgeJob:
			if !j.Urgent {
				t.move(j, j.Urge)
				t.putOptions(j)
			}
		}
		done = append(done, id)
	}
	t.giveTurns()
	return done
}

func (e *engine) Retryable(ctx context.Context, ids []int64) (allowed []int64, err error) {
	err = e.read(ctx, func(t *txn) {
		allowed = nil
		jobs := t.load(ids)
		for _, id := range ids {
			if t.canApply(store.RetryJob, jobs[id], nil) {
				allowed = append(allowed, id)
			}
		}
	})
	return allowed, err
}

// canApply reports whether Apply acts on a job. j is nil if the job is missing.
func (t *txn) canApply(action store.Action, j *store.Job, states []store.State) bool {
	if j == nil || !action.Accepts(j.State, states) {
		return false
	}
	return action != store.RetryJob || t.nameAllowsRetry(j)
}
