package wire

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/store"
)

// Ticketer is a store whose user may be allowed to read only the jobs that it has added. A
// ticket proves that the user has added a job.
type Ticketer interface {
	NeedsTickets() bool
	EnqueueWithTickets(ctx context.Context, jobs []store.Spec) (TicketedReceipts, error)
	GetWithTicket(ctx context.Context, id int64, ticket []byte) (store.Job, []store.Event, error)
	AttachmentsWithTicket(ctx context.Context, id int64, after string, ticket []byte) (store.AttachmentPage, error)
}

// TicketedReceipts has a ticket, or nil, for each receipt.
type TicketedReceipts struct {
	Receipts []store.Receipt
	Tickets  [][]byte
}

// TicketedID is a job's id with its ticket.
type TicketedID struct {
	ID     int64
	Ticket []byte
}

// A client makes these calls in place of [Enqueue] and [Get] if [Facts] tells it to.
var (
	EnqueueWithTickets = &Call[[]store.Spec, TicketedReceipts]{
		name:  "enqueue-with-tickets",
		check: Enqueue.check,
		do: func(ctx context.Context, s store.Store, in *[]store.Spec) (TicketedReceipts, error) {
			ticketer, ok := s.(Ticketer)
			if !ok {
				return TicketedReceipts{}, errors.ErrUnsupported
			}
			if err := admit(ctx, s, *in); err != nil {
				return TicketedReceipts{}, err
			}
			return ticketer.EnqueueWithTickets(ctx, *in)
		},
	}
	GetWithTicket = &Call[TicketedID, History]{
		name: "get-with-ticket",
		do: func(ctx context.Context, s store.Store, in *TicketedID) (History, error) {
			ticketer, ok := s.(Ticketer)
			if !ok {
				return History{}, errors.ErrUnsupported
			}
			job, events, err := ticketer.GetWithTicket(ctx, in.ID, in.Ticket)
			return History{Job: job, Events: events}, err
		},
	}
)

func needsTickets(s store.Store) bool {
	ticketer, ok := s.(Ticketer)
	return ok && ticketer.NeedsTickets()
}
