package wire

import (
	"cmp"
	"context"
	"errors"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// The arguments of the calls for groups. The types of package flow are sent by their names in JSON,
// which are part of the stored formats.
type (
	// Closing is the arguments of [CloseGroup].
	Closing struct {
		Group flow.GroupRef
		Final []flow.Job
	}
	// GroupQuery is the arguments of [Group].
	GroupQuery struct {
		Group   flow.GroupRef
		ByState bool
	}
	// EndingsQuery is the arguments of [Endings].
	EndingsQuery struct {
		Group flow.GroupRef
		After int64
	}
)

// A server of format 1 would add a job that has links as a plain one. So calls that carry such
// jobs go by other names, which that server refuses. Their jobs may also be in a sequence or urgent.
var (
	EnqueueLinked            = Enqueue.renamed("enqueue-linked")
	EnqueueLinkedWithTickets = EnqueueWithTickets.renamed("enqueue-linked-with-tickets")
	SwapLinked               = Swap.renamed("swap-linked")
)

// These calls are the methods of [flow.Service].
var (
	RequireFlows = flowAction("require-flows", nil, func(ctx context.Context, f flow.Service, _ *None) error {
		return f.Require(ctx, store.Tx{})
	})
	CloseGroup = flowAction("close-group", checkClosing, func(ctx context.Context, f flow.Service, in *Closing) error {
		return f.CloseGroup(ctx, store.Tx{}, in.Group, in.Final)
	})
	CancelGroup = flowAction("cancel-group", checkGroup,
		func(ctx context.Context, f flow.Service, in *flow.GroupRef) error { return f.CancelGroup(ctx, *in) })
	DeleteGroup = flowAction("delete-group", checkGroup,
		func(ctx context.Context, f flow.Service, in *flow.GroupRef) error { return f.DeleteGroup(ctx, *in) })
	Settle = flowAction("settle", nil, func(ctx context.Context, f flow.Service, _ *None) error {
		return f.Settle(ctx)
	})
	SettleKey = flowAction("settle-key", nil, func(ctx context.Context, f flow.Service, key *string) error {
		return f.SettleKey(ctx, *key)
	})
	Link = flowAction("link", nil, func(ctx context.Context, f flow.Service, _ *None) error {
		return f.Link(ctx)
	})

	Group = flowCall("group", func(in *GroupQuery, _ int) error { return in.Group.Check() },
		func(ctx context.Context, f flow.Service, in *GroupQuery) (flow.Group, error) {
			return f.Group(ctx, in.Group, in.ByState)
		})
	Groups = flowCall("groups", nil,
		func(ctx context.Context, f flow.Service, in *flow.GroupFilter) ([]flow.Group, error) {
			return f.Groups(ctx, *in)
		})
	// Endings answers with what [flow.Ending.Pack] returns.
	Endings = flowCall("endings", checkEndingsQuery,
		func(ctx context.Context, f flow.Service, in *EndingsQuery) (packed [][]byte, err error) {
			endings, err := f.Endings(ctx, in.Group, in.After)
			for _, ending := range endings {
				packed = append(packed, ending.Pack())
			}
			return packed, err
		})
)

// flowCall returns a call of the service that a server's store provides.
func flowCall[In, Out any](
	name string, check func(*In, int) error, do func(context.Context, flow.Service, *In) (Out, error),
) *Call[In, Out] {
	ofStore := func(ctx context.Context, s store.Store, in *In) (out Out, err error) {
		served, ok := s.(flow.Served)
		if !ok {
			return out, errors.ErrUnsupported
		}
		return do(ctx, served.Flows(), in)
	}
	return &Call[In, Out]{name: name, check: check, do: ofStore}
}

// flowAction is like flowCall, for a call that has no result.
func flowAction[In any](
	name string, check func(*In, int) error, do func(context.Context, flow.Service, *In) error,
) *Call[In, None] {
	return flowCall(name, check, func(ctx context.Context, f flow.Service, in *In) (None, error) {
		return None{}, do(ctx, f, in)
	})
}

// admit checks the links of jobs that have arrived, and sets the fields that follow from them, which are never sent.
func admit(ctx context.Context, s store.Store, jobs []store.Spec) error {
	served, ok := s.(flow.Served)
	if !ok {
		return errors.ErrUnsupported
	}
	return served.Flows().Admit(ctx, store.Tx{}, jobs)
}

func checkGroup(in *flow.GroupRef, _ int) error { return in.Check() }

func checkClosing(in *Closing, maxPayload int) error {
	return cmp.Or(in.Group.Check(), valid.Each(in.Final, func(job *flow.Job) error { return job.Check(maxPayload) }))
}

func checkEndingsQuery(in *EndingsQuery, _ int) error {
	return cmp.Or(in.Group.Check(), valid.Range("id", in.After, 0, store.MaxExact))
}
