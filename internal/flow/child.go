package flow

import (
	"context"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/store"
)

// child is a job that another has called, as its parent's tag has it.
type child struct {
	ID    int64  `json:"id"`
	Token string `json:"token"`
}

// ChildName names the parent's attachment that has a child's id, in decimal.
func ChildName(token string) string { return "child " + token }

// ReturnName names the parent's attachment that has a child's [Ending].
func ReturnName(token string) string { return "return " + token }

// Call returns the post that adds a child of a running job.
func Call(caller *store.Body, parent Parent, job *store.Spec) (*store.Post, error) {
	own, err := LinksOf(caller)
	if err != nil {
		return nil, err
	}
	if err := amendLinks(&job.Body, func(l *Links) { l.Parent = &parent }); err != nil {
		return nil, err
	}
	return Then(caller.Key, own.Group, []Job{JobOf(job)})
}

// tellParents tells parked jobs that their children have been added or have ended. It is safe to repeat.
func (r *round) tellParents(ctx context.Context, messages []*message) error {
	var deliveries []store.Delivery
	var subscriptions []store.Subscription
	var children []int64
	for _, m := range messages {
		switch m.Change {
		case store.JobRetried:
		case store.JobAdded:
			id := strconv.AppendInt(nil, m.ID, 10)
			deliveries = append(deliveries, store.Delivery{ID: m.Parent.ID, Name: ChildName(m.Parent.Token), Value: id})
			i := instruction{Child: &child{ID: m.ID, Token: m.Parent.Token}}
			subscriptions = append(subscriptions, store.Subscription{ID: m.Parent.ID, Tag: i.tag(m.Topic, store.OnOtherEnd)})
			children = append(children, m.ID)
		default:
			deliveries = append(deliveries, store.Delivery{
				ID:     m.Parent.ID,
				Name:   ReturnName(m.Parent.Token),
				Value:  endingOf(&m.Message).Pack(),
				Effect: store.Wake,
			})
		}
	}
	if _, err := r.deliver(ctx, deliveries); err != nil {
		return err
	}
	found, err := r.subscribe(ctx, subscriptions)
	if err != nil {
		return err
	}
	var orphans []int64
	for i, id := range children {
		if !found[i] {
			orphans = append(orphans, id)
		}
	}
	if err := r.cancel(ctx, orphans); err != nil {
		return err
	}
	return r.acknowledge(ctx, messages)
}

// cancelChildren cancels the children that jobs were waiting for when they were cancelled or deleted, or expired.
// A job that has failed keeps its children, since it may be retried. It is safe to repeat.
func (r *round) cancelChildren(ctx context.Context, messages []*message) error {
	var deliveries []store.Delivery
	var children []int64
	for _, m := range messages {
		if m.Change == store.Change(store.Failed) {
			continue
		}
		// If the parent is retried, this tells it to call anew. It comes too late if the child has returned.
		abandoned := Ending{ID: m.Child.ID, State: store.Cancelled, Abandoned: true}
		deliveries = append(deliveries, store.Delivery{
			ID:     m.ID,
			Name:   ReturnName(m.Child.Token),
			Value:  abandoned.Pack(),
			Effect: store.Wake,
		})
		children = append(children, m.Child.ID)
	}
	if _, err := r.deliver(ctx, deliveries); err != nil {
		return err
	}
	if err := r.cancel(ctx, children); err != nil {
		return err
	}
	return r.acknowledge(ctx, messages)
}

// cancel cancels those of the jobs that are unfinished.
func (e *Engine) cancel(ctx context.Context, ids []int64) error {
	for page := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), store.MaxPage) {
		if _, err := e.store.Apply(ctx, store.CancelJob, page, nil); err != nil {
			return err
		}
	}
	return nil
}
