package postgres

import "context"

func (e *engine) Holder(ctx context.Context, queue, key, name string) (id int64, err error) {
	err = e.row(ctx, e.shared, call("holder", version(), queue, key, name), &id)
	return id, err
}
