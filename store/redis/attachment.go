package redis

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (*engine) Attach(context.Context, store.Tx, int64, store.ClaimRef, *store.Attachment) error {
	return errNoTx
}

func (e *engine) Attachments(ctx context.Context, id int64, after string) (store.AttachmentPage, error) {
	p := e.ofJob(id)
	r, err := p.run(ctx, p.call("attachments", p.number(id), after, store.MaxPage, maxScriptBytes))
	if err != nil {
		return store.AttachmentPage{}, err
	}
	page := store.AttachmentPage{Now: r.time(), More: r.bool()}
	for found := r.list(); len(found) > 0; {
		stored := found.packed()
		attachment := store.Attachment{Name: stored.name(), At: stored.time()}
		attachment.Value = []byte(stored)
		page.Attachments = append(page.Attachments, attachment)
	}
	return page, nil
}

// Deliver is atomic for each delivery.
func (e *engine) Deliver(ctx context.Context, deliveries []store.Delivery) ([]store.Delivered, error) {
	requests := make([]jobRequest, len(deliveries))
	for i := range deliveries {
		requests[i] = jobRequest{id: deliveries[i].ID, packed: packDelivery(&deliveries[i])}
	}
	return answerEach(ctx, e, "deliver", requests, readDelivered)
}

// packDelivery packs a delivery, without its job, for lua/deliver.lua.
func packDelivery(d *store.Delivery) []byte {
	b := appendPacked(nil, int64(d.Limit), countSize)
	b = appendPacked(b, int64(d.Effect), 1)
	b = appendPacked(b, microsOf(d.At), numberSize)
	b = appendName(b, d.Error)
	b = appendName(b, d.Name)
	return appendSized(b, d.Value)
}

func readDelivered(answers *reply) store.Delivered {
	r := answers.list()
	return store.Delivered{State: store.State(r.text()), Added: r.bool(), Count: r.int(), Existing: bytesOf(r.text())}
}

// appendAttachments appends the attachments of a report, as add_attachments in lua/lib/held.lua reads them.
func appendAttachments(b []byte, attachments []store.Attachment) []byte {
	for i := range attachments {
		attachment := &attachments[i]
		b = appendName(b, attachment.Name)
		b = appendSized(b, attachment.Value)
		b = appendSized(b, packPost(attachment.Post))
	}
	return b
}
