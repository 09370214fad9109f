package dispatch

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

// An exchange has a fixed cost, and at a steady trickle that is most of what a job costs the store. So while
// hints come quickly (see stream.go), a worker gathers them and its outcomes for a moment before it
// calls the store. If that goes on, it also stops listening for hints: see mute.go.
const (
	// A lone worker gathers for gatherRoundTrips times as long as an exchange takes, up to maxLoneGather.
	// It gathers no more jobs than fill one in slotsPerGatheredJob of its slots.
	gatherRoundTrips    = 9
	maxLoneGather       = 48 * time.Millisecond
	slotsPerGatheredJob = 4
	// Several workers each gather for longer, up to maxGather, since a job waits only for the first of them.
	// The stretch is the factor that would keep the waits the same, raised to stretchExponent. An exponent
	// below 1 keeps the workers' shares even.
	maxGather       = 120 * time.Millisecond
	stretchExponent = 0.7
	// A muted worker needs little jitter, because it takes turns with the others.
	listeningJitter = 0.3
	mutedJitter     = 0.05
	// The stretch is measured over about smoothingWaits jobs.
	smoothingWaits = 64
)

// gatherer decides for how long a worker puts off an exchange that is not urgent.
type gatherer struct {
	stream
	slots int // the worker's

	// These two sums decay together. For each gathered job, waits has the time that it waited, and
	// lengths the time that its gathering took. A lone worker's jobs wait for half of that on average.
	waits      float64
	lengths    float64
	lastLength time.Duration // of the gathering that the exchange in flight has ended, or 0

	waited bool // the next exchange has been put off
}

// recordWaits learns from the jobs that a gathering has brought, and returns how long they waited on average.
func (g *gatherer) recordWaits(reply *store.Reply) time.Duration {
	const decay = 1 - 1.0/smoothingWaits
	var total, jobs time.Duration
	for _, status := range reply.Queues {
		for i := range status.Claims {
			// A job that seems to have waited for longer was added in a long transaction, or held back by a limit.
			if waited := status.Claims[i].Waited; waited <= g.lastLength {
				g.waits = g.waits*decay + float64(waited)
				g.lengths = g.lengths*decay + float64(g.lastLength)
				total += waited
				jobs++
			}
		}
	}
	return total / max(1, jobs)
}

// length returns how long to leave between the starts of two exchanges, on average.
func (g *gatherer) length(l *lease) time.Duration {
	alone := min(gatherRoundTrips*l.roundTrip, maxLoneGather, time.Duration(g.slots)*g.interval/slotsPerGatheredJob)
	stretch := 1.0
	if g.waits > 0 {
		stretch = math.Pow(max(1, g.lengths/g.waits/2), stretchExponent)
	}
	return time.Duration(min(float64(alone)*stretch, float64(maxGather)))
}

// nextExchangeAt returns when a gathering that began with the latest request is complete. Its length varies at
// random, by up to the fraction jitter.
func (g *gatherer) nextExchangeAt(l *lease, jitter float64) time.Time {
	// Workers that kept in step could always come just after one another, and find nothing.
	random := rand.New(rand.NewPCG(uint64(l.id), uint64(l.lastRequest))).Float64()
	return l.sentAt.Add(time.Duration(float64(g.length(l)) * (1 + jitter*(2*random-1))))
}

// until returns the time until which to put off an exchange, which may have passed.
func (g *gatherer) until(l *lease, now time.Time) time.Time {
	if !g.isBusy(now) {
		return now
	}
	return timing.Earliest(g.nextExchangeAt(l, listeningJitter), g.longLullAt())
}

// isBusy reports whether jobs are coming quickly enough to gather.
func (d *Dispatcher) isBusy(now time.Time) bool { return d.mute.isOn() || d.gatherer.isBusy(now) }

// gatherUntil returns the time until which the worker is to gather hints and outcomes, which may have passed.
func (d *Dispatcher) gatherUntil(now time.Time) time.Time {
	until := d.mute.askAt
	if !d.mute.isOn() {
		until = d.gatherer.until(&d.lease, now)
	}
	if !now.Before(until) || d.polls.due || !d.mayGather(now) {
		return now
	}
	for _, q := range d.active {
		until = timing.Earliest(until, q.dueAt)
	}
	until = timing.Earliest(until, d.outbox.reportsDueAt)
	return timing.Earliest(until, timing.Earliest(d.nextPollAt(), d.nextTickAt()))
}

// endGathering records that a request has just been numbered. The previous one was sent at previousAt.
func (d *Dispatcher) endGathering(previousAt, now time.Time) {
	g := &d.gatherer
	waited := g.waited
	g.waited = false
	g.lastLength = 0
	switch {
	case d.mute.isDue(now):
		g.lastLength = now.Sub(d.mute.askedAt)
		d.continueMute(now)
	case d.mute.isOn() || !waited:
	default:
		g.lastLength = now.Sub(previousAt)
		if isSteady := g.recordGathering(g.lastLength, now); isSteady {
			d.beginMute(now)
		}
	}
}

// receiveGathered is the part of Receive for a worker that gathers.
func (d *Dispatcher) receiveGathered(reply *store.Reply, now time.Time) {
	g := &d.gatherer
	hasJobs := slices.ContainsFunc(reply.Queues, func(s store.Status) bool { return len(s.Claims) > 0 })
	if hasJobs {
		d.mute.recordClaims(now)
	}
	if g.lastLength == 0 {
		return
	}
	g.hasHadJobs = hasJobs
	waited := g.recordWaits(reply)
	if d.mute.isOn() && g.lengths > 0 {
		// Jobs that have waited less than usual show that another worker has come just before this one. If
		// each worker then comes a little later, and otherwise a little sooner, they end up taking turns.
		usual := time.Duration(float64(g.length(&d.lease)) * g.waits / g.lengths)
		d.mute.askAt = d.mute.askAt.Add(max(-usual, usual-waited))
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
