package postgres

import "context"

// This file has the calls that are about a key in all queues.

func (e *engine) KeyBacklogs(ctx context.Context, keys []string) (waiting []int, err error) {
	err = e.row(ctx, e.poolFor(ctx, false), call("key_backlogs", version(), keys), &waiting)
	return waiting, err
}

func (e *engine) ForgetKey(ctx context.Context, key string) (forgotten bool, err error) {
	if err := e.change(ctx, e.shared, call("forget_key", version(), e.now(), key), &forgotten); err != nil {
		return false, err
	}
	return forgotten, nil
}
