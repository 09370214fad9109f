package relay

import (
	"context"
	"time"
)

// awaitJobs waits until the worker has been given a job, the time is up or the server stops. The
// lease is extended to outlast the wait, so an idle worker costs the store nothing meanwhile.
func (c *call) awaitJobs(ctx context.Context, wait time.Duration) error {
	until := time.Now().Add(wait)
	timer := time.NewTimer(wait)
	defer timer.Stop()

	var polls chan poll // A worker with no free slot gets none.
	if c.freeSlots() > 0 {
		queue := c.longPolls.join(c.lease.Worker.Queues)
		defer c.longPolls.leave(queue)
		polls = queue.polls
	}

	for c.hasExchangeNumbersLeft() {
		if left := time.Until(until); left > c.lease.TTL/3 {
			if err := onOwnStack(func() error { return c.exchange(ctx, left+c.lease.TTL) }); err != nil {
				return err
			}
		}
		select {
		case p := <-polls:
			if err := onOwnStack(func() error { return c.fillSlots(ctx) }); err != nil {
				p.result <- pollResult{nextIn: pollAfterError}
				return err
			}
			p.result <- pollResult{nextIn: c.nextPollIn(), declined: !c.isSatisfied() && c.anyQueueReady()}
			if c.isSatisfied() {
				return nil
			}
		case <-timer.C:
			return nil
		case <-c.longPolls.stopping.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// hasExchangeNumbersLeft reports whether the call can fill the slots once more without using
// numbers that belong to the worker's next request.
func (c *call) hasExchangeNumbersLeft() bool {
	return c.number%exchangesPerRequest < exchangesPerRequest-2*maxRounds
}

// isSatisfied reports whether the worker has no more reason to wait for jobs.
func (c *call) isSatisfied() bool { return len(c.newJobs) > 0 || c.freeSlots() == 0 }

// nextPollIn returns how soon another worker of the same queues should poll the store.
func (c *call) nextPollIn() time.Duration {
	if c.isSatisfied() && c.anyQueueReady() { // This worker has left jobs for the others.
		return 0
	}
	next := pollEvery
	if c.hasCalls {
		next = pollAfterError
	}
	if !c.callsAt.IsZero() {
		next = min(next, time.Until(c.callsAt))
	}
	for _, status := range c.statuses {
		if status.Scheduled {
			next = min(next, status.DueIn)
		}
		if status.Throttled {
			next = min(next, status.OpensIn)
		}
	}
	return max(next, time.Millisecond)
}
