package memory

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (*engine) Attach(context.Context, store.Tx, int64, store.ClaimRef, *store.Attachment) error {
	return errNoTx
}

func (e *engine) Attachments(ctx context.Context, id int64, after string) (page store.AttachmentPage, err error) {
	err = e.atomically(ctx, func() error {
		page.Now = e.now
		j := e.jobs[id]
		if j == nil {
			return nil
		}
		size := 0
		for _, name := range slices.Sorted(maps.Keys(j.attachments)) {
			if name <= after {
				continue
			}
			if len(page.Attachments) == store.MaxPage || size >= store.MaxPageBytes {
				page.More = true
				break
			}
			attachment := j.attachments[name]
			attachment.Value = bytes.Clone(attachment.Value)
			page.Attachments = append(page.Attachments, attachment)
			size += len(attachment.Value)
		}
		return nil
	})
	return page, err
}

// attach adds an attachment unless the job has one of that name, and reports whether it did.
func (j *job) attach(name string, value []byte, at time.Time) bool {
	if _, exists := j.attachments[name]; exists {
		return false
	}
	if j.attachments == nil {
		j.attachments = map[string]store.Attachment{}
	}
	j.attachments[name] = store.Attachment{Name: name, Value: bytes.Clone(value), At: at}
	j.Attached = true
	return true
}

// startAfresh deletes the job's attachments that do not last.
func (j *job) startAfresh() {
	maps.DeleteFunc(j.attachments, func(_ string, a store.Attachment) bool { return !a.Lasts() })
	j.Attached = len(j.attachments) > 0
}

func (e *engine) Deliver(ctx context.Context, deliveries []store.Delivery) ([]store.Delivered, error) {
	answers := make([]store.Delivered, len(deliveries))
	err := e.atomically(ctx, func() error {
		for i, delivery := range deliveries {
			if j := e.jobs[delivery.ID]; j != nil {
				answers[i] = e.deliverAttachment(j, &delivery)
				e.takeEffect(j, &delivery)
			}
		}
		e.giveTurns()
		return nil
	})
	return answers, err
}

func (e *engine) deliverAttachment(j *job, d *store.Delivery) store.Delivered {
	answer := store.Delivered{State: j.State, Existing: bytes.Clone(j.attachments[d.Name].Value)}
	isAllowed := d.Limit == 0 || (!j.State.Final() && len(j.attachments) < d.Limit)
	if d.Name != "" && isAllowed {
		answer.Added = j.attach(d.Name, d.Value, e.now)
	}
	answer.Count = len(j.attachments)
	return answer
}

func (e *engine) takeEffect(j *job, d *store.Delivery) {
	switch {
	case d.Effect == store.Wake && j.State == store.Running:
		j.claim.woken = true
	case d.Effect == store.Wake && j.Parked:
		e.move(j, j.Wake)
	case d.Effect == store.Unhold && j.IsHeld():
		e.move(j, func(now time.Time) []store.Event { return j.Unhold(d.At, now) })
	case d.Effect == store.Reject && j.IsHeld():
		e.move(j, func(now time.Time) []store.Event { return j.Reject(d.Error, now) })
	}
}
