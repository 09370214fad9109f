package remote

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
)

// EnforcesQuotas says that the server keeps tenants within their caps on backlogs.
func (*engine) EnforcesQuotas() {}

// Format implements [store.Versioned].
func (e *engine) Format(ctx context.Context) (store.Format, error) {
	format, err := wire.Format.Make(ctx, e.post, wire.None{})
	if isNoRoute(err) { // A server of format 1 lacks the call.
		return store.Format{Version: 1, Oldest: 1}, nil
	}
	return format, err
}

func isNoRoute(err error) bool {
	p, ok := errors.AsType[*problem.Problem](err)
	return ok && p.Code == "no_route"
}
