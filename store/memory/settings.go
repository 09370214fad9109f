package memory

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) ConfigureQueue(ctx context.Context, name string, change store.QueueChange) error {
	return e.atomically(ctx, func() error {
		q := e.queue(name)
		q.settings = q.settings.With(change)
		e.hint(store.Notice{Topic: store.Work, Queue: name})
		return nil
	})
}

func (e *engine) ConfigureKey(ctx context.Context, name, key string, change store.KeyChange) error {
	return e.atomically(ctx, func() error {
		q := e.queue(name)
		settings := q.key(key).With(change)
		q.keys[key] = settings
		if settings == store.DefaultKeySettings {
			delete(q.keys, key)
		}
		q.configure(key, settings)
		e.hint(store.Notice{Topic: store.Work, Queue: name})
		return nil
	})
}
