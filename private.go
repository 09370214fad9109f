package weir

import (
	"context"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/private"
)

func init() {
	private.Later = func(_ context.Context, client any, key string, specs any) ([]flow.Job, error) {
		return client.(*Client).later(key, specs.([]Spec))
	}
	private.GroupInfo = func(group *flow.Group) any { return groupInfoOrNil(group) }
}
