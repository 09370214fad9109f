// Package private lends the server what package weir does for a handler and does not export, so that a handler in
// another language gets the same. Package weir sets the functions. They take and return its types as any, since
// it imports this package.
package private

import (
	"context"

	"github.com/weir/weir/internal/flow"
)

var (
	// Later has a *weir.Client check a []weir.Spec of jobs that are to be added later on behalf of a key.
	Later func(ctx context.Context, client any, key string, specs any) ([]flow.Job, error)

	// GroupInfo returns a group as a *weir.GroupInfo, which is nil if the group is.
	GroupInfo func(group *flow.Group) any
)
