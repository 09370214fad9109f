package remote

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

// enqueueOrdered adds jobs of which some are in a sequence or urgent.
func (e *engine) enqueueOrdered(ctx context.Context, jobs []store.Spec) ([]store.Receipt, error) {
	if !e.facts.NeedsTickets {
		return wire.EnqueueOrdered.Make(ctx, e.postOrdered, jobs)
	}
	added, err := wire.EnqueueOrderedWithTickets.Make(ctx, e.postOrdered, jobs)
	e.tickets.keepAll(added)
	return added.Receipts, err
}

// postOrdered is postJobs for a call that a server of format 1 lacks. It explains that server's refusal.
func (e *engine) postOrdered(ctx context.Context, name string, body []byte) ([]byte, error) {
	reply, err := e.postJobs(ctx, name, body)
	if isNoRoute(err) {
		return nil, fmt.Errorf("the server is too old for %s; upgrade it first", upgrade.OrderFeature)
	}
	return reply, err
}
