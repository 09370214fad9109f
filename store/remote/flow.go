package remote

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// The server has the engine for groups, dependencies and follow-ups. This file passes a client's calls on to it.

var _ flow.Served = (*engine)(nil)

var errNoFlows = errors.New("the server is too old for groups, dependencies, follow-ups and steps; upgrade it first")

// Flows implements [flow.Served].
func (e *engine) Flows() flow.Service { return e }

// withFlows explains the refusal of a server of format 1, for a call that such a server lacks.
func withFlows(post wire.Poster) wire.Poster {
	return func(ctx context.Context, name string, body []byte) ([]byte, error) {
		reply, err := post(ctx, name, body)
		if isNoRoute(err) {
			return nil, errNoFlows
		}
		return reply, err
	}
}

// enqueueLinked adds jobs of which some have links.
func (e *engine) enqueueLinked(ctx context.Context, jobs []store.Spec) ([]store.Receipt, error) {
	if !e.facts.NeedsTickets {
		return wire.EnqueueLinked.Make(ctx, withFlows(e.postJobs), jobs)
	}
	added, err := wire.EnqueueLinkedWithTickets.Make(ctx, withFlows(e.postJobs), jobs)
	e.tickets.keepAll(added)
	return added.Receipts, err
}

func (e *engine) Require(ctx context.Context, tx store.Tx) error {
	switch {
	case tx != store.Tx{}:
		return errNoTx
	case e.hasFlows.Load():
		return nil
	}
	if _, err := wire.RequireFlows.Make(ctx, withFlows(e.post), wire.None{}); err != nil {
		return err
	}
	e.hasFlows.Store(true)
	return nil
}

// Admit leaves the jobs as they are. The server admits them when they arrive.
func (e *engine) Admit(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	isAnyLinked, err := flow.CheckLinks(jobs)
	if err != nil || !isAnyLinked {
		return err
	}
	return e.Require(ctx, tx)
}

func (e *engine) CloseGroup(ctx context.Context, tx store.Tx, group flow.GroupRef, final []flow.Job) error {
	if tx != (store.Tx{}) {
		return errNoTx
	}
	_, err := wire.CloseGroup.Make(ctx, withFlows(e.post), wire.Closing{Group: group, Final: final})
	return err
}

func (e *engine) CancelGroup(ctx context.Context, group flow.GroupRef) error {
	_, err := wire.CancelGroup.Make(ctx, withFlows(e.post), group)
	return err
}

func (e *engine) DeleteGroup(ctx context.Context, group flow.GroupRef) error {
	_, err := wire.DeleteGroup.Make(ctx, withFlows(e.post), group)
	return err
}

func (e *engine) Group(ctx context.Context, group flow.GroupRef, byState bool) (flow.Group, error) {
	return wire.Group.Make(ctx, withFlows(e.post), wire.GroupQuery{Group: group, ByState: byState})
}

func (e *engine) Groups(ctx context.Context, filter flow.GroupFilter) ([]flow.Group, error) {
	return wire.Groups.Make(ctx, withFlows(e.post), filter)
}

func (e *engine) Endings(ctx context.Context, group flow.GroupRef, after int64) ([]flow.Ending, error) {
	packed, err := wire.Endings.Make(ctx, withFlows(e.post), wire.EndingsQuery{Group: group, After: after})
	if err != nil {
		return nil, err
	}
	endings := make([]flow.Ending, len(packed))
	for i := range packed {
		endings[i], err = flow.UnpackEnding(packed[i])
		if err != nil {
			return nil, err
		}
	}
	return endings, nil
}

// Run does nothing, since the server carries out the outbox's instructions.
func (*engine) Run(context.Context, func(error)) {}

// Wake does nothing, since the server sees each call that writes to the outbox.
func (*engine) Wake() {}

func (*engine) Nudge(context.Context) {}

func (e *engine) Settle(ctx context.Context) error {
	return ifHasOutbox(wire.Settle.Make(ctx, e.post, wire.None{}))
}

func (e *engine) SettleKey(ctx context.Context, key string) error {
	return ifHasOutbox(wire.SettleKey.Make(ctx, e.post, key))
}

func (e *engine) Link(ctx context.Context) error {
	return ifHasOutbox(wire.Link.Make(ctx, e.post, wire.None{}))
}

// ifHasOutbox drops the refusal of a server of format 1, whose store has no messages to wait for.
func ifHasOutbox(_ wire.None, err error) error {
	if isNoRoute(err) {
		return nil
	}
	return err
}
