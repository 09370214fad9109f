package storetest

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/store"
)

// This file has the parts of [Compare] that use the outbox, attachments, and held and parked jobs.

var (
	someTags = []store.Tag{
		{Topic: "g", Data: []byte("group"), Flags: onAll | store.Mergeable},
		{Topic: "g", Data: []byte("other group"), Flags: onAll | store.Mergeable},
		{Topic: "f", Data: []byte("\x00\n\xff"), Flags: store.OnOtherEnd},
		{Topic: "h", Data: []byte("held"), Flags: store.OnOpen | store.HoldOnRetry},
		{Topic: "g", Data: []byte("waiter"), Flags: store.OnSuccess | store.OnOtherEnd},
	}
	someAttachmentName = rapid.SampledFrom([]string{"a", "B", "é x", store.LastingPrefix + "c"})
	someValue          = rapid.SampledFrom([][]byte{[]byte("1"), []byte("\x00\xff")})
	somePost           = rapid.SampledFrom([]*store.Post{nil, {Topic: "p", Data: []byte("post\n")}})
)

const onAll = store.OnOpen | store.OnSuccess | store.OnOtherEnd

// someFlow may give a job tags, hold it, or exempt it from caps.
func someFlow(t *rapid.T, s *store.Spec) {
	indexes := rapid.SliceOfNDistinct(rapid.IntRange(0, len(someTags)-1), 0, 2, rapid.ID).Draw(t, "tags")
	for _, i := range indexes {
		s.Tags = append(s.Tags, someTags[i])
	}
	if rapid.IntRange(0, 4).Draw(t, "held") == 3 {
		s.At = store.Never
		s.Delay = 0
	}
	s.Uncapped = rapid.IntRange(0, 3).Draw(t, "uncapped") == 3
}

// addPostsAndParks gives a request's reports attachments and its successes posts, and turns some outcomes into parks.
func addPostsAndParks(t *rapid.T, req *store.Request) {
	for i := range req.Reports {
		for _, name := range rapid.SliceOfNDistinct(someAttachmentName, 0, 2, rapid.ID).Draw(t, "attachments") {
			attachment := store.Attachment{Name: name, Value: someValue.Draw(t, "value"), Post: somePost.Draw(t, "post")}
			req.Reports[i].Attachments = append(req.Reports[i].Attachments, attachment)
		}
	}
	for i := range req.Outcomes {
		o := &req.Outcomes[i]
		switch {
		case o.Verdict == store.Succeed:
			o.Post = somePost.Draw(t, "post")
		case rapid.IntRange(0, 2).Draw(t, "park") == 1:
			*o = store.Outcome{ClaimRef: o.ClaimRef, Verdict: store.Park, Delay: someDuration.Draw(t, "delay")}
		}
	}
}

func (p *storePair) deliver(t *rapid.T) {
	var deliveries []store.Delivery
	for _, id := range rapid.SliceOfN(rapid.Int64Range(1, p.lastID+1), 1, 8).Draw(t, "ids") {
		d := store.Delivery{
			ID:     id,
			Limit:  rapid.SampledFrom([]int{0, 0, 2}).Draw(t, "limit"),
			Effect: store.Effect(rapid.IntRange(int(store.NoEffect), int(store.Reject)).Draw(t, "effect")),
			Error:  "rejected",
		}
		if rapid.Bool().Draw(t, "with an attachment") {
			d.Name = someAttachmentName.Draw(t, "name")
			d.Value = someValue.Draw(t, "value")
		}
		if rapid.Bool().Draw(t, "with a time") {
			d.At = time.UnixMicro(p.now.Load()).Add(someDuration.Draw(t, "at") - time.Second).UTC()
		}
		deliveries = append(deliveries, d)
	}
	agree(t, p, func(s store.Store) ([]store.Delivered, error) { return s.Deliver(p.ctx, deliveries) })

	after := rapid.SampledFrom([]string{"", "B"}).Draw(t, "after")
	agree(t, p, func(s store.Store) (store.AttachmentPage, error) {
		return s.Attachments(p.ctx, deliveries[0].ID, after)
	})
}

func (p *storePair) subscribe(t *rapid.T) {
	ids := p.someIDs(t)
	agree(t, p, func(s store.Store) ([]int64, error) { return s.Existing(p.ctx, store.Tx{}, ids) })

	var subscriptions []store.Subscription
	for _, id := range ids {
		subscriptions = append(subscriptions, store.Subscription{ID: id, Tag: rapid.SampledFrom(someTags).Draw(t, "tag")})
	}
	agree(t, p, func(s store.Store) ([]bool, error) { return s.Subscribe(p.ctx, subscriptions) })
}

// takeMessages empties the outbox. It returns the messages in a form that is the same for every store: sorted, and
// with those of the tags whose data ends in "group" merged as far as they can be.
func takeMessages(ctx context.Context, s store.Store) ([]store.Message, error) {
	var messages []store.Message
	var acknowledgements []store.Swap
	for record, err := range store.RecordsWithPrefix(ctx, s, store.OutboxPrefix) {
		if err != nil {
			return nil, err
		}
		message, err := store.ReadMessage(&record)
		if err != nil {
			return nil, err
		}
		messages = merge(messages, message)
		record.Value = nil
		acknowledgements = append(acknowledgements, record.Next())
	}
	slices.SortFunc(messages, func(a, b store.Message) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Topic, b.Topic), bytes.Compare(a.Encode(), b.Encode()))
	})
	if len(acknowledgements) == 0 {
		return messages, nil
	}
	_, err := s.Swap(ctx, acknowledgements, nil)
	return messages, err
}

func merge(messages []store.Message, m store.Message) []store.Message {
	isBare := m.Change == store.JobAdded || (m.Change == store.Change(store.Succeeded) && m.Output == nil)
	if isBare && bytes.HasSuffix(m.Data, []byte("group")) {
		for i := range messages {
			earlier := &messages[i]
			if earlier.Change == m.Change && earlier.Output == nil && bytes.Equal(earlier.Data, m.Data) {
				earlier.ID = min(earlier.ID, m.ID)
				earlier.Count += m.Count
				return messages
			}
		}
	}
	return append(messages, m)
}
