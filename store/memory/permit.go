package memory

import (
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// A job that is under a limit takes a permit from its queue and its key. The permit
// lasts as long as the claim, even if the job is deleted or the limit is lifted.

// takePermit counts a job that has just been claimed from a lane against its limits.
func (e *engine) takePermit(c *claim, k *key, from *lane) {
	q := k.queue
	now := e.nowMicros()
	c.permit = &store.Permit{Key: k.name}
	q.Take(1, q.settings.Limits, now)
	k.Take(1, q.settings.LimitsOf(&k.KeySettings), now)
	e.markDirty(k)

	// The selection goes on before the key is recomputed, so it must not find the lane again.
	if k.Allowance(&q.settings, now) == 0 {
		q.updateLane(from, func() { from.band.Block(&from.Lane, fair.Full) })
	}
}

// grantMissingPermits gives permits to the running jobs that have come under a limit since they were claimed.
func (e *engine) grantMissingPermits(q *queue) {
	for _, c := range e.claimsOn(q) {
		k := q.key(c.job.Key)
		if c.permit != nil || !q.settings.NeedsPermits(&k.KeySettings) {
			continue
		}
		c.permit = &store.Permit{Key: k.name}
		q.Permits++
		k.Permits++
		e.markDirty(k)
	}
}

// releasePermit gives back the permit of a claim that has ended.
func (e *engine) releasePermit(q *queue, permit *store.Permit) {
	q.Permits--
	if q.settings.Limits.Concurrency > 0 {
		e.addNotice(store.Work, q.name)
	}
	k := q.key(permit.Key)
	e.markDirty(k)
	k.Permits--
}
