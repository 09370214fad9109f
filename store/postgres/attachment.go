package postgres

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Attach(
	ctx context.Context, tx store.Tx, lease int64, claim store.ClaimRef, a *store.Attachment,
) error {
	var result string
	attach := call("attach", version(), e.now(), lease, claim.Token, claim.Queue, claim.ID, a.Name, a.Value)
	if err := e.rowIn(ctx, tx, attach, &result); err != nil {
		return err
	}
	switch result {
	case "not held":
		return store.ErrNotHeld
	case "exists":
		return store.ErrConflict
	default:
		return nil
	}
}

func (e *engine) Attachments(ctx context.Context, id int64, after string) (page store.AttachmentPage, err error) {
	var a store.Attachment
	query := call("attachments", version(), e.now(), id, after, store.MaxPage, store.MaxPageBytes)
	err = e.rows(ctx, e.poolFor(ctx, false), query, []any{&a.Name, &a.Value, &a.At, &page.More}, func() error {
		a.At = a.At.UTC()
		if a.Name == "" { // The last row describes the page.
			page.Now = a.At
		} else {
			page.Attachments = append(page.Attachments, a)
		}
		return nil
	})
	return page, err
}

// effectVerbs has the verbs of weir.transition. [store.NoEffect] has none.
var effectVerbs = map[store.Effect]string{store.Wake: "wake", store.Unhold: "unhold", store.Reject: "reject"}

func (e *engine) Deliver(ctx context.Context, deliveries []store.Delivery) ([]store.Delivered, error) {
	var numbers []int
	var states []string
	var added []bool
	var existing [][]byte
	var counts []int
	deliver := e.deliverCall(deliveries)
	if err := e.change(ctx, e.poolFor(ctx, false), deliver, &numbers, &states, &added, &existing, &counts); err != nil {
		return nil, err
	}
	answers := make([]store.Delivered, len(deliveries))
	for i, number := range numbers {
		answers[number-1] = store.Delivered{
			State:    store.State(states[i]),
			Added:    added[i],
			Existing: existing[i],
			Count:    counts[i],
		}
	}
	return answers, nil
}

// deliverCall returns the call of weir.deliver.
func (e *engine) deliverCall(deliveries []store.Delivery) statement {
	var ids []int64
	var names, effects, reasons []string
	var values [][]byte
	var limits []int32
	var times []time.Time
	for i := range deliveries {
		d := &deliveries[i]
		ids = append(ids, d.ID)
		names = append(names, d.Name)
		values = append(values, d.Value)
		limits = append(limits, int32(d.Limit))
		effects = append(effects, effectVerbs[d.Effect])
		times = append(times, time.UnixMicro(max(0, d.At.UnixMicro())))
		reasons = append(reasons, d.Error)
	}
	return call("deliver", version(), e.now(), ids, names, values, limits, effects, times, reasons)
}
