package gate

import (
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/weir/weir/internal/quota"
)

const (
	// tightFor is how long a limit counts as tight after it has denied something.
	tightFor = time.Second
	// forgetEvery is how often a gate forgets the counters that it no longer needs.
	forgetEvery = time.Second
	// Beyond maxCounters it also forgets rates that are used up, or it would keep one for each key of a long period.
	maxCounters = 10_000
)

// scope says whose jobs a counter counts.
type scope struct {
	limit   string // the name of a limit, or "" for a tenant's own limits
	key     string
	isTotal bool // it counts the jobs of all keys
}

// name returns the name of the scope's semaphore in the store. It is a hash, so that the store does not hold the key.
func (s scope) name() string {
	kind := "key"
	if s.isTotal {
		kind = "total"
	}
	hash := sha256.Sum256([]byte(kind + "\n" + s.limit + "\n" + s.key))
	return base64.RawURLEncoding.EncodeToString(hash[:15])
}

// counter is what a worker knows about the concurrency and the rate of one scope.
type counter struct {
	scope     scope
	name      string
	semaphore semaphore
	bucket    bucket
	shares    *shares // nil unless the scope is a total

	jobs         int       // how many of the worker's jobs count against it
	deniedUntil  time.Time // it is tight until then
	refusedSince time.Time // when it began to refuse every job; zero if it has admitted the latest

	need need // see permits.go
	room room // see turn.go
}

func (c *counter) isTight(now time.Time) bool {
	return now.Before(c.deniedUntil) || c.semaphore.isTight(now) || c.bucket.isTight(now)
}

// demand is what one job takes of a counter.
type demand struct {
	*counter
	permits int
	amount  time.Duration // of the bucket
}

// job is as much of a job as decides what it takes.
type job struct {
	queue  string
	key    string
	costs  map[string]int64
	tenant *quota.Tenant
}

// costIn returns what a job costs in a named limit.
func costIn(costs map[string]int64, limit string) int64 {
	if cost, isStated := costs[limit]; isStated {
		return cost
	}
	return 1
}

// rule is one limit that applies to a job, and what the job counts for in it.
type rule struct {
	scope   scope
	limits  quota.Limits
	permits int64
	tokens  int64
}

// appendRules appends the rules that can keep a job from starting.
func (g *Gate) appendRules(rules []rule, j *job) []rule {
	if limits := g.view.TermsOf(j.tenant).Limits; limits.Slows() {
		rules = append(rules, rule{scope: scope{key: j.key}, limits: limits, permits: 1, tokens: 1})
	}
	for _, name := range g.view.Uses[j.queue] {
		limit := g.view.Limits[name]
		cost := costIn(j.costs, name)
		permits := cost
		if limit.HasRate() {
			permits = 1
		}
		if limit.PerKey.Slows() {
			perKey := scope{limit: name, key: j.key}
			rules = append(rules, rule{scope: perKey, limits: limit.PerKey, permits: permits, tokens: cost})
		}
		if limit.Total.Slows() {
			total := scope{limit: name, isTotal: true}
			rules = append(rules, rule{scope: total, limits: limit.Total, permits: permits, tokens: cost})
		}
	}
	return rules
}

// demandsOf returns what a job takes. A job that needs more permits than there are takes them all.
func (g *Gate) demandsOf(j *job) []demand {
	g.rules = g.appendRules(g.rules[:0], j)
	demands := make([]demand, len(g.rules))
	for i, r := range g.rules {
		c := g.counter(r.scope)
		c.semaphore.setLimit(r.limits.Concurrency)
		c.bucket.setRate(r.limits.Rate)
		permits := int(min(r.permits, int64(r.limits.Concurrency)))
		demands[i] = demand{counter: c, permits: permits, amount: c.bucket.timeOf(r.tokens)}
	}
	return demands
}

// counter returns the counter of a scope, which it creates if need be.
func (g *Gate) counter(s scope) *counter {
	c := g.counters[s]
	if c == nil {
		c = &counter{scope: s, name: s.name()}
		if s.isTotal {
			c.shares = &shares{keys: map[string]*keyShare{}}
		}
		g.counters[s] = c
	}
	return c
}

// forgetIdleCounters bounds the gate's memory, and tells the store which semaphores the worker no longer waits for.
func (g *Gate) forgetIdleCounters(now time.Time) {
	if now.Before(g.forgetAt) {
		return
	}
	g.forgetAt = now.Add(forgetEvery)
	isWanted := map[*counter]bool{}
	for _, l := range g.hiddenLanes() {
		for _, d := range l.demands {
			isWanted[d.counter] = true
		}
	}
	for s, c := range g.counters {
		if c.shares != nil {
			c.shares.forgetIdleKeys(now)
		}
		switch {
		case c.semaphore.waits && now.Sub(c.semaphore.askedAt) >= tightFor:
			g.list(c).mustAsk = true // It has stopped asking, and others would go on resting for it.
		case isWanted[c] || c.jobs > 0 || c.need.isListed || c.semaphore.waits || now.Before(c.deniedUntil):
		case !c.bucket.isTight(now) || len(g.counters) > maxCounters:
			delete(g.counters, s)
		}
	}
}
