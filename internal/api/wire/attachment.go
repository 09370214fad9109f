package wire

import (
	"context"

	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// AttachmentsQuery is the arguments of [Attachments].
type AttachmentsQuery struct {
	ID     int64
	After  string
	Ticket []byte `cbor:",omitempty"` // see [Ticketer]
}

// Signalling is the arguments of [Signal].
type Signalling struct {
	ID    int64
	Name  string
	Value []byte
}

// These are the calls that steps and dependencies are built on.
var (
	Attachments = &Call[AttachmentsQuery, store.AttachmentPage]{
		name: "attachments",
		check: func(in *AttachmentsQuery, _ int) error {
			if in.After == "" {
				return nil
			}
			return valid.AttachmentName(in.After)
		},
		do: func(ctx context.Context, s store.Store, in *AttachmentsQuery) (store.AttachmentPage, error) {
			if ticketer, ok := s.(Ticketer); ok && in.Ticket != nil {
				return ticketer.AttachmentsWithTicket(ctx, in.ID, in.After, in.Ticket)
			}
			return s.Attachments(ctx, in.ID, in.After)
		},
	}
	Deliver = &Call[[]store.Delivery, []store.Delivered]{
		name:  "deliver",
		check: func(in *[]store.Delivery, _ int) error { return valid.Deliveries(*in) },
		do: func(ctx context.Context, s store.Store, in *[]store.Delivery) ([]store.Delivered, error) {
			return s.Deliver(ctx, *in)
		},
	}
	Subscribe = &Call[[]store.Subscription, []bool]{
		name:  "subscribe",
		check: func(in *[]store.Subscription, _ int) error { return valid.Subscriptions(*in) },
		do: func(ctx context.Context, s store.Store, in *[]store.Subscription) ([]bool, error) {
			return s.Subscribe(ctx, *in)
		},
	}
	Existing = &Call[[]int64, []int64]{
		name: "existing",
		check: func(in *[]int64, _ int) error {
			if err := valid.Range("ids", len(*in), 0, store.MaxPage); err != nil {
				return err
			}
			return valid.Distinct("ids", *in, func(id *int64) int64 { return *id })
		},
		do: func(ctx context.Context, s store.Store, in *[]int64) ([]int64, error) {
			return s.Existing(ctx, store.Tx{}, *in)
		},
	}
	// Signal is [steps.Signal], which checks the name and the size.
	Signal = &Call[Signalling, None]{
		name: "signal",
		check: func(in *Signalling, _ int) error {
			if err := valid.JSON("signal", in.Value); err != nil {
				return err
			}
			return valid.Depth("signal", in.Value)
		},
		do: func(ctx context.Context, s store.Store, in *Signalling) (None, error) {
			return None{}, steps.Signal(ctx, s, in.ID, in.Name, in.Value)
		},
	}
)
