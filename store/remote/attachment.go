package remote

import (
	"context"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
)

var _ steps.Signaller = (*engine)(nil)

// Signal implements [steps.Signaller].
func (e *engine) Signal(ctx context.Context, id int64, name string, value []byte) error {
	_, err := wire.Signal.Make(ctx, withFlows(e.post), wire.Signalling{ID: id, Name: name, Value: value})
	return err
}

func (e *engine) Attachments(ctx context.Context, id int64, after string) (store.AttachmentPage, error) {
	query := wire.AttachmentsQuery{ID: id, After: after, Ticket: e.tickets.find(id)}
	return wire.Attachments.Make(ctx, withFlows(e.post), query)
}

func (e *engine) Deliver(ctx context.Context, deliveries []store.Delivery) ([]store.Delivered, error) {
	return wire.Deliver.Make(ctx, withFlows(e.post), deliveries)
}

func (e *engine) Subscribe(ctx context.Context, subscriptions []store.Subscription) ([]bool, error) {
	return wire.Subscribe.Make(ctx, withFlows(e.post), subscriptions)
}

func (e *engine) Existing(ctx context.Context, tx store.Tx, ids []int64) ([]int64, error) {
	if tx != (store.Tx{}) {
		return nil, errNoTx
	}
	return wire.Existing.Make(ctx, withFlows(e.post), ids)
}

func (*engine) Attach(context.Context, store.Tx, int64, store.ClaimRef, *store.Attachment) error {
	return errNoTx
}

func (*engine) CreateRecords(context.Context, store.Tx, []store.Record) error { return errNoTx }
