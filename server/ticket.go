package server

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/store"
)

// A token that can add jobs but not read them may still wait for its own jobs. Through package
// remote, that takes several calls, which can reach different servers. So the token gets a ticket
// with each job that it adds. A ticket is an HMAC of the job's id, under a key that is kept in the store.

const (
	ticketKeyRecord = "ticket key"
	ticketBytes     = 16
)

// ticketKey is the key for tickets. It is read when it is first needed, and created if the store has none.
type ticketKey struct {
	store store.Store
	key   atomic.Pointer[[]byte]
}

func (k *ticketKey) get(ctx context.Context) ([]byte, error) {
	for k.key.Load() == nil {
		record, err := store.ReadInternal(ctx, k.store, ticketKeyRecord)
		if err != nil {
			return nil, err
		}
		if record.Value != nil {
			k.key.Store(&record.Value)
			break
		}
		record.Value = []byte(rand.Text())
		_, err = k.store.Swap(ctx, []store.Swap{record.Next()}, nil)
		if errors.Is(err, store.ErrUncertain) {
			// The error is not wrapped, because it would tell the caller that its jobs may have been added.
			return nil, errors.New("the store has not confirmed the key for tickets")
		}
		if err != nil && !errors.Is(err, store.ErrConflict) {
			return nil, err
		}
	}
	return *k.key.Load(), nil
}

func ticketFor(key []byte, id int64) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(binary.BigEndian.AppendUint64(nil, uint64(id)))
	return mac.Sum(nil)[:ticketBytes]
}

var _ wire.Ticketer = (*guard)(nil)

// NeedsTickets implements [wire.Ticketer].
func (g *guard) NeedsTickets() bool { return g.token.hasForOwn(Enqueue) && !g.token.hasForOwn(Read) }

// EnqueueWithTickets implements [wire.Ticketer]. A job that is skipped gets none, as its id is another job's.
func (g *guard) EnqueueWithTickets(ctx context.Context, jobs []store.Spec) (wire.TicketedReceipts, error) {
	key, err := g.ticketKey.get(ctx)
	if err != nil {
		return wire.TicketedReceipts{}, err
	}
	receipts, err := g.Enqueue(ctx, store.Tx{}, jobs)
	tickets := make([][]byte, len(receipts))
	for i, r := range receipts {
		if r.Admission != store.Skipped {
			tickets[i] = ticketFor(key, r.ID)
		}
	}
	return wire.TicketedReceipts{Receipts: receipts, Tickets: tickets}, err
}

// GetWithTicket implements [wire.Ticketer].
func (g *guard) GetWithTicket(ctx context.Context, id int64, ticket []byte) (store.Job, []store.Event, error) {
	if !g.NeedsTickets() {
		return g.Get(ctx, id)
	}
	if err := g.checkTicket(ctx, id, ticket); err != nil {
		return store.Job{}, nil, err
	}
	return g.getIfReachable(ctx, id)
}

// AttachmentsWithTicket implements [wire.Ticketer].
func (g *guard) AttachmentsWithTicket(
	ctx context.Context, id int64, after string, ticket []byte,
) (store.AttachmentPage, error) {
	if !g.NeedsTickets() {
		return g.Attachments(ctx, id, after)
	}
	if err := g.checkTicket(ctx, id, ticket); err != nil {
		return store.AttachmentPage{}, err
	}
	jobs, err := g.findReachable(ctx, id)
	switch {
	case err != nil || jobs[id] == nil:
		return store.AttachmentPage{}, err
	case g.mayRun(jobs[id]) == nil: // The client may also be the job's worker.
		return g.inner.Attachments(ctx, id, after)
	default:
		return g.ownAttachments(ctx, id, after)
	}
}

// checkTicket is for a token that needs tickets.
func (g *guard) checkTicket(ctx context.Context, id int64, ticket []byte) error {
	key, err := g.ticketKey.get(ctx)
	if err == nil && !hmac.Equal(ticket, ticketFor(key, id)) {
		return g.token.mayForOwn(Read)
	}
	return err
}
