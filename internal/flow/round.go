package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

// recordPrefix begins the names of this package's records, apart from messages.
const recordPrefix = store.InternalPrefix + "flow "

// round deals with one page of messages.
type round struct {
	*Engine
	now  time.Time    // the store's time when the page was read
	done atomic.Int64 // how many messages have been acknowledged
	// oldest is when the page's oldest message was written, or zero if it has none.
	oldest time.Time
}

// run reads a page and deals with it. It returns the page's last topic, or "" if it has read no message.
func (r *round) run(ctx context.Context, filter store.RecordFilter) (lastTopic string, err error) {
	ctx, cancel := context.WithTimeout(store.Apart(ctx), roundTimeout)
	defer cancel()
	page, err := r.store.Records(ctx, filter)
	if err != nil {
		return "", fmt.Errorf("read the outbox: %w", err)
	}
	r.now = page.Now

	var messages []*message
	var damage error
	for i := range page.Records {
		record := &page.Records[i]
		if !strings.HasPrefix(record.Name, filter.Prefix) {
			break
		}
		lastTopic, _, _ = strings.Cut(strings.TrimPrefix(record.Name, store.OutboxPrefix), " ")
		m, err := readMessage(record)
		if err != nil {
			damage = err
			continue
		}
		messages = append(messages, m)
		r.oldest = timing.Earliest(r.oldest, m.At)
	}
	if err := r.carryOut(ctx, messages); err != nil {
		return lastTopic, err
	}
	return lastTopic, damage
}

// carryOut deals with messages, sort by sort. It stops at a conflict, since another process then has the same page.
func (r *round) carryOut(ctx context.Context, messages []*message) (firstErr error) {
	sorts := []struct {
		is       func(*message) bool
		carryOut func(context.Context, []*message) error
	}{
		{func(m *message) bool { return m.Label != "" }, r.recordLabels},
		{func(m *message) bool { return m.Link != nil }, r.link},
		{func(m *message) bool { return m.Waiters != nil }, r.tellWaiters},
		{func(m *message) bool { return m.Parent != nil }, r.tellParents},
		{func(m *message) bool { return m.Child != nil }, r.cancelChildren},
		{func(m *message) bool { return m.Add != nil }, r.addJobs},
		{func(m *message) bool { return m.Member != nil || m.Finish != nil }, r.advanceGroups},
	}
	for _, sort := range sorts {
		ofSort := slices.DeleteFunc(slices.Clone(messages), func(m *message) bool { return !sort.is(m) })
		if len(ofSort) == 0 {
			continue
		}
		err := sort.carryOut(ctx, ofSort)
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}

// commit makes a swap, which is atomic in each partition, and counts the messages that it acknowledges.
func (r *round) commit(ctx context.Context, swaps []store.Swap, jobs []store.Spec) error {
	if len(swaps) == 0 {
		return nil
	}
	receipts, err := r.store.Swap(ctx, swaps, jobs)
	if err != nil {
		return err
	}
	for _, swap := range swaps {
		if swap.Value == nil && strings.HasPrefix(swap.Name, store.OutboxPrefix) {
			r.done.Add(1)
		}
	}
	for i, receipt := range receipts {
		if receipt.Admission != store.Skipped {
			r.events.Offer(event.New(event.Enqueued, receipt.ID, &jobs[i].Body))
		}
	}
	return nil
}

// acknowledge deletes messages that have been dealt with.
func (r *round) acknowledge(ctx context.Context, messages []*message) error {
	swaps := make([]store.Swap, len(messages))
	for i, m := range messages {
		swaps[i] = m.acknowledgement()
	}
	return r.commit(ctx, swaps, nil)
}

// deliver is [store.Store.Deliver] for any number of deliveries of any size. It drops the values that exist.
func (r *round) deliver(ctx context.Context, deliveries []store.Delivery) (answers []store.Delivered, err error) {
	for len(deliveries) > 0 {
		count := 0
		for size := 0; count < min(len(deliveries), store.MaxPage) && size < store.MaxPageBytes; count++ {
			size += len(deliveries[count].Value)
		}
		page, err := r.store.Deliver(ctx, deliveries[:count])
		if err != nil {
			return nil, fmt.Errorf("deliver to jobs: %w", err)
		}
		for _, answer := range page {
			answer.Existing = nil
			answers = append(answers, answer)
		}
		deliveries = deliveries[count:]
	}
	return answers, nil
}

// subscribe is [store.Store.Subscribe] for any number of subscriptions.
func (r *round) subscribe(ctx context.Context, subscriptions []store.Subscription) (found []bool, err error) {
	for page := range slices.Chunk(subscriptions, store.MaxPage) {
		answers, err := r.store.Subscribe(ctx, page)
		if err != nil {
			return nil, fmt.Errorf("subscribe to jobs: %w", err)
		}
		found = append(found, answers...)
	}
	return found, nil
}

// briefs returns those of some jobs that exist, as [store.Job.Brief] does, by id.
func (r *round) briefs(ctx context.Context, ids []int64) (map[int64]store.Job, error) {
	found := map[int64]store.Job{}
	for page := range slices.Chunk(ids, store.MaxPage) {
		for jobs, err := range store.Pages(ctx, r.store, store.Filter{IDs: page, Brief: true}) {
			if err != nil {
				return nil, err
			}
			for _, job := range jobs {
				found[job.ID] = job
			}
		}
	}
	return found, nil
}

// Attachments is all of a job's attachments, by name.
type Attachments map[string]store.Attachment

// ReadAttachments returns a job's attachments, and the store's time.
func ReadAttachments(ctx context.Context, s store.Store, id int64) (all Attachments, now time.Time, err error) {
	all = Attachments{}
	for after := ""; ; {
		page, err := s.Attachments(ctx, id, after)
		if err != nil {
			return nil, time.Time{}, fmt.Errorf("read the steps of job %d: %w", id, err)
		}
		for _, attachment := range page.Attachments {
			all[attachment.Name] = attachment
			after = attachment.Name
		}
		if !page.More {
			return all, page.Now, nil
		}
	}
}
