package gate

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// A key whose lane cannot be hidden is blocked in the store when its job is refused. Under a rate that lasts until
// the rate opens. Otherwise it lasts for one blockParts-th of the time for which the key has been refused.
const (
	blockParts    = 4
	minBlock      = 25 * time.Millisecond
	minPauseBlock = time.Second
	// MaxBlock is the longest such block, and so the longest that a change of settings can take to reach the key.
	MaxBlock = 10 * time.Second
)

// candidate is a claimed job that has yet to be judged.
type candidate struct {
	job
	demands []demand
}

// admit judges the claims of a reply, and rewrites its statuses. It returns the outcomes of the jobs that it refuses.
func (g *Gate) admit(
	ctx context.Context, s store.Store, req *store.Request, reply *store.Reply,
) ([]store.Outcome, error) {
	tenants, err := g.readTenants(ctx, reply)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	candidates := make([][]candidate, len(reply.Queues))
	for i := range reply.Queues {
		candidates[i] = g.candidatesOf(req.Wants[i].Queue, reply.Queues[i].Claims, tenants, now)
	}
	if err := g.acquire(ctx, s, true); err != nil {
		return nil, err
	}

	var refused []store.Outcome
	now = time.Now()
	for i := range reply.Queues {
		status := &reply.Queues[i]
		j := judgement{gate: g, queue: g.queue(req.Wants[i].Queue), status: status, token: req.Number, now: now}
		g.reweighLanes(j.queue, status, tenants)
		j.queue.relist(&req.Wants[i], status, tenants, now)
		refused = append(refused, j.judgeAll(candidates[i])...)
	}
	for i := range reply.Queues {
		g.hide(g.queue(req.Wants[i].Queue), &reply.Queues[i], now)
	}
	return refused, nil
}

// readTenants returns the tenants of a reply's claims and lanes.
func (g *Gate) readTenants(ctx context.Context, reply *store.Reply) (map[string]*quota.Tenant, error) {
	var keys []string
	for _, status := range reply.Queues {
		for i := range status.Claims {
			if i == 0 || status.Claims[i].Key != status.Claims[i-1].Key {
				keys = append(keys, status.Claims[i].Key)
			}
		}
		for _, l := range status.Lanes {
			keys = append(keys, l.Key)
		}
	}
	tenants, err := g.view.Tenants(ctx, keys)
	if err != nil {
		return nil, err
	}
	byKey := make(map[string]*quota.Tenant, len(keys))
	for i, key := range keys {
		byKey[key] = tenants[i]
	}
	return byKey, nil
}

// candidatesOf works out what a queue's claims take, and adds that to the needs.
func (g *Gate) candidatesOf(
	queue string, claims []store.Claim, tenants map[string]*quota.Tenant, now time.Time,
) []candidate {
	isSnoozed := now.Before(g.snoozedUntil(queue))
	hasNamedLimits := len(g.view.Uses[queue]) > 0
	candidates := make([]candidate, len(claims))
	for i := range claims {
		c := &candidates[i]
		c.job = job{queue: queue, key: claims[i].Key, tenant: tenants[claims[i].Key]}
		if hasNamedLimits {
			c.costs = claims[i].Costs()
		}
		c.demands = g.demandsOf(&c.job)
		if !isSnoozed && !c.tenant.Paused {
			g.addNeeds(c.demands, 1)
		}
	}
	return candidates
}

// judgement is the judging of the claims in one status.
type judgement struct {
	gate   *Gate
	queue  *queue
	status *store.Status
	token  int64
	now    time.Time

	// blocks has an entry for each key of which a job has been refused. It says how long to block the key in the store.
	blocks map[string]time.Duration
}

// judgeAll leaves the admitted claims in the status, and returns the outcomes of the others.
func (j *judgement) judgeAll(candidates []candidate) (refused []store.Outcome) {
	claims := j.status.Claims
	j.status.Claims = claims[:0]
	hasRivals := len(j.queue.lanes) > 1
	for i := range claims {
		claim := claims[i]
		c := &candidates[i]
		weight := j.gate.weightOf(j.queue, c.key, cmp.Or(j.status.Weights[c.key], fair.One), c.tenant)
		if !j.judge(&claim, c) {
			refused = append(refused, j.release(&claim))
			if j.blocks[c.key] == 0 && len(j.queue.lanes) < store.MaxSteered {
				j.queue.takeBack(&claim, c, weight, j.now)
			}
			continue
		}
		if hasRivals && weight != fair.One && !j.queue.hasOwnWeight[c.key] {
			j.gate.oweForStart(j.queue, &claim, weight)
		}
		j.accept(&claim, c, weight)
		j.status.Claims = append(j.status.Claims, claim)
	}
	// This comes last, since the loop takes a weight in the status for one that is set in the queue.
	for i := range candidates {
		if c := &candidates[i]; !j.queue.hasOwnWeight[c.key] {
			j.status.SetWeight(c.key, j.gate.view.TermsOf(c.tenant).Weight)
		}
	}
	return refused
}

// judge reports whether a job may start. No job overtakes one of its key that has been refused.
func (j *judgement) judge(claim *store.Claim, c *candidate) bool {
	if _, isRefused := j.blocks[c.key]; isRefused {
		return false
	}
	j.noteCosts(claim, c)
	short := shortOf(c.demands, j.now)
	if short == nil && !c.tenant.Paused && !j.now.Before(j.gate.snoozedUntil(j.queue.name)) {
		return true
	}
	if j.blocks == nil {
		j.blocks = map[string]time.Duration{}
	}
	j.blocks[c.key] = j.refuse(c, short)
	return false
}

// noteCosts takes a job's costs as the guess at those of the next job in its lane.
func (j *judgement) noteCosts(claim *store.Claim, c *candidate) {
	j.queue.costs = c.costs
	if len(c.demands) == 0 {
		return
	}
	if l := findLane(j.queue.lanes, c.key, claim.Priority); l != nil {
		l.costs = c.costs
		j.gate.served++
		l.lastServed = j.gate.served
	}
}

// shortOf returns the first counter of which the worker does not have enough in hand, or nil.
func shortOf(demands []demand, now time.Time) *counter {
	for _, d := range demands {
		lacksToken := d.amount > 0 && !d.bucket.covers(1, d.amount)
		if lacksToken || d.permits > d.semaphore.spare(now) {
			return d.counter
		}
	}
	return nil
}

func (j *judgement) accept(claim *store.Claim, c *candidate, weight fair.Weight) {
	if len(c.demands) == 0 {
		return
	}
	for _, d := range c.demands {
		d.refusedSince = time.Time{}
		d.bucket.take(d.amount)
		if within := d.bucket.startWithin(d.amount); within > 0 {
			claim.StartWithin = min(cmp.Or(claim.StartWithin, within), within)
			j.status.Spacing = min(cmp.Or(j.status.Spacing, d.amount), d.amount)
		}
	}
	ref := store.ClaimRef{ID: claim.ID, Queue: claim.Queue, Token: j.token}
	j.gate.hold(ref, holding{queue: j.queue, key: c.key, costs: c.costs, demands: c.demands, weight: weight, since: j.now})
}

// refuse notes that a key's first job cannot start, and returns how long to block the key. short is the counter that
// the job is short of, or nil if its tenant is paused or one of its limits is snoozed.
func (j *judgement) refuse(c *candidate, short *counter) (block time.Duration) {
	heldKeys := j.queue.hidden + len(j.blocks) + 1
	switch {
	case c.tenant.Paused:
		short = j.gate.counter(scope{key: c.key})
		if heldKeys > maxPaused {
			block = max(minPauseBlock, short.nextBlock(j.now))
		}
	case short == nil:
		return 0
	case heldKeys > maxHidden && (!short.scope.isTotal || j.queue.isClogged):
		block = short.nextBlock(j.now)
	}
	short.deny(j.now.Add(block))
	return block
}

// nextBlock returns for how long to block a key that the counter has refused.
func (c *counter) nextBlock(now time.Time) time.Duration {
	if c.refusedSince.IsZero() {
		c.refusedSince = now
	}
	block := max(minBlock, now.Sub(c.refusedSince)/blockParts)
	if c.bucket.isTight(now) {
		block = c.bucket.openAt.Sub(now)
	}
	return min(block, MaxBlock)
}

func (j *judgement) release(claim *store.Claim) store.Outcome {
	ref := store.ClaimRef{ID: claim.ID, Queue: claim.Queue, Token: j.token}
	return store.Outcome{ClaimRef: ref, Verdict: store.Release, Delay: j.blocks[claim.Key]}
}
