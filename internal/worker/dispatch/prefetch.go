package dispatch

import (
	"math"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// A prefetch buffer aims to hold the jobs that will start within the horizon. The horizon
	// stretches to cover a few round trips, or the buffer could never fill.
	minHorizon        = 20 * time.Millisecond
	maxHorizon        = 100 * time.Millisecond
	horizonRoundTrips = 3

	// maxPrefetchBytes bounds the prefetch buffers of all queues together.
	maxPrefetchBytes = 8 << 20
	// A queue prefetches no more jobs than are likely to produce maxOutputBytes of results
	// and errors. The store must accept that output even if it fills up meanwhile.
	maxOutputBytes = 2 << 20

	// smoothingJobs is about how many recent jobs the estimates of run time and output reflect.
	smoothingJobs = 16
)

// claim is a job as it arrived in a reply. It becomes a [Job] only when it leaves the prefetch
// buffer, so that taking in a large reply does not hold up the next exchange.
type claim struct {
	*store.Claim
	token     int64
	arrived   time.Time
	hasPermit bool // it may count against a limit
}

// job copies the claim into a Job. Without the copy, one long job would keep its whole
// reply in memory.
func (c claim) job(q *queue) *Job {
	return &Job{Claim: *c.Claim, Arrived: c.arrived, queue: q, token: c.token, hasPermit: c.hasPermit}
}

// prefetchBuffer holds the jobs of one queue that are claimed and have no slot yet, and the
// estimates that decide how many to claim.
type prefetchBuffer struct {
	// The jobs arrive in unsorted, in the store's order. Some then move to a line: see line.go.
	unsorted []claim // most urgent first
	lines    []*line
	buffered int // the jobs in both
	overdue

	pacer
	quickRunTime time.Duration // the smoothed run time of a quick job
	outputBytes  int           // the largest result or error of a recent job

	// starved says that the buffer ran empty during the last refill, and is likely to again.
	starved bool
}

// pacer measures how quickly quick jobs finish.
type pacer struct {
	// pace is about how many quick jobs finished within the last horizon. A quick job is one
	// that runs for up to [share.MaxQuickRun]. Slow jobs do not count, because several that end
	// together say nothing about the next horizon.
	pace      float64
	pacedAt   time.Time // when pace was last updated
	quickJobs int       // how many quick jobs have finished since then
}

// recordQuickJob counts a quick job that has finished.
func (b *prefetchBuffer) recordQuickJob(ran time.Duration) {
	b.quickJobs++
	b.quickRunTime += (ran - b.quickRunTime) / smoothingJobs
}

// recordOutput updates outputBytes, which rises at once and decays slowly.
func (b *prefetchBuffer) recordOutput(bytes int) {
	decayed := b.outputBytes * (smoothingJobs - 1) / smoothingJobs
	b.outputBytes = max(bytes, decayed)
}

// updatePace lets pace decay for the time that has passed, and adds the quick jobs of that time.
func (b *pacer) updatePace(horizon time.Duration, now time.Time) {
	decay := math.Exp(-float64(now.Sub(b.pacedAt)) / float64(horizon))
	b.pace = b.pace*decay + float64(b.quickJobs)
	b.quickJobs = 0
	b.pacedAt = now
}

// horizon returns how far ahead the worker prefetches.
func (d *Dispatcher) horizon() time.Duration {
	return min(max(minHorizon, horizonRoundTrips*d.lease.roundTrip), maxHorizon)
}

// refillSize updates q's pace, and returns how many jobs to prefetch for it. A buffer refills
// by halves, so that the store fetches one half while the worker runs the other.
func (d *Dispatcher) refillSize(q *queue, now time.Time) int {
	q.updatePace(d.horizon(), now)

	target := min(int(q.pace), d.config.Prefetch)
	if q.outputBytes > 0 {
		target = min(target, maxOutputBytes/q.outputBytes)
	}
	buffered := q.buffered
	if q.starved {
		buffered = 0 // These jobs will have started by the time that the reply arrives.
	}

	queueOverHalf := 2*buffered > target
	workerOverHalf := 2*d.prefetchedJobs > d.config.Prefetch || 2*d.prefetchedBytes > maxPrefetchBytes
	if queueOverHalf || workerOverHalf {
		return 0
	}
	return min(target-buffered, (d.config.Prefetch+1)/2)
}

// recordRefill learns from the answer to a want, before its claims enter the buffer.
func (d *Dispatcher) recordRefill(q *queue, want *store.Want, status *store.Status, now time.Time) {
	if want.Count == want.Slots || q.share.NeedsSlot() {
		return // The want asked for no refill, or a limit prevented it.
	}
	if len(status.Claims) <= want.Slots && q.share.Ready() > 0 {
		q.pace = 0 // The next job is too large to prefetch, so do not keep asking.
		return
	}

	slotsWaited := q.share.Ready() > 0 && q.buffered == 0 && d.freeSlots() > 0
	timeToEmpty := time.Duration(q.pace) * q.quickRunTime / time.Duration(d.config.Worker.Concurrency)
	refillTime := now.Sub(d.lease.sentAt)
	q.starved = slotsWaited && timeToEmpty < min(d.horizon()/2, refillTime)

	// Time that slots spent waiting must not lower the pace. Otherwise many workers that
	// share one busy store would ask for less the longer they wait, and slow it down further.
	if q.starved && int(q.pace) < d.config.Prefetch {
		q.pacedAt = now
	}
}
