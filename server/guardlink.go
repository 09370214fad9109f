package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// This file is the part of the guard for the links between jobs. The server's engine acts on links with full
// rights. So whatever a link would make it do is checked when the link arrives, against the token that sends it.

var (
	_ flow.Served  = (*guard)(nil)
	_ flow.Service = (*guard)(nil)
)

// Flows implements [flow.Served].
func (g *guard) Flows() flow.Service { return g }

// Require can lock older programs out of the store, so it takes a token that could go on to use links or steps.
func (g *guard) Require(ctx context.Context, tx store.Tx) error {
	if err := g.token.mayForOwn(Enqueue); err != nil && !g.token.has(Work) {
		return err
	}
	err := g.flows.Require(ctx, tx)
	if errors.Is(err, store.ErrInUse) && !g.token.isOwner() { // The error names workers.
		return fmt.Errorf("groups, dependencies and steps cannot be used yet: %w; upgrade them first", store.ErrInUse)
	}
	return err
}

func (g *guard) Admit(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	if !flow.HasLinks(jobs) {
		return nil
	}
	err := g.admit(ctx, tx, jobs)
	if once, isIdempotent := g.inner.(*idempotentStore); isIdempotent {
		once.refusal = err // A repeated request adds nothing, so it does not matter if what it waits for is gone.
		return nil
	}
	return err
}

func (g *guard) admit(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	check := linkCheck{guard: g, role: Enqueue}
	if err := g.MayAdd(jobs); err != nil {
		return err
	}
	if err := g.verifyMembers(ctx, jobs); err != nil {
		return err
	}
	for i := range jobs {
		if i > 0 && hasSameLinks(&jobs[i-1], &jobs[i]) { // The members of a group come by the thousand.
			continue
		}
		if err := check.addLinksOf(&jobs[i]); err != nil {
			return err
		}
	}
	if err := check.checkReach(ctx); err != nil {
		return err
	}
	if _, err := g.rebindLabels(jobs); err != nil {
		return err
	}
	if err := g.Require(ctx, tx); err != nil {
		return err
	}
	return g.flows.Admit(ctx, tx, jobs)
}

func hasSameLinks(a, b *store.Spec) bool {
	return a.Key == b.Key && a.ByMember == b.ByMember && bytes.Equal(a.Meta, b.Meta)
}

// linkCheck checks the jobs that links would add later, and collects the jobs and groups that the links name.
type linkCheck struct {
	guard *guard
	role  Role // in which the token adds jobs

	awaited []int64
	joined  map[joining]bool
}

type joining struct {
	group    flow.GroupRef
	byMember bool
}

// addLinksOf takes in the links of a job that the token may add.
func (c *linkCheck) addLinksOf(job *store.Spec) error {
	links, err := flow.LinksOf(&job.Body)
	if err != nil {
		return err
	}
	return c.addLinks(job, &links)
}

func (c *linkCheck) addLinks(job *store.Spec, links *flow.Links) error {
	if err := links.Check(job); err != nil {
		return err
	}
	c.awaited = append(c.awaited, links.After...)
	if links.Group != "" {
		if c.joined == nil {
			c.joined = map[joining]bool{}
		}
		c.joined[joining{group: flow.GroupRef{Key: job.Key, Name: links.Group}, byMember: job.ByMember}] = true
	}
	if links.OnFailure == nil {
		return nil
	}
	return c.addLater(links.OnFailure, nil)
}

// addLater takes in a job that the engine is to add. It must have this parent, or none if that is nil.
func (c *linkCheck) addLater(later *flow.Job, parent *flow.Parent) error {
	job := later.Spec()
	job.ByMember = c.role == Work
	token := &c.guard.token
	links, linksErr := flow.LinksOf(&job.Body)
	rightsErr := cmp.Or(token.mayForOwn(c.role, job.Queue), token.mayAddAsTenant(&job))
	if err := cmp.Or(later.Check(c.guard.maxPayload), rightsErr, linksErr); err != nil {
		return err
	}
	if parent != nil {
		if links.Parent == nil || *links.Parent != *parent {
			return valid.Errorf("child", "its parent is not the job that calls it")
		}
		links.Parent = nil
	}
	return c.addLinks(&job, &links)
}

// checkReach refuses links to the jobs and groups that the token may not see.
// A job that is hidden from it gets the same answer as one that does not exist.
func (c *linkCheck) checkReach(ctx context.Context) error {
	g := c.guard
	if !g.token.isConfined() {
		return nil
	}
	awaited := slices.Compact(slices.Sorted(slices.Values(c.awaited)))
	if err := flow.CheckExisting(ctx, g, store.Tx{}, awaited); err != nil {
		return err
	}
	for j := range c.joined {
		if err := g.mayJoin(ctx, j.group, j.byMember); err != nil {
			return err
		}
	}
	return nil
}

// Existing is allowed for every token, and leaves out the jobs that it does not reach.
func (g *guard) Existing(ctx context.Context, tx store.Tx, ids []int64) ([]int64, error) {
	if g.token.isConfined() {
		return g.reachableIDs(ctx, ids)
	}
	return g.inner.Existing(ctx, tx, ids)
}

// Subscribe takes an owner, because a tag can tell the engine to do anything.
func (g *guard) Subscribe(ctx context.Context, subscriptions []store.Subscription) ([]bool, error) {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return nil, err
	}
	defer g.Wake()
	return g.inner.Subscribe(ctx, subscriptions)
}

// Run is called only for the server's own upkeep.
func (g *guard) Run(ctx context.Context, report func(error)) {
	if g.token.isOwner() {
		g.flows.Run(ctx, report)
	}
}

func (g *guard) Wake() { g.flows.Wake() }

func (g *guard) Nudge(context.Context) { g.Wake() }

// Settle is allowed for any worker, which needs it to end a drain. It only hastens what the server does anyway.
func (g *guard) Settle(ctx context.Context) error {
	if err := g.token.may(Work); err != nil {
		return err
	}
	return g.flows.Settle(ctx)
}

func (g *guard) SettleKey(ctx context.Context, key string) error {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return err
	}
	return g.flows.SettleKey(ctx, key)
}

// Link is allowed for any worker, as Settle is.
func (g *guard) Link(ctx context.Context) error {
	if err := g.token.may(Work); err != nil {
		return err
	}
	return g.flows.Link(ctx)
}

func (*guard) CreateRecords(context.Context, store.Tx, []store.Record) error {
	return errors.ErrUnsupported
}
