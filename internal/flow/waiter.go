package flow

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// A job that waits for others keeps what it learns of them in attachments, which last when it starts afresh.
const (
	awaitedName = store.LastingPrefix + "after"  // the ids, if it named any of them by a label
	endedPrefix = store.LastingPrefix + "ended " // followed by an id; the value is an [Ending]
)

// waiter is a held job, as the jobs that it waits for know it.
type waiter struct {
	ID         int64     `json:"id"`
	Awaits     int       `json:"awaits"` // how many jobs it waits for
	Anyway     bool      `json:"anyway,omitzero"`
	At         time.Time `json:"at,omitzero"`           // it is not due before this
	AwaitedKey *string   `json:"awaited_key,omitempty"` // see [Ending.Key]
}

// news is an ending that a waiter is to be told of.
type news struct {
	waiter waiter
	ending Ending
	packed []byte
}

// Awaited returns the ids of the jobs that a job with these attachments and links waits for, in the order given.
// It leaves out those that it names by a label, until it has been linked.
func (a Attachments) Awaited(links *Links) []int64 {
	if ids := a.awaitedByLabel(); ids != nil {
		return ids
	}
	return links.After
}

func (a Attachments) awaitedByLabel() (ids []int64) {
	if _, err := Unpack(a[awaitedName].Value, &ids); err != nil {
		return nil
	}
	return ids
}

// EndingOf returns how an awaited job has ended, if the job with these attachments has been told.
func (a Attachments) EndingOf(id int64) (ending Ending, isKnown bool) {
	ending, err := UnpackEnding(a[endedName(id)].Value)
	return ending, err == nil
}

func endedName(id int64) string { return endedPrefix + strconv.FormatInt(id, 10) }

// tellWaiters passes the endings of jobs on to the jobs that wait for them.
func (r *round) tellWaiters(ctx context.Context, messages []*message) error {
	var all []news
	for _, m := range messages {
		ending := endingOf(&m.Message)
		packed := ending.Pack()
		for _, w := range m.Waiters {
			n := news{waiter: w, ending: ending, packed: packed}
			if w.AwaitedKey != nil {
				n.ending.Key = w.AwaitedKey
				n.packed = n.ending.Pack()
			}
			all = append(all, n)
		}
	}
	if err := r.tell(ctx, all); err != nil {
		return err
	}
	return r.acknowledge(ctx, messages)
}

// tell delivers news, and lets go of each waiter that has now had all of its news. It is safe to repeat.
func (r *round) tell(ctx context.Context, all []news) error {
	deliveries := make([]store.Delivery, len(all))
	for i := range all {
		deliveries[i] = all[i].delivery()
	}
	answers, err := r.deliver(ctx, deliveries)
	if err != nil {
		return err
	}

	var releases []store.Delivery
	isChecked := map[int64]bool{}
	for i, answer := range answers {
		w := all[i].waiter
		mayBeLast := deliveries[i].Effect == store.NoEffect && answer.State == store.Scheduled && answer.Count >= w.Awaits
		if !mayBeLast || isChecked[w.ID] {
			continue
		}
		isChecked[w.ID] = true
		attachments, _, err := ReadAttachments(ctx, r.store, w.ID) // The count includes other attachments.
		if err != nil {
			return err
		}
		if attachments.countEndings() >= w.Awaits {
			releases = append(releases, store.Delivery{ID: w.ID, Effect: store.Unhold, At: w.At})
		}
	}
	_, err = r.deliver(ctx, releases)
	return err
}

func (n *news) delivery() store.Delivery {
	if n.ending.State != store.Succeeded && !n.waiter.Anyway {
		// In a chain, each reason would quote the one before. The first cause is the one that matters.
		reason := fmt.Sprintf("%s%v", rejectedPrefix, n.ending)
		if strings.HasPrefix(n.ending.Error, rejectedPrefix) {
			reason = n.ending.Error
		}
		return store.Delivery{ID: n.waiter.ID, Effect: store.Reject, Error: valid.ErrorText(reason)}
	}
	delivery := store.Delivery{ID: n.waiter.ID, Name: endedName(n.ending.ID), Value: n.packed}
	if n.waiter.Awaits == 1 {
		delivery.Effect = store.Unhold
		delivery.At = n.waiter.At
	}
	return delivery
}

const rejectedPrefix = "a job that it depends on did not succeed: "

func (a Attachments) countEndings() (count int) {
	for name := range a {
		if strings.HasPrefix(name, endedPrefix) {
			count++
		}
	}
	return count
}
