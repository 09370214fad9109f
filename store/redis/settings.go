package redis

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) ConfigureQueue(ctx context.Context, queue string, c store.QueueChange) error {
	keep := c.Retention
	return e.ofQueue(queue).configure(ctx, queue, false, c.Paused, unlessZero(keep.Keep), unlessZero(keep.KeepFailed), unlessZero(int64(keep.KeepCount)))
}

func (e *engine) ConfigureKey(ctx context.Context, queue, key string, c store.KeyChange) error {
	return e.ofQueue(queue).configure(ctx, queue, true, c.Paused, key, unlessZero(c.Weight))
}

func (p *partition) configure(ctx context.Context, queue string, ofKey bool, paused *bool, rest ...any) error {
	var pause any = ""
	if paused != nil {
		pause = *paused
	}
	_, err := p.run(ctx, p.call("configure", queue, ofKey, pause).add(rest...))
	return err
}

func unlessZero[N ~int64](n N) any {
	if n == 0 {
		return ""
	}
	return int64(n)
}
