package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) ConfigureQueue(ctx context.Context, name string, change store.QueueChange) error {
	err := e.writer.write(ctx, func(t *txn) {
		q := t.queue(name)
		q.settings = q.settings.With(change)
		q.notifyWork = true
		q.Adjust(q.settings.Limits.Rate, t.nowMicros())
		t.grantMissingPermits(q)
		if change.ShareTime != nil {
			t.putShareJobs(name, q.settings.ShareJobs)
		}
	})
	if err != nil || !change.ReachesKeys() {
		return err
	}
	return e.recomputeAllKeys(ctx, name)
}

func (t *txn) putShareJobs(queue string, sharesJobs bool) {
	if sharesJobs {
		t.exec("share_jobs", args{"queue": queue})
	} else {
		t.exec("share_time", args{"queue": queue})
	}
}

// queuesThatShareJobs returns the queues that have [store.QueueSettings.ShareJobs] set, in order.
// It also works on a file that has yet to be migrated.
func (t *txn) queuesThatShareJobs() []string {
	if t.format().Version == 1 {
		return nil
	}
	return column[string](t.session, "queues_that_share_jobs", nil)
}

// recomputeAllKeys applies a queue's new defaults to its keys. It works in batches,
// so that other writers get in between.
func (e *engine) recomputeAllKeys(ctx context.Context, queue string) error {
	const batchSize = store.MaxSweep
	from := ""
	for {
		var keys []string // a batch, and the first key of the next batch
		err := e.writer.write(ctx, func(t *txn) {
			keys = column[string](t.session, "keys_from", args{"queue": queue, "key": from, "limit": batchSize + 1})
			for _, key := range keys[:min(len(keys), batchSize)] {
				t.markDirty(t.key(queue, key))
			}
		})
		if err != nil || len(keys) <= batchSize {
			return err
		}
		from = keys[batchSize]
	}
}

func (e *engine) ConfigureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	return e.writer.write(ctx, func(t *txn) {
		q := t.queue(queue)
		k := t.key(queue, key)
		neededPermits := q.settings.NeedsPermits(&k.KeySettings)

		q.limitedKeys.count(k.Limits, -1)
		k.Configure(change)
		q.limitedKeys.count(k.Limits, +1)

		t.markDirty(k)
		q.notifyWork = true
		if !neededPermits && q.settings.NeedsPermits(&k.KeySettings) {
			t.grantMissingPermits(q)
		}
	})
}
