package sqlite

import (
	"context"
	"slices"
	"time"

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
	var tags map[int64][]store.Tag
	if action.IsRetry() {
		tags = t.tagsOf(ids, store.HoldOnRetry)
	}
	for _, id := range ids {
		j := jobs[id]
		if !t.canApply(action, j, states) {
			continue
		}
		switch action {
		case store.RetryJob, store.RestartJob:
			t.retry(j, action == store.RestartJob, tags[id])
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
	if action == store.DeleteJob {
		t.eraseTags(done)
	}
	t.giveTurns()
	return done
}

// retry retries a job that has these tags, or restarts it.
func (t *txn) retry(j *store.Job, restart bool, tags []store.Tag) {
	transition := j.Retry
	if restart {
		transition = j.Restart
	}
	if startsAfresh := restart || j.State == store.Succeeded; startsAfresh {
		t.execForIDs("delete_reports", []int64{j.ID}, args{})
		t.exec("delete_passing_attachments", args{"id": j.ID, "lasting": store.LastingPrefix})
	}
	holds := func(tag store.Tag) bool { return tag.Flags&store.HoldOnRetry != 0 }
	isHeld := j.State.Final() && slices.ContainsFunc(tags, holds)
	t.move(j, func(now time.Time) []store.Event {
		events := transition(now)
		if isHeld {
			j.Hold()
		}
		return events
	})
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
	return !action.IsRetry() || (!j.IsHeld() && t.nameAllowsRetry(j))
}
