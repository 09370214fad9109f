package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// This file is the part of the guard for groups. A tenant's token reaches the groups of its key. A token that is
// confined to queues reaches a group if all of its members are in those queues. Other groups do not exist for
// it, except that their names are taken.

// queuesOf returns the queues of a group. It returns none if they make no difference to the token.
func (g *guard) queuesOf(ctx context.Context, group flow.GroupRef) (flow.GroupQueues, error) {
	if len(g.token.Queues) == 0 {
		return flow.GroupQueues{}, nil
	}
	return flow.QueuesOf(ctx, g.whole, group)
}

// reachesGroup goes by the final jobs if the group has no member.
func (t *Token) reachesGroup(queues flow.GroupQueues) bool {
	isOutside := func(queue string) bool { return !t.reaches(queue) }
	if len(queues.Members) == 0 {
		return !slices.ContainsFunc(queues.Final, isOutside)
	}
	return !slices.ContainsFunc(queues.Members, isOutside)
}

// mayUseGroup returns why the token cannot act in a role on a group, or nil.
func (g *guard) mayUseGroup(ctx context.Context, role Role, group flow.GroupRef) error {
	if err := cmp.Or(g.token.mayForOwn(role), g.token.mayReadKeys(&group.Key)); err != nil {
		return err
	}
	queues, err := g.queuesOf(ctx, group)
	if err == nil && !g.token.reachesGroup(queues) {
		return flow.ErrNoGroup
	}
	return err
}

// mayJoin returns why the token cannot add to a group or close it, or nil. To add on
// behalf of a running member, it need only reach a queue that has members.
func (g *guard) mayJoin(ctx context.Context, group flow.GroupRef, byMember bool) error {
	queues, err := g.queuesOf(ctx, group)
	if err != nil || g.token.reachesGroup(queues) || byMember && slices.ContainsFunc(queues.Members, g.token.reaches) {
		return err
	}
	return fmt.Errorf("%w: the %v has jobs in queues that the token is not for", store.ErrDenied, group)
}

// groupOfRunning returns a job's group. It returns none if the job is not running, or the token does not reach it.
func (g *guard) groupOfRunning(ctx context.Context, id int64) (flow.GroupRef, error) {
	job, _, err := g.getIfReachable(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && job.State != store.Running:
		return flow.GroupRef{}, nil
	case err != nil:
		return flow.GroupRef{}, err
	}
	links, err := flow.LinksOf(&job.Body)
	return flow.GroupRef{Key: job.Key, Name: links.Group}, err
}

// verifyMembers clears [store.Spec.ByMember] for each job that does not name a running member of its own group.
func (g *guard) verifyMembers(ctx context.Context, jobs []store.Spec) (err error) {
	if g.token.isOwner() {
		return nil
	}
	groups := map[int64]flow.GroupRef{0: {}} // by member
	for i := range jobs {
		job := &jobs[i]
		if !job.ByMember {
			continue
		}
		if _, isKnown := groups[job.MemberID]; !isKnown {
			groups[job.MemberID], err = g.groupOfRunning(ctx, job.MemberID)
			if err != nil {
				return err
			}
		}
		joins := flow.GroupRef{Key: job.Key, Name: enqueue.Entries(job.Meta)[enqueue.GroupEntry]}
		job.ByMember = joins == groups[job.MemberID]
	}
	return nil
}

func (g *guard) CloseGroup(ctx context.Context, tx store.Tx, group flow.GroupRef, final []flow.Job) error {
	check := linkCheck{guard: g, role: Enqueue, joined: map[joining]bool{{group: group}: true}}
	if err := cmp.Or(g.token.mayForOwn(Enqueue), g.token.mayReadKeys(&group.Key)); err != nil {
		return err
	}
	for i := range final {
		if err := check.addLater(&final[i], nil); err != nil {
			return err
		}
	}
	if err := check.checkReach(ctx); err != nil {
		return err
	}
	if _, err := g.rebindLater(final); err != nil {
		return err
	}
	if err := g.Require(ctx, tx); err != nil {
		return err
	}
	return g.withinCaps(ctx, group, final, func() error { return g.flows.CloseGroup(ctx, tx, group, final) })
}

func (g *guard) CancelGroup(ctx context.Context, group flow.GroupRef) error {
	if err := g.mayUseGroup(ctx, Admin, group); err != nil {
		return err
	}
	return g.flows.CancelGroup(ctx, group)
}

func (g *guard) DeleteGroup(ctx context.Context, group flow.GroupRef) error {
	if err := g.mayUseGroup(ctx, Admin, group); err != nil {
		return err
	}
	return g.flows.DeleteGroup(ctx, group)
}

// Group is also allowed for a producer, so that it can wait for the groups that it fills. It shows only counts,
// and the sealed payloads of the final jobs to a token that needs them to repeat the close.
func (g *guard) Group(ctx context.Context, group flow.GroupRef, byState bool) (flow.Group, error) {
	role := Read
	if g.token.hasForOwn(Enqueue) {
		role = Enqueue
	}
	if err := g.mayUseGroup(ctx, role, group); err != nil {
		return flow.Group{}, err
	}
	described, err := g.flows.Group(ctx, group, byState)
	if err != nil || len(described.SealedFinal) == 0 {
		return described, err
	}
	queues, err := g.queuesOf(ctx, group)
	if err != nil || g.token.mayForOwn(Enqueue, queues.Final...) != nil {
		described.SealedFinal = nil
	}
	return described, err
}

// Groups skips the pages that have no group of the token's, because an empty page would end the listing.
func (g *guard) Groups(ctx context.Context, filter flow.GroupFilter) (reached []flow.Group, err error) {
	filter.Key = cmp.Or(filter.Key, g.token.Key)
	if err := cmp.Or(g.token.mayForOwn(Read), g.token.mayReadKeys(filter.Key)); err != nil {
		return nil, err
	}
	for len(reached) == 0 {
		page, err := g.flows.Groups(ctx, filter)
		if err != nil || len(page) == 0 {
			return nil, err
		}
		for i := range page {
			filter.After = &page[i].GroupRef
			err := g.mayUseGroup(ctx, Read, page[i].GroupRef)
			if err == nil {
				reached = append(reached, page[i])
			} else if !errors.Is(err, flow.ErrNoGroup) {
				return nil, err
			}
		}
	}
	return reached, nil
}

// Endings is also allowed for a worker that can run one of the group's final jobs.
func (g *guard) Endings(ctx context.Context, group flow.GroupRef, after int64) ([]flow.Ending, error) {
	if g.token.has(Work) && !g.token.isOwner() {
		queues, err := flow.QueuesOf(ctx, g.whole, group)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(queues.Final, g.token.reaches) {
			return g.flows.Endings(ctx, group, after)
		}
	}
	if err := g.mayUseGroup(ctx, Read, group); err != nil {
		return nil, err
	}
	endings, err := g.flows.Endings(ctx, group, after)
	if err == nil && len(endings) == 0 && after > 0 && len(g.token.Queues) > 0 {
		_, err = g.flows.Group(ctx, group, false) // A group that is missing must look like one that is hidden.
	}
	return endings, err
}
