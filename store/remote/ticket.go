package remote

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// tickets lets a token that cannot read jobs wait for those that it has added. It keeps
// at least the [valid.MaxBatch] that were added or read most recently. The zero value has none.
type tickets struct {
	mu           sync.Mutex
	newer, older map[int64][]byte // When newer is full, it replaces older.
}

func (t *tickets) keep(id int64, ticket []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.newer == nil || len(t.newer) == valid.MaxBatch {
		t.older = t.newer
		t.newer = map[int64][]byte{}
	}
	t.newer[id] = ticket
}

func (t *tickets) keepAll(added wire.TicketedReceipts) {
	for i, ticket := range added.Tickets {
		if ticket != nil && i < len(added.Receipts) {
			t.keep(added.Receipts[i].ID, ticket)
		}
	}
}

// find returns nil if the job has no ticket.
func (t *tickets) find(id int64) []byte {
	t.mu.Lock()
	newer := t.newer[id]
	older := t.older[id]
	t.mu.Unlock()
	if newer == nil && older != nil {
		t.keep(id, older)
		return older
	}
	return newer
}

func (e *engine) enqueueWithTickets(ctx context.Context, jobs []store.Spec) ([]store.Receipt, error) {
	added, err := wire.EnqueueWithTickets.Make(ctx, e.postJobs, jobs)
	if isNoRoute(err) { // The call has reached another server at the same address, which is of format 1.
		return wire.Enqueue.Make(ctx, e.postJobs, jobs)
	}
	e.tickets.keepAll(added)
	return added.Receipts, err
}
