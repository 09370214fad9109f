package runs

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

// exchangeInterval is the least time between two exchanges of a worker that has jobs in hand.
const exchangeInterval = 20 * time.Millisecond

// Paced returns s for one worker that runs commands.
//
// A worker reports each outcome as soon as it can. With commands of a millisecond that is a commit for every one or
// two, which costs as much as starting them. Spacing the exchanges lets outcomes share a commit.
func Paced(s weir.Store, log *slog.Logger) weir.Store {
	inner := store.Of(s)
	return store.NewHandle(&pacedStore{Store: inner, flows: flow.ServiceOf(inner, event.NewReporter(log, nil))})
}

// A pacedStore needs no lock, since a worker makes one exchange at a time.
type pacedStore struct {
	store.Store
	flows  flow.Service
	nextAt time.Time
	// isPrefetching says that the latest claim took jobs ahead of the free slots, so a wait keeps no job from starting.
	isPrefetching bool
}

func (p *pacedStore) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	isSlotWaiting := slices.ContainsFunc(req.Wants, func(w store.Want) bool { return w.Slots > 0 })
	if p.isPrefetching && len(req.Outcomes) > 0 && !isSlotWaiting && !req.Close {
		sleep(ctx, time.Until(p.nextAt))
	}
	p.nextAt = time.Now().Add(exchangeInterval)
	reply, err := p.Store.Exchange(ctx, req)
	if err != nil {
		return reply, err
	}
	for i := range reply.Queues {
		if want := &req.Wants[i]; want.Count > 0 {
			p.isPrefetching = len(reply.Queues[i].Claims) > want.Slots
		}
	}
	return reply, nil
}

// PartitionOf implements [store.Partitioned], which a worker needs to fire schedules.
func (p *pacedStore) PartitionOf(queue string) int { return store.PartitionOf(p.Store, queue) }

// LastIDs implements [store.Partitioned].
func (p *pacedStore) LastIDs(ctx context.Context) ([]int64, error) {
	return store.LastIDs(ctx, p.Store)
}

// Flows implements [flow.Served]. The service works on the inner store, because it must know whether that is a
// server, and whether it has transactions.
func (p *pacedStore) Flows() flow.Service { return p.flows }

// Format implements [store.Versioned].
func (p *pacedStore) Format(ctx context.Context) (store.Format, error) {
	return store.FormatOf(ctx, p.Store)
}

// DefaultRetention implements [store.OwnRetention], which a worker needs to prune.
func (p *pacedStore) DefaultRetention() store.Retention { return store.DefaultRetentionOf(p.Store) }

// RequireOrder implements [upgrade.OrderChecker].
func (p *pacedStore) RequireOrder(ctx context.Context) error {
	return upgrade.RequireOrder(ctx, p.Store)
}
