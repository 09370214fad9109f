package weir

import (
	"context"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/private"
)

func init() {
	private.Later = func(ctx context.Context, client any, key string, specs any) ([]flow.Job, error) {
		return client.(*Client).later(ctx, key, specs.([]Spec))
	}
	private.GroupInfo = func(group *flow.Group) any { return groupInfoOrNil(group) }
}
