package runs

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// exchangeInterval is the least time between two exchanges, unless a slot is waiting for the second.
const exchangeInterval = 20 * time.Millisecond

// Paced returns s for one worker that runs commands.
//
// A worker reports each outcome as soon as it can. With commands of a millisecond that is a commit for every one or
// two, which costs as much as starting them. Spacing the exchanges lets outcomes share a commit.
func Paced(s weir.Store) weir.Store { return store.NewHandle(&pacedStore{Store: store.Of(s)}) }

type pacedStore struct {
	store.Store
	nextAt time.Time // A worker makes one exchange at a time.
}

func (p *pacedStore) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	isSlotWaiting := slices.ContainsFunc(req.Wants, func(w store.Want) bool { return w.Slots > 0 })
	if len(req.Outcomes) > 0 && len(req.Starts) == 0 && !isSlotWaiting && !req.Close {
		sleep(ctx, time.Until(p.nextAt))
	}
	p.nextAt = time.Now().Add(exchangeInterval)
	return p.Store.Exchange(ctx, req)
}

// PartitionOf implements [store.Partitioned], which a worker needs to fire schedules.
func (p *pacedStore) PartitionOf(queue string) int { return store.PartitionOf(p.Store, queue) }

// LastIDs implements [store.Partitioned].
func (p *pacedStore) LastIDs(ctx context.Context) ([]int64, error) {
	return store.LastIDs(ctx, p.Store)
}
