package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) ConfigureQueue(ctx context.Context, name string, change store.QueueChange) error {
	return e.writer.write(ctx, func(t *txn) {
		q := t.queue(name)
		q.settings, q.work = q.settings.With(change), true
	})
}

func (e *engine) ConfigureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	return e.writer.write(ctx, func(t *txn) {
		s := t.keySettings(queue, key).With(change)
		if s == store.DefaultKeySettings {
			t.exec("delete_key", args{"queue": queue, "key": key})
		} else {
			t.exec("put_key", args{"queue": queue, "key": key, "weight": int64(s.Weight), "paused": s.Paused})
		}
		for _, l := range t.findLanes("lanes_of_key", queue, args{"key": key}) {
			l.tier.Configure(&l.Lane, s.Weight, s.Paused)
		}
		t.queue(queue).work = true
	})
}
