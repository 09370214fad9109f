package relay

import (
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/share"
)

// A worker starts its prefetched jobs in the order in which they came, and decides nothing. So it is given some only
// while all the jobs that wait for it are quick, and it is given none for a slot while it has any that wait. A slow
// job therefore waits for one buffer at most. Prefetched jobs leave the reserve's slots alone, in case they hang.

const (
	maxPrefetch = 4000

	// A buffer aims to hold the jobs that will start within the horizon, at the pace since the worker's previous
	// request. It holds at most maxGrowth times as many as have ended since then.
	horizon   = 100 * time.Millisecond
	maxGrowth = 4

	// maxWaitingBytes bounds a worker's buffer.
	maxWaitingBytes = 8 << 20

	// holdOffFor is how long a worker prefetches nothing after that has done harm.
	holdOffFor = time.Second
)

// prefetching is what a call knows of the worker's buffer.
type prefetching struct {
	waitingJobs  int // those that the worker holds and has not started, with those of the reply
	waitingBytes int
	toPrefetch   int // how many more jobs the call may prefetch
	ended        []endedRun
}

// endedRun is a run whose outcome has come with the request.
type endedRun struct {
	*claim
	ran time.Duration
}

// sizeRefill decides how many jobs the call may prefetch, once the request has been read.
func (c *call) sizeRefill(now time.Time) {
	l := &c.lease
	sinceLast := now.Sub(time.UnixMilli(l.AskedAt))
	l.AskedAt = now.UnixMilli()
	if now.UnixMilli() < l.HoldsOffUntil || c.lostReplies > 0 {
		return
	}
	l.HoldsOffUntil = 0

	quick := 0
	for _, run := range c.ended {
		if run.ran <= share.MaxQuickRun {
			quick++
		}
	}
	factor := min(maxGrowth, float64(horizon)/float64(max(1, sinceLast)))
	c.toPrefetch = max(0, min(l.Prefetch, int(factor*float64(quick)))-c.waitingJobs)
}

// countRefill counts the jobs that an exchange has prefetched. A store may stop early to keep its call short,
// so another exchange follows if that has left at least half of them.
func (c *call) countRefill(jobs int) {
	c.toPrefetch -= jobs
	if jobs == 0 || c.toPrefetch < jobs || !c.anyQueueReady() {
		c.toPrefetch = 0
	}
}

func (c *call) holdOffPrefetching() {
	c.toPrefetch = 0
	c.lease.HoldsOffUntil = time.Now().Add(holdOffFor).UnixMilli()
}

// chargeEnded tells the planner how long the runs that have ended really took. It would otherwise know only when
// they were claimed and reported, and nothing at all of those that were prefetched.
func (c *call) chargeEnded() {
	if len(c.ended) == 0 {
		return
	}
	s := c.lockSession()
	defer s.mu.Unlock()
	now := time.Now()
	for _, run := range c.ended {
		q := s.queues[run.Queue]
		hold := s.holds[run.ref()]
		if hold == nil && q == nil {
			continue
		}
		if hold == nil {
			hold = &share.Hold{}
			q.Lane(run.Key, run.Priority).Start(hold, now)
		}
		hold.EndAfter(run.ran, now)
		delete(s.holds, run.ref())
	}
	c.ended = nil
	c.sessions.keep(&c.lease, s)
}

// prefetchable returns how many jobs the next exchange may prefetch. The caller holds the session's lock.
func (c *call) prefetchable(now time.Time) int {
	if c.toPrefetch == 0 || c.waitingBytes >= maxWaitingBytes || c.mustRunAlone() {
		return 0
	}
	for _, q := range c.session.queues {
		q.PrefetchesUntried = q.HasCrowd() // Most of a crowd's keys are new to the worker.
		if q.HasJobs() && !q.HasOnlyQuickJobs(now) {
			return 0
		}
	}
	return min(c.toPrefetch, c.wanted())
}

// addPrefetching divides some jobs to prefetch between the wants, as the planner has divided the slots.
// The caller holds the session's lock.
func (c *call) addPrefetching(wants []store.Want, jobs int, now time.Time) {
	planned := 0
	for _, q := range c.session.queues {
		planned += q.Planned()
	}
	bytes := min(c.maxNewBytes-c.newBytes, maxWaitingBytes-c.waitingBytes)
	for i := range wants {
		q := c.session.queues[wants[i].Queue]
		part := 1.0
		if len(wants) > 1 {
			part = float64(q.Planned()) / float64(max(1, planned))
		}
		if q.HasOnlyQuickJobs(now) {
			wants[i].Count += int(part * float64(jobs))
			wants[i].Bytes = int(part * float64(bytes))
		}
	}
}

// usesUpLimit reports whether a claim has taken the last permit of a concurrency limit. A prefetched job
// would then hold a permit for which another worker may have a free slot.
func usesUpLimit(status *store.Status) bool {
	return status.TookPermits && status.Ready == 0 && status.Behind > 0 && !status.Throttled
}

// startWithin returns how long a prefetched job may wait for a slot.
func startWithin(stored *store.Claim) time.Duration {
	within := dispatch.MaxPrefetchWait
	if stored.StartWithin > 0 {
		within = min(within, stored.StartWithin)
	}
	if stored.Expires {
		within = min(within, stored.ExpiresIn)
	}
	return within
}
