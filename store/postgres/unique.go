package postgres

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Holders(ctx context.Context, name store.Path) (ids []int64, err error) {
	err = e.row(ctx, e.poolFor(ctx, false), call("holder_ids", version(), name.Queue, name.Key, name.Name), &ids)
	return ids, err
}
