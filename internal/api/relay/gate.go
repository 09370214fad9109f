package relay

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/gate"
)

// This file is the relay's use of package gate.

// exchangeThroughGate makes an exchange within the limits that span queues.
func (c *call) exchangeThroughGate(ctx context.Context, req *store.Request) (gate.Result, error) {
	if c.gate == nil {
		// A new gate begins with the settings that this server has read, and needs them to correct a cost.
		if len(c.corrections) > 0 {
			if _, err := c.quotas.Recent(ctx); err != nil {
				return gate.Result{}, err
			}
		}
		c.gate = c.takeGate()
	}

	for i := range c.endings {
		c.gate.End(&c.endings[i], time.Now())
	}
	c.endings = nil
	s := c.guarded
	if len(c.corrections) > 0 {
		s = &correctingStore{Store: s, gate: c.gate, corrections: c.corrections}
		c.corrections = nil
	}
	return c.gate.Exchange(ctx, s, req)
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

// ending returns what the gate is to be told at once of a run that has ended.
func (u *JobUpdate) ending(c *claim) gate.Ending {
	e := gate.Ending{Job: c.gated()}
	if u.Status == statusSnoozed {
		e.SnoozedLimit = u.Limit
		e.Snooze = u.delay()
	}
	return e
}
