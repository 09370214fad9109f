package sqlite

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Attachments(ctx context.Context, id int64, after string) (page store.AttachmentPage, err error) {
	err = e.read(ctx, func(t *txn) { page = t.listAttachments(id, after) })
	return page, err
}

func (t *txn) listAttachments(id int64, after string) store.AttachmentPage {
	page := store.AttachmentPage{Now: t.now}
	if t.unmigrated {
		return page
	}
	var a store.Attachment
	var pageBytes int
	for range t.rows("attachments_after", args{"id": id, "after": after}, &a.Name, timeColumn{&a.At}, &a.Value) {
		if len(page.Attachments) == store.MaxPage || pageBytes >= store.MaxPageBytes {
			page.More = true
			break
		}
		page.Attachments = append(page.Attachments, a)
		pageBytes += len(a.Value)
	}
	return page
}

// attach adds an attachment unless the job has one of that name, and reports whether it did.
// If the job is waiting, the caller must see to it that the job has a status.
func (t *txn) attach(id int64, name string, value []byte, at time.Time) bool {
	return t.insertRows("insert_attachments", args{"at": micros(at)}, [][]any{{id, name, value}}) > 0
}

// attachReported adds the attachments of reports whose claims are held. They share statements,
// except for those with a post, for which it matters whether they are new.
func (t *txn) attachReported(reports []*store.Report) {
	var rows [][]any
	flush := func() {
		t.insertRows("insert_attachments", args{"at": micros(t.now)}, rows)
		rows = nil
	}
	for _, report := range reports {
		for _, a := range report.Attachments {
			if a.Post == nil {
				rows = append(rows, []any{report.ID, a.Name, a.Value})
				continue
			}
			flush() // Of two attachments with one name, the first counts.
			if t.attach(report.ID, a.Name, a.Value, t.now) {
				t.post(report.ClaimRef, a.Post)
			}
		}
	}
	flush()
}

func (e *engine) Deliver(ctx context.Context, deliveries []store.Delivery) (answers []store.Delivered, err error) {
	if err := e.writer.write(ctx, func(t *txn) { answers = t.deliver(deliveries) }); err != nil {
		return nil, err
	}
	return answers, nil
}

func (t *txn) deliver(deliveries []store.Delivery) []store.Delivered {
	ids := make([]int64, len(deliveries))
	for i := range deliveries {
		ids[i] = deliveries[i].ID
	}
	jobs := t.load(ids)
	counts := t.countAttachments(slices.Collect(maps.Keys(jobs)))

	answers := make([]store.Delivered, len(deliveries))
	for i := range deliveries {
		d := &deliveries[i]
		if j := jobs[d.ID]; j != nil {
			answers[i] = t.deliverAttachment(j, d, counts[j.ID])
			counts[j.ID] = answers[i].Count
			t.takeEffect(j, d)
		}
	}
	t.giveTurns()
	return answers
}

// countAttachments returns how many attachments each of the jobs has, by id.
func (t *txn) countAttachments(ids []int64) map[int64]int {
	counts := map[int64]int{}
	var id int64
	var count int
	named := args{}
	t.forIDs("count_attachments", ids, named, func(statement string) {
		for range t.rows(statement, named, &id, &count) {
			counts[id] = count
		}
	})
	return counts
}

// deliverAttachment adds the attachment of a delivery, if it may. count is how many the job has.
func (t *txn) deliverAttachment(j *store.Job, d *store.Delivery, count int) store.Delivered {
	answer := store.Delivered{State: j.State, Count: count}
	if d.Name == "" {
		return answer
	}
	isAllowed := d.Limit == 0 || (!j.State.Final() && count < d.Limit)
	answer.Added = isAllowed && t.attach(j.ID, d.Name, d.Value, t.now)
	if !answer.Added {
		t.row("get_attachment", args{"id": j.ID, "name": d.Name}, &answer.Existing)
		return answer
	}
	answer.Count++
	if j.State == store.Ready { // In any other state it has a status, or gets one before it is next claimed.
		t.putStatus(j)
	}
	return answer
}
