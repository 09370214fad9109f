package relay

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxRounds bounds the exchanges that claim jobs each time that a worker's slots are filled.
const maxRounds = 5

// A worker cannot renew its lease while it reads a reply. If the reply is larger than
// smallReplyBytes, the lease is extended by the time that reading it takes at slowBytesPerSecond.
const (
	smallReplyBytes    = 256 << 10
	slowBytesPerSecond = 64 << 10
)

// mustRunAlone reports whether the worker has a job beside which nothing may start.
func (c *call) mustRunAlone() bool {
	if c.lease.Solo != nil {
		return true
	}
	for _, r := range c.running {
		if r.Alone {
			return true
		}
	}
	return false
}

// wanted returns how many more jobs the worker has said that it takes.
func (c *call) wanted() int { return c.maxNewJobs - len(c.newJobs) }

// idleSlots counts the slots in which no job runs, as far as the worker wants jobs for them.
func (c *call) idleSlots() int {
	running := len(c.running) - c.waitingJobs
	return max(0, min(c.lease.Worker.Concurrency-running, c.wanted()))
}

// freeSlots counts the slots that can take a job. Prefetched jobs that wait come first.
func (c *call) freeSlots() int {
	if c.waitingJobs > 0 || c.mustRunAlone() {
		return 0
	}
	return c.idleSlots()
}

// hasCapacity reports whether both the worker and the reply can take another job.
func (c *call) hasCapacity() bool {
	return (c.toPrefetch > 0 || c.freeSlots() > 0) && c.newBytes < c.maxNewBytes
}

// fillSlots sends all pending updates, and claims jobs for the free slots.
func (c *call) fillSlots(ctx context.Context) error {
	if err := c.claimInRounds(ctx); err != nil {
		return err
	}
	c.toPrefetch = 0 // The worker's pace will be out of date after a wait.
	size := c.newBytes + c.stepBytes
	if size <= smallReplyBytes {
		return nil
	}
	timeToRead := time.Duration(size) * time.Second / slowBytesPerSecond
	return c.exchange(ctx, c.lease.TTL+timeToRead)
}

// claimInRounds makes exchanges until nothing is left to send and no more jobs can be had. One exchange is not
// always enough, because its reply says which keys have jobs, and can bring jobs that must be handed back.
func (c *call) claimInRounds(ctx context.Context) error {
	c.statuses = nil
	wants := c.planWants()
	for round := 1; ; round++ {
		jobsBefore := len(c.newJobs)
		c.pending.Wants = wants
		startingSolo := c.mayStartSolo()
		if startingSolo {
			c.pending.Starts = append(c.pending.Starts, c.lease.Solo.ref())
		}
		if err := c.exchange(ctx, c.lease.TTL); err != nil {
			return err
		}
		c.trackKeys(ctx)
		if startingSolo && c.lease.Solo != nil { // The reply may have cancelled it.
			return c.giveSoloToWorker(ctx)
		}

		// A want that was steered can come back empty and still show where the jobs are.
		fruitless := slices.ContainsFunc(wants, claims) && len(c.newJobs) == jobsBefore && round > 1
		wants = nil
		if round < maxRounds && !fruitless {
			wants = c.planWants()
		}
		moreToSend := len(c.pending.Outcomes) > 0 || c.mayStartSolo()
		if !moreToSend && len(wants) == 0 {
			return nil
		}
	}
}

func claims(want store.Want) bool { return want.Count > 0 }

func (c *call) anyQueueReady() bool {
	return c.hasCalls || slices.ContainsFunc(c.statuses, func(s store.Status) bool { return s.Ready > 0 })
}
