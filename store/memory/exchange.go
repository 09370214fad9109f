package memory

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Exchange(ctx context.Context, req *store.Request) (reply *store.Reply, err error) {
	err = e.atomically(ctx, func() error {
		reply, err = e.exchange(req)
		return err
	})
	return reply, err
}

// exchange takes the steps that [store.Request] lists, in that order.
func (e *engine) exchange(req *store.Request) (*store.Reply, error) {
	l, err := e.leaseFor(req)
	if err != nil {
		return nil, err
	}
	if l == nil {
		return &store.Reply{LeaseLost: true}, nil
	}
	messagesBefore := e.lastMessage
	reply := &store.Reply{Gap: l.lastExchange != req.LastReply}
	l.lastExchange = req.Number
	l.ttl = req.TTL
	l.renew(e.now)

	e.releaseUndelivered(l, req.LastReply)
	e.recordStarts(l, req.Starts)
	e.recordReports(l, req.Reports)
	e.recordOutcomes(l, req.Outcomes, isSuccess)
	e.recordOutcomes(l, req.Outcomes, isNotSuccess)
	claimed := 0
	for i := range req.Wants {
		status := e.answerWant(l, req.WantAfter(i, claimed))
		reply.Queues = append(reply.Queues, status)
		claimed += len(status.Claims)
	}
	if req.Close {
		e.abandon(l, len(l.claims))
	}
	reply.Posted = e.lastMessage > messagesBefore
	reply.RecordVersion = e.recordVersion(req.Record)
	if req.Survey {
		reply.Surveyed = true
		reply.Occupied = e.occupiedQueues()
	}

	for _, c := range l.claimsWhere((*claim).mustStop) {
		reply.Stops = append(reply.Stops, c.ID)
	}
	if reply.Gap {
		for _, c := range l.claimsWhere(func(c *claim) bool { return c.Token < req.Number }) {
			reply.Held = append(reply.Held, c.ClaimRef)
		}
	}
	return reply, nil
}

// occupiedQueues returns the names of the queues that have unfinished jobs, in order.
func (e *engine) occupiedQueues() (names []string) {
	for name, q := range e.queues {
		if q.counts.Scheduled+q.counts.Ready+q.counts.Running > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// releaseUndelivered hands back the jobs that were claimed in replies which never reached the worker.
func (e *engine) releaseUndelivered(l *lease, lastReply int64) {
	for _, c := range l.claimsWhere(func(c *claim) bool { return c.Token > lastReply }) {
		e.settle(c, store.Outcome{Verdict: store.Release})
	}
	e.endStep()
}

func (e *engine) recordStarts(l *lease, starts []store.ClaimRef) {
	for _, ref := range starts {
		c := l.findClaim(ref)
		if c == nil || c.job == nil || !c.job.StartedAt.IsZero() {
			continue
		}
		c.job.StartedAt = e.now
		c.job.UpdatedAt = e.now
	}
}

func (e *engine) recordReports(l *lease, reports []store.Report) {
	for _, report := range reports {
		c := l.findClaim(report.ClaimRef)
		if c == nil || c.job == nil {
			continue
		}
		c.job.UpdatedAt = e.now
		if report.Progress != nil {
			c.job.Progress = bytes.Clone(report.Progress)
		}
		if report.Checkpoint != nil {
			c.job.Checkpoint = bytes.Clone(report.Checkpoint)
		}
		for _, attachment := range report.Attachments {
			if c.job.attach(attachment.Name, attachment.Value, e.now) {
				e.post(c.job, attachment.Post)
			}
		}
	}
}

func isSuccess(v store.Verdict) bool { return v == store.Succeed }

func isNotSuccess(v store.Verdict) bool { return v != store.Succeed }

// recordOutcomes settles the outcomes whose verdicts match, as one step. It ignores those of stale claims.
func (e *engine) recordOutcomes(l *lease, outcomes []store.Outcome, match func(store.Verdict) bool) {
	for _, outcome := range outcomes {
		if c := l.findClaim(outcome.ClaimRef); c != nil && match(outcome.Verdict) {
			e.settle(c, outcome)
		}
	}
	e.endStep()
}

// settle ends a claim, and applies the outcome to its job unless the job has been deleted.
func (e *engine) settle(c *claim, outcome store.Outcome) {
	e.endClaim(c)
	j := c.job
	if j == nil {
		return
	}
	q := e.queue(j.Queue)
	outcome.Result = bytes.Clone(outcome.Result)
	if outcome.Verdict == store.Park && c.woken {
		outcome.Delay = 0
	}
	if outcome.Verdict == store.Succeed {
		e.post(j, outcome.Post)
	}
	e.move(j, func(now time.Time) []store.Event { return j.Settle(&outcome, q.settings.Ordered, now) })
	if outcome.BlocksKey() {
		k := q.key(j.Key)
		k.Snooze(&outcome, e.nowMicros())
		e.markDirty(k)
	}
}
