package flow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// labelPatience is how long a job waits to be linked. On a store with partitions, a call can fail after
// it has added only some of its jobs.
const labelPatience = time.Minute

// maxWaiters is the most jobs in one tag.
const maxWaiters = 500

// linking is the work of linking a page of held jobs.
type linking struct {
	*round
	labels map[string]int64

	linked     []*message
	deliveries []store.Delivery
	awaited    []int64            // in the order in which they were met
	waiters    map[int64][]waiter // by the id that they wait for
	keys       map[int64]string   // of the held jobs
}

// link subscribes held jobs to the jobs that they wait for. All of it is safe to repeat.
func (r *round) link(ctx context.Context, messages []*message) error {
	// No job is given up on before all the labels that there are have been recorded.
	if slices.ContainsFunc(messages, func(m *message) bool { return len(m.Link.Labels) > 0 && r.isOverdue(m) }) {
		if err := r.catchUp(ctx, store.OutboxPrefix+labelTopics); err != nil {
			return err
		}
	}
	labels, err := r.readLabels(ctx, messages)
	if err != nil {
		return err
	}
	l := linking{round: r, labels: labels, waiters: map[int64][]waiter{}, keys: map[int64]string{}}
	for _, m := range messages {
		if err := l.plan(ctx, m); err != nil {
			return err
		}
	}
	if _, err := r.deliver(ctx, l.deliveries); err != nil {
		return err
	}
	missing, err := l.subscribeAll(ctx)
	if err != nil {
		return err
	}
	if err := l.tellOfMissing(ctx, missing); err != nil {
		return err
	}
	return r.acknowledge(ctx, l.linked)
}

func (r *round) isOverdue(link *message) bool { return r.now.Sub(link.At).Abs() >= labelPatience }

// plan works out what one job waits for. It leaves the message for later if that is not known yet.
func (l *linking) plan(ctx context.Context, m *message) error {
	ids, unknown, err := l.resolve(ctx, m)
	switch {
	case err != nil:
		return err
	case unknown != "" && !l.isOverdue(m):
		return nil
	case unknown != "":
		reason := fmt.Sprintf("it waited for the job with the label %q, which was never added", unknown)
		l.deliveries = append(l.deliveries, store.Delivery{ID: m.ID, Effect: store.Reject, Error: reason})
	case len(m.Link.Labels) > 0:
		l.deliveries = append(l.deliveries, store.Delivery{ID: m.ID, Name: awaitedName, Value: Pack(ids, nil)})
	}
	l.linked = append(l.linked, m)

	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	w := waiter{ID: m.ID, Awaits: len(ids), Anyway: m.Link.Anyway}
	if m.Change == store.JobAdded {
		w.At = m.Link.At
		if m.Link.Delay > 0 {
			w.At = m.At.Add(m.Link.Delay)
		}
	}
	l.keys[m.ID] = m.Link.Key
	for _, id := range ids {
		if l.waiters[id] == nil {
			l.awaited = append(l.awaited, id)
		}
		l.waiters[id] = append(l.waiters[id], w)
	}
	return nil
}

// resolve returns the ids of the jobs that a job waits for, or else a label whose id is not known.
func (l *linking) resolve(ctx context.Context, m *message) (ids []int64, unknown string, err error) {
	ids = slices.Clone(m.Link.After)
	for _, label := range m.Link.Labels {
		id, isKnown := l.labels[labelName(m.Link.Call, label)]
		if !isKnown {
			unknown = label
		}
		ids = append(ids, id)
	}
	if unknown == "" {
		return ids, "", nil
	}

	// A job that has been linked before has the ids itself.
	attachments, _, err := ReadAttachments(ctx, l.store, m.ID)
	if err != nil {
		return nil, "", err
	}
	if known := attachments.awaitedByLabel(); known != nil {
		return known, "", nil
	}
	return nil, unknown, nil
}

// subscribeAll gives the awaited jobs their tags, and returns the ids of those that do not exist.
func (l *linking) subscribeAll(ctx context.Context) (missing []int64, err error) {
	awaited, err := l.briefs(ctx, l.awaited)
	if err != nil {
		return nil, err
	}
	var subscriptions []store.Subscription
	for _, id := range l.awaited {
		job := awaited[id]
		job.ID = id // It may be missing.
		waiters := l.waiters[id]
		for i := range waiters {
			if job.Key != l.keys[waiters[i].ID] {
				waiters[i].AwaitedKey = &job.Key
			}
		}
		for page := range slices.Chunk(waiters, maxWaiters) {
			subscriptions = append(subscriptions, subscriptionOf(page, &job))
		}
	}
	found, err := l.subscribe(ctx, subscriptions)
	for i := range found {
		if !found[i] {
			missing = append(missing, subscriptions[i].ID)
		}
	}
	return slices.Compact(missing), err
}

// tellOfMissing treats jobs that are gone as cancelled, except for a waiter that was told of their end before.
func (l *linking) tellOfMissing(ctx context.Context, missing []int64) error {
	var all []news
	for _, id := range missing {
		for _, w := range l.waiters[id] {
			attachments, _, err := ReadAttachments(ctx, l.store, w.ID)
			if err != nil {
				return err
			}
			told, isKnown := attachments.Told()[id]
			if !isKnown {
				told.Ending = Ending{ID: id, State: store.Cancelled, Error: "it has been deleted or pruned"}
				told.At = l.now
			}
			all = append(all, news{waiter: w, told: told, packed: told.Pack()})
		}
	}
	return l.tell(ctx, all)
}
