package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// This file is the part of the guard for steps, signals, and the jobs that a handler adds through its worker.

var _ steps.Signaller = (*guard)(nil)

// Signal implements [steps.Signaller]. Whoever may add jobs to a queue may also give its jobs signals.
func (g *guard) Signal(ctx context.Context, id int64, name string, value []byte) error {
	if err := g.token.mayForOwn(Enqueue); err != nil {
		return err
	}
	jobs, err := g.findReachable(ctx, id)
	if err != nil {
		return err
	}
	if jobs[id] == nil {
		return store.ErrNotFound
	}
	if err := g.token.mayForOwn(Enqueue, jobs[id].Queue); err != nil {
		return err
	}
	if err := g.Require(ctx, store.Tx{}); err != nil {
		return err
	}
	return steps.Signal(ctx, g.whole, id, name, value)
}

// findReachable returns those of some jobs that the token reaches, without their payloads.
func (g *guard) findReachable(ctx context.Context, ids ...int64) (map[int64]*store.Job, error) {
	found := map[int64]*store.Job{}
	for page := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), store.MaxPage) {
		for jobs, err := range store.Pages(ctx, g.inner, g.narrow(store.Filter{IDs: page, Brief: true})) {
			if err != nil {
				return nil, err
			}
			for i := range jobs {
				found[jobs[i].ID] = &jobs[i]
			}
		}
	}
	return found, nil
}

// mayRun returns why the token cannot be running a job, or nil. The job is nil if the token has not found it.
func (g *guard) mayRun(job *store.Job) error {
	if job == nil || job.State != store.Running {
		return fmt.Errorf("%w: %w", weir.ErrWrongState, store.ErrNotHeld)
	}
	return g.token.may(Work, job.Queue)
}

// Attachments shows a worker those of the jobs that are running in its queues, and a reader those of any it reaches.
func (g *guard) Attachments(ctx context.Context, id int64, after string) (store.AttachmentPage, error) {
	readErr := g.token.mayForOwn(Read)
	switch {
	case readErr == nil && !g.token.isConfined():
		return g.inner.Attachments(ctx, id, after)
	case readErr != nil && !g.token.has(Work):
		return store.AttachmentPage{}, readErr
	}
	jobs, err := g.findReachable(ctx, id)
	if err != nil {
		return store.AttachmentPage{}, err
	}
	runErr := g.mayRun(jobs[id])
	switch {
	case runErr == nil:
		return g.inner.Attachments(ctx, id, after)
	case readErr != nil:
		return store.AttachmentPage{}, runErr
	case jobs[id] == nil:
		return store.AttachmentPage{}, nil
	default:
		return g.ownAttachments(ctx, id, after)
	}
}

// ownAttachments blanks the results of the jobs that a job has waited for, since the token may not reach those.
// It also leaves out the result and the error of each child that the token does not find.
func (g *guard) ownAttachments(ctx context.Context, id int64, after string) (store.AttachmentPage, error) {
	page, err := g.inner.Attachments(ctx, id, after)
	if err != nil {
		return store.AttachmentPage{}, err
	}
	page.Attachments = slices.Clone(page.Attachments)
	returns := map[int]flow.Ending{}
	var children []int64
	for i := range page.Attachments {
		switch attachment := &page.Attachments[i]; {
		case flow.IsAwaitedEnding(attachment):
			attachment.Value = flow.Ending{}.Pack()
		case strings.HasPrefix(attachment.Name, flow.ReturnName("")):
			ending, err := flow.UnpackEnding(attachment.Value)
			if err != nil {
				return store.AttachmentPage{}, err
			}
			if ending.ID != 0 { // Otherwise the child was never added.
				returns[i] = ending
				children = append(children, ending.ID)
			}
		}
	}

	found, err := g.findReachable(ctx, children...)
	if err != nil {
		return store.AttachmentPage{}, err
	}
	for i, ending := range returns {
		if found[ending.ID] == nil {
			page.Attachments[i].Value = flow.Ending{ID: ending.ID, State: ending.State}.Pack()
		}
	}
	return page, nil
}

func (*guard) Attach(context.Context, store.Tx, int64, store.ClaimRef, *store.Attachment) error {
	return errors.ErrUnsupported
}

// Deliver lets a worker time out the waits of running jobs. Any other delivery takes an owner.
func (g *guard) Deliver(ctx context.Context, deliveries []store.Delivery) ([]store.Delivered, error) {
	if g.token.isOwner() {
		defer g.Wake()
		return g.inner.Deliver(ctx, deliveries)
	}
	if err := g.token.may(Work); err != nil {
		return nil, err
	}
	ids := make([]int64, len(deliveries))
	for i := range deliveries {
		if !steps.IsTimeout(&deliveries[i]) {
			return nil, fmt.Errorf("%w: a worker can deliver nothing but the timeout of a wait", store.ErrDenied)
		}
		ids[i] = deliveries[i].ID
	}
	jobs, err := g.findReachable(ctx, ids...)
	if err != nil {
		return nil, err
	}
	if err := valid.Each(ids, func(id *int64) error { return g.mayRun(jobs[*id]) }); err != nil {
		return nil, err
	}
	return g.inner.Deliver(ctx, deliveries)
}

// checkPosts returns a request whose posts add only jobs that the token may add.
//
// A handler can ask for a job that its worker's token does not allow. To refuse the exchange would stop
// the worker, and every other that then got the job. So only that job, or its call, fails with the reason.
func (g *guard) checkPosts(ctx context.Context, req *store.Request) (*store.Request, error) {
	if g.token.isOwner() {
		return req, nil
	}
	ids, err := postersOf(req)
	if err != nil || len(ids) == 0 {
		return req, err
	}
	jobs, err := g.findReachable(ctx, ids...)
	if err != nil {
		return nil, err
	}

	checked := *req
	checked.Outcomes = slices.Clone(req.Outcomes)
	for i := range checked.Outcomes {
		if err := g.checkFollowUps(ctx, &checked.Outcomes[i], jobs); err != nil {
			return nil, err
		}
	}
	checked.Reports = slices.Clone(req.Reports)
	for i := range checked.Reports {
		report := &checked.Reports[i]
		if err := g.checkCalls(ctx, report, jobs[report.ID]); err != nil {
			return nil, err
		}
	}
	return &checked, nil
}

// postersOf returns the ids of the jobs whose updates have posts. It refuses an attachment that no worker writes.
func postersOf(req *store.Request) (ids []int64, err error) {
	for i := range req.Outcomes {
		if req.Outcomes[i].Post != nil {
			ids = append(ids, req.Outcomes[i].ID)
		}
	}
	for _, report := range req.Reports {
		for i := range report.Attachments {
			attachment := &report.Attachments[i]
			if !steps.IsRecord(attachment) {
				return nil, fmt.Errorf("%w: a worker can record only steps, and not %.60q",
					store.ErrDenied, attachment.Name)
			}
			if attachment.Post != nil {
				ids = append(ids, report.ID)
			}
		}
	}
	return ids, nil
}

// checkFollowUps turns a success into a failure if its post is refused.
func (g *guard) checkFollowUps(ctx context.Context, outcome *store.Outcome, jobs map[int64]*store.Job) error {
	if outcome.Post == nil || outcome.Verdict != store.Succeed {
		outcome.Post = nil
		return nil
	}
	post, err := g.checkPost(ctx, outcome.Post, jobs[outcome.ID], nil)
	if !isRefusal(err) {
		outcome.Post = post
		return err
	}
	*outcome = store.Outcome{
		ClaimRef: outcome.ClaimRef,
		Verdict:  store.Fail,
		Ran:      outcome.Ran,
		Error:    valid.ErrorText("add follow-up jobs: " + err.Error()),
	}
	return nil
}

// checkCalls makes each call whose post is refused return at once, as if its child had failed.
func (g *guard) checkCalls(ctx context.Context, report *store.Report, job *store.Job) error {
	var returns []store.Attachment
	report.Attachments = slices.Clone(report.Attachments)
	for i := range report.Attachments {
		attachment := &report.Attachments[i]
		if attachment.Post == nil {
			continue
		}
		token, isCall := steps.CallToken(attachment)
		if !isCall {
			return fmt.Errorf("%w: only a step that is a call can add a job", store.ErrDenied)
		}
		post, err := g.checkPost(ctx, attachment.Post, job, &flow.Parent{ID: report.ID, Token: token})
		attachment.Post = post
		if isRefusal(err) {
			attachment.Post = nil
			returns = append(returns, steps.FailedReturn(token, err))
		} else if err != nil {
			return err
		}
	}
	if returns == nil || job == nil {
		return nil
	}
	for _, failed := range returns {
		isSame := func(a store.Attachment) bool { return a.Name == failed.Name }
		if !slices.ContainsFunc(report.Attachments, isSame) {
			report.Attachments = append(report.Attachments, failed)
		}
	}
	// The store remembers this until the claim ends, so the job is not left parked.
	_, err := g.inner.Deliver(ctx, []store.Delivery{{ID: job.ID, Effect: store.Wake}})
	return err
}

// checkPost returns a job's post as it is to be written, or why the token cannot write it.
// The post is for a call unless parent is nil.
func (g *guard) checkPost(
	ctx context.Context, post *store.Post, job *store.Job, parent *flow.Parent,
) (*store.Post, error) {
	added, err := flow.JobsOf(post)
	switch {
	case err != nil:
		return nil, err
	case job == nil || !flow.IsOfKey(post, job.Key):
		return nil, valid.Errorf("post", "it is not for the job that it comes with")
	case len(added) == 0, parent != nil && len(added) > 1:
		return nil, valid.Errorf("post", "it has %d jobs", len(added))
	}
	check := linkCheck{guard: g, role: Work}
	for i := range added {
		if err := check.addLater(&added[i], parent); err != nil {
			return nil, err
		}
	}
	if err := check.checkReach(ctx); err != nil {
		return nil, err
	}
	return g.rebindPost(post, added)
}

// isRefusal tells an error that would recur from a failure of the store.
func isRefusal(err error) bool {
	_, isInvalid := errors.AsType[*weir.InvalidError](err)
	return isInvalid || errors.Is(err, store.ErrDenied)
}
