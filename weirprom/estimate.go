package weirprom

import (
	"math"

	"github.com/weir/weir/internal/store"
)

// A load is the jobs of one key in one queue.
type load struct {
	queue      string
	running    int
	slots      float64 // how many it could use
	runSeconds float64 // how long a job takes
}

// scopeKind says whose jobs a limit counts. The kinds go from narrow to wide.
type scopeKind int

const (
	keyScope scopeKind = iota
	limitKeyScope
	tenantScope
	queueScope
	limitScope
	scopeKinds
)

// scope identifies the jobs that count against one limit.
type scope struct {
	kind      scopeKind
	name, key string
}

// A pool is the loads that share a limit.
type pool struct {
	limits store.Limits
	loads  []*load
}

// estimate works out how many slots some loads could use together, within their limits. It does no I/O.
type estimate struct {
	loads   []*load
	byScope map[scope]*pool
	byKind  [scopeKinds][]*pool // in a fixed order, so that the same loads always give the same result
}

func newEstimate() *estimate { return &estimate{byScope: map[scope]*pool{}} }

func (e *estimate) add(l *load) { e.loads = append(e.loads, l) }

// limit puts a load under a limit, and cuts it to what it could use if it had the limit to itself.
func (e *estimate) limit(l *load, s scope, limits store.Limits) {
	if !limits.Slows() {
		return
	}
	alone := pool{limits: limits, loads: []*load{l}}
	alone.fit()

	shared := e.byScope[s]
	if shared == nil {
		shared = &pool{limits: limits}
		e.byScope[s] = shared
		e.byKind[s.kind] = append(e.byKind[s.kind], shared)
	}
	shared.loads = append(shared.loads, l)
}

// fit scales down the pool's loads in proportion, until they are within its limits.
// By Little's law, a rate keeps busy as many slots as it starts jobs in the time of one run.
func (p *pool) fit() {
	var slots, startsPerSecond float64
	for _, l := range p.loads {
		slots += l.slots
		startsPerSecond += l.slots / l.runSeconds
	}
	excess := 1.0
	if most := p.limits.Concurrency; most > 0 {
		excess = max(excess, slots/float64(most))
	}
	if rate := p.limits.Rate; rate.Count > 0 {
		excess = max(excess, startsPerSecond*rate.Per.Seconds()/float64(rate.Count))
	}
	for _, l := range p.loads {
		l.slots /= excess
	}
}

// slotsByQueue returns whole numbers of slots. A queue that can run any job wants at least one, and
// none wants fewer than it holds.
func (e *estimate) slotsByQueue() map[string]float64 {
	for _, pools := range e.byKind {
		for _, p := range pools {
			p.fit()
		}
	}
	slots := map[string]float64{}
	running := map[string]int{}
	for _, l := range e.loads {
		slots[l.queue] += l.slots
		running[l.queue] += l.running
	}
	const roundingError = 1e-9
	for queue, n := range slots {
		slots[queue] = max(math.Ceil(n*(1-roundingError)), float64(running[queue]))
	}
	return slots
}
