package relay

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/gate"
)

// This file is the relay's use of package gate.

// exchangeThroughGate makes an exchange within the limits that span queues.
func (c *call) exchangeThroughGate(ctx context.Context, req *store.Request) (gate.Result, error) {
	if c.gate == nil {
		// A new gate begins with the settings that this server has read, and needs them to correct a cost.
		if slices.ContainsFunc(c.endings, correctsCosts) {
			if _, err := c.quotas.Recent(ctx); err != nil {
				return gate.Result{}, err
			}
		}
		c.gate = c.takeGate()
	}

	var refunds []gate.Ending
	for _, ending := range c.endings {
		if refund := takeRefunds(&ending); correctsCosts(refund) {
			refunds = append(refunds, refund)
		}
		c.gate.End(&ending, time.Now())
	}
	c.endings = nil
	if refunds == nil {
		return c.gate.Exchange(ctx, c.guarded, req)
	}
	return c.gate.Exchange(ctx, &refundingStore{Store: c.guarded, gate: c.gate, refunds: refunds}, req)
}

func correctsCosts(e gate.Ending) bool { return len(e.Corrected) > 0 }

// takeRefunds moves the corrections that lower a cost out of an ending, and into one of their own.
func takeRefunds(e *gate.Ending) gate.Ending {
	refund := gate.Ending{Job: e.Job}
	for limit, cost := range e.Corrected {
		if cost >= max(1, e.Costs[limit]) {
			continue
		}
		if refund.Corrected == nil {
			refund.Corrected = map[string]int64{}
		}
		refund.Corrected[limit] = cost
		delete(e.Corrected, limit)
	}
	return refund
}

// refundingStore gives a gate some refunds once an exchange has shown that its request is new. A worker sends its
// outcomes again if a reply is lost, and a second refund would let jobs pass the rate.
type refundingStore struct {
	store.Store
	gate    *gate.Gate
	refunds []gate.Ending
}

func (s *refundingStore) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	reply, err := s.Store.Exchange(ctx, req)
	if err != nil || reply.Gap || reply.LeaseLost {
		return reply, err
	}
	for i := range s.refunds {
		s.gate.End(&s.refunds[i], time.Now())
	}
	return reply, nil
}

// takeGate returns the gate that has made the lease's latest exchange, if this server has it, or else a new one.
func (c *call) takeGate() *gate.Gate {
	g := c.sessions.takeGate(&c.lease)
	if g == nil || !g.Continues(c.lease.LastReply) {
		return gate.New(c.quotas, c.runningJobs)
	}
	g.SetRunning(c.runningJobs)
	return g
}

func (c *call) runningJobs() (jobs []gate.Job) {
	for _, r := range c.running {
		jobs = append(jobs, r.gated())
	}
	if solo := c.lease.Solo; solo != nil {
		jobs = append(jobs, solo.gated())
	}
	return jobs
}

// keepGate leaves the gate for the worker's next request, if it has anything to remember.
func (c *call) keepGate() {
	if c.gate == nil || !c.gate.IsActive() {
		return
	}
	if c.session == nil {
		c.session = c.sessions.get(&c.lease)
	}
	c.sessions.keep(&c.lease, c.session)
	c.gate.SetRunning(nil) // It would keep the reply's payloads alive.
	c.session.gate.Store(c.gate)
}

// followCalls tells the planner which held lanes are to go next. The caller holds the session's lock.
func (c *call) followCalls(now time.Time) {
	s := c.session
	for _, q := range s.queues {
		q.ClearCalls()
	}
	c.hasCalls = false
	if c.gate == nil {
		return
	}
	mayStart := func(call gate.Call) bool { return s.queues[call.Queue].MayStart(call.Key) }
	var calls []gate.Call
	calls, c.callsAt = c.gate.Calls(c.lease.Worker.Concurrency, mayStart, now)
	for _, call := range calls {
		s.queues[call.Queue].Call(call.Key, call.Priority, call.Jobs)
		c.hasCalls = true
	}
}

func (c *claim) gated() gate.Job { return gate.Job{ClaimRef: c.ref(), Key: c.Key, Costs: c.Costs} }

// ending returns what the gate is to be told of a run that has ended.
func (u *JobUpdate) ending(c *claim) gate.Ending {
	e := gate.Ending{Job: c.gated(), Corrected: u.Costs}
	if u.Status == "snoozed" {
		e.SnoozedLimit = u.Limit
		e.Snooze = u.delay()
	}
	return e
}
