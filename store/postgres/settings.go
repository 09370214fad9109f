package postgres

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) ConfigureQueue(ctx context.Context, queue string, c store.QueueChange) error {
	keep := c.Retention
	return e.change(ctx, e.shared, call("configure_queue", version(), queue, c.Paused, int64(keep.Keep), int64(keep.KeepFailed), keep.KeepCount))
}

func (e *engine) ConfigureKey(ctx context.Context, queue, key string, c store.KeyChange) error {
	return e.change(ctx, e.shared, call("configure_key", version(), e.now(), queue, key, c.Paused, int64(c.Weight)))
}
