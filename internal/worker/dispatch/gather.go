package dispatch

import (
	"math"
	"math/rand/v2"
	"time"
)

// An exchange has a fixed cost, and at a steady trickle that is most of what a job costs the store. So while
// hints come quickly, a worker gathers them and its outcomes for a moment before it calls the store.
const (
	// A worker gathers while hints come less than busyInterval apart, on average over about smoothingHints.
	busyInterval   = 7 * time.Millisecond
	smoothingHints = 16
	// Hints for one queue within repeatWithin count as one. A store can repeat a notice.
	repeatWithin = 2 * time.Millisecond
	// After a silence of idleAfter the next hint is followed at once, however busy the worker was.
	idleAfter = 100 * time.Millisecond

	// A lone worker gathers for gatherRoundTrips times as long as an exchange takes, up to maxLoneGather.
	gatherRoundTrips = 8
	maxLoneGather    = 20 * time.Millisecond
	// Several workers each gather for longer, up to maxGather, since a job waits only for the first of them.
	// They stretch by a power of their number that is below 1, which keeps their shares of the jobs even.
	maxGather       = 60 * time.Millisecond
	stretchExponent = 0.6
	// The worker's part of the jobs is measured over about smoothingShare hints.
	smoothingShare = 256

	// Producers that wait for their jobs send no more meanwhile, so gathering would only slow them down. So it
	// ends early after longLull average intervals with no hint. If gatherings keep ending in at least a
	// shortLull, the worker does not gather for restAfterLulls.
	longLull       = 6
	shortLull      = 3
	maxLulls       = 4
	restAfterLulls = time.Second
)

// gatherer decides for how long a worker puts off an exchange that is not urgent.
type gatherer struct {
	hintedAt time.Time
	interval time.Duration // the average time between hints

	// These two decay together, so their ratio is the worker's part of the jobs that it has heard of.
	hints  float64
	claims float64

	lulls     float64   // rises with each gathering that ends in a lull, and falls by half as much with any other
	restUntil time.Time // the worker does not gather before this
	waited    bool      // the next exchange has been put off
}

func (g *gatherer) recordHint(now time.Time) {
	if since := now.Sub(g.hintedAt); since >= idleAfter {
		g.interval = 2 * busyInterval
	} else {
		g.interval += (since - g.interval) / smoothingHints
	}
	g.hintedAt = now

	const decay = 1 - 1.0/smoothingShare
	g.hints = g.hints*decay + 1
	g.claims *= decay
}

func (g *gatherer) recordClaims(jobs int) { g.claims = min(g.claims+float64(jobs), g.hints) }

// isBusy reports whether hints are coming quickly enough to gather.
func (g *gatherer) isBusy(now time.Time) bool {
	return g.interval < busyInterval && now.Sub(g.hintedAt) < idleAfter && !now.Before(g.restUntil)
}

// length returns how long to leave between the starts of two exchanges.
func (g *gatherer) length(l *lease) time.Duration {
	const maxWorkers = 100
	workers := min(g.hints/g.claims, maxWorkers)
	alone := min(gatherRoundTrips*l.roundTrip, maxLoneGather)
	length := min(float64(alone)*math.Pow(workers, stretchExponent), float64(maxGather))

	// Workers that kept in step could always come just after one another, and find nothing.
	jitter := rand.New(rand.NewPCG(uint64(l.id), uint64(l.lastRequest))).Float64()
	return time.Duration(length * (0.6 + 0.6*jitter))
}

// until returns the time until which to put off an exchange, which may have passed.
func (g *gatherer) until(l *lease, now time.Time) time.Time {
	if !g.isBusy(now) {
		return now
	}
	lullAt := g.hintedAt.Add(longLull * g.interval)
	return earliest(l.sentAt.Add(g.length(l)), lullAt)
}

// end records that an exchange is being made.
func (g *gatherer) end(now time.Time) {
	if !g.waited {
		return
	}
	g.waited = false
	if now.Sub(g.hintedAt) < shortLull*g.interval {
		g.lulls = max(0, g.lulls-0.5)
		return
	}
	g.lulls++
	if g.lulls >= maxLulls {
		g.lulls = 0
		g.restUntil = now.Add(restAfterLulls)
	}
}

// mayGather reports whether all that the worker has for the store is outcomes, and hints about queues that were empty.
func (d *Dispatcher) mayGather(now time.Time) bool {
	if !d.takesJobs() || d.config.Drain || d.plannedSlots > 0 || d.freeSlots() == 0 {
		return false
	}
	for _, q := range d.active {
		if q.share.Ready() > 0 || q.releasing || q.permitFreedBy != nil || q.dueBy(now) {
			return false
		}
	}
	return true
}
