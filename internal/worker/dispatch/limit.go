package dispatch

import (
	"math"
	"time"

	"github.com/weir/weir/internal/store"
)

// A prefetched job holds a permit, for which another worker may have a free slot. So whenever a claim uses up
// a concurrency limit, the worker holds an eighth fewer of the queue's jobs for a while. Under a limit that keeps
// binding it soon prefetches none, and under one that is far from binding it keeps most of its buffer.

// holdBackFor is how long a worker holds fewer jobs after a claim has used up a limit.
const holdBackFor = time.Second

// limiting is what a worker knows about a queue's concurrency limits.
type limiting struct {
	// hasJobsBehind says that the queue has ready jobs which could not be claimed next, perhaps for want of a permit.
	hasJobsBehind bool
	heldWhenAsked int // the value of queue.held at the latest want

	// Until holdsBackUntil, the worker prefetches only while it holds fewer than maxHeld jobs.
	maxHeld        int
	holdsBackUntil time.Time
}

// held returns how many of the queue's jobs are prefetched or have slots.
func (q *queue) held() int { return q.buffered + q.share.Running() }

// recordLimits learns from the answer to a want.
func (l *limiting) recordLimits(status *store.Status, now time.Time) {
	l.hasJobsBehind = status.Behind > 0
	if status.TookPermits && status.Ready == 0 && status.Behind > 0 && !status.Throttled {
		l.maxHeld = (l.heldWhenAsked + len(status.Claims)) * 7 / 8
		l.holdsBackUntil = now.Add(holdBackFor)
	}
}

// prefetchableUnderLimits returns the most jobs that the queue's next want may prefetch.
func (q *queue) prefetchableUnderLimits(now time.Time) int {
	if !now.Before(q.holdsBackUntil) {
		return math.MaxInt
	}
	return max(0, q.maxHeld-q.held()-q.share.Planned())
}
