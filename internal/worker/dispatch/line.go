package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
	"github.com/weir/weir/internal/worker/share"
)

// maxLines bounds a queue's lines, since each makes an offer for every slot.
const maxLines = 32

// line has the prefetched jobs of one lane, in order. Lines let the planner choose between a queue's keys. Where
// the store's order decides, only a lane that the reserve holds back gets a line, so that others can pass it.
type line struct {
	lane *share.Lane
	jobs []claim
}

// lineOf returns a lane's line, or nil if it has none.
func (q *queue) lineOf(lane *share.Lane) *line {
	if !lane.Pinned {
		return nil
	}
	at := slices.IndexFunc(q.lines, func(l *line) bool { return l.lane == lane })
	return q.lines[at]
}

// hasPrefetched reports whether the buffer has a job of a lane.
func (q *queue) hasPrefetched(key string, priority int16) bool {
	isOfLane := func(c claim) bool { return c.Key == key && c.Priority == priority }
	isLineOfLane := func(l *line) bool { return isOfLane(l.jobs[0]) }
	return slices.ContainsFunc(q.lines, isLineOfLane) || slices.ContainsFunc(q.unsorted, isOfLane)
}

// appendPrefetchedOffers appends an offer for each line, and one for the first job that is in no line.
func (q *queue) appendPrefetchedOffers(offers []share.Offer, now time.Time) []share.Offer {
	head, headMayStart := q.sortIntoLines(now)
	for _, l := range q.lines {
		if o, ok := l.lane.Offer(now); ok {
			offers = append(offers, o)
		}
	}
	if headMayStart {
		offers = append(offers, head)
	}
	return offers
}

// sortIntoLines moves jobs to their lines until it meets one that is to have none. It returns that job's
// offer, and reports whether there is such a job and it may start.
func (q *queue) sortIntoLines(now time.Time) (head share.Offer, mayStart bool) {
	for len(q.unsorted) > 0 {
		c := q.unsorted[0]
		lane := q.share.Lane(c.Key, c.Priority)
		l := q.lineOf(lane)
		if l == nil {
			head, mayStart = lane.Offer(now)
			needsLine := !mayStart || !q.share.HasCrowd()
			if !needsLine || len(q.lines) == maxLines {
				return head, mayStart
			}
			l = &line{lane: lane}
			lane.Pinned = true
			q.lines = append(q.lines, l)
		}
		q.moveRunTo(l)
	}
	return share.Offer{}, false
}

// moveRunTo moves the first unsorted job to its line, along with the jobs of that lane which follow it directly.
func (q *queue) moveRunTo(l *line) {
	first := q.unsorted[0]
	isOfAnotherLane := func(c claim) bool { return c.Key != first.Key || c.Priority != first.Priority }
	length := slices.IndexFunc(q.unsorted, isOfAnotherLane)
	if length < 0 && len(l.jobs) == 0 {
		l.jobs = q.unsorted
		q.unsorted = nil
		return
	}
	if length < 0 {
		length = len(q.unsorted)
	}
	l.jobs = append(l.jobs, q.unsorted[:length]...)
	clear(q.unsorted[:length])
	q.unsorted = q.unsorted[length:]
}

// dropEmptyLines removes the lines that have no jobs.
func (q *queue) dropEmptyLines() {
	q.lines = slices.DeleteFunc(q.lines, func(l *line) bool {
		l.lane.Pinned = len(l.jobs) > 0
		return len(l.jobs) == 0
	})
}

func popFront(claims *[]claim) claim {
	c := (*claims)[0]
	(*claims)[0] = claim{} // so that the array does not keep the reply alive
	*claims = (*claims)[1:]
	return c
}

// earliestArrival returns when the prefetched job arrived that has waited longest.
func (q *queue) earliestArrival(now time.Time) time.Time {
	at := now
	for _, c := range q.unsorted {
		at = timing.Earliest(at, c.arrived)
	}
	for _, l := range q.lines {
		at = timing.Earliest(at, l.jobs[0].arrived)
	}
	return at
}

// pushPrefetched adds a job to q's buffer, behind the jobs that are at least as urgent.
func (d *Dispatcher) pushPrefetched(q *queue, c claim) {
	if q.buffered == 0 {
		q.overdue = overdue{checkAt: c.arrived.Add(firstCheckAfter)}
	}
	index := len(q.unsorted)
	if index > 0 && q.unsorted[index-1].Priority > c.Priority {
		nextPriority := int(c.Priority) + 1
		index, _ = slices.BinarySearchFunc(q.unsorted, nextPriority, func(other claim, priority int) int {
			return cmp.Compare(int(other.Priority), priority)
		})
	}
	q.unsorted = slices.Insert(q.unsorted, index, c)
	q.buffered++
	d.prefetchedJobs++
	d.prefetchedBytes += c.Size()
}

// popPrefetched removes and returns the job that a lane has just offered.
func (d *Dispatcher) popPrefetched(q *queue, lane *share.Lane) *Job {
	var c claim
	if l := q.lineOf(lane); l == nil {
		c = popFront(&q.unsorted)
	} else {
		c = popFront(&l.jobs)
		if len(l.jobs) == 0 {
			q.dropEmptyLines()
		}
	}
	d.uncountPrefetched(q, c)
	return c.job(q)
}

func (d *Dispatcher) uncountPrefetched(q *queue, c claim) {
	q.buffered--
	d.prefetchedJobs--
	d.prefetchedBytes -= c.Size()
}

// releasePrefetched releases the jobs in q's buffer that match.
func (d *Dispatcher) releasePrefetched(q *queue, match func(*store.Claim) bool) {
	releaseIfMatch := func(c claim) bool {
		if !match(c.Claim) {
			return false
		}
		d.uncountPrefetched(q, c)
		d.outbox.release(c.job(q))
		return true
	}
	for _, l := range q.lines {
		l.jobs = slices.DeleteFunc(l.jobs, releaseIfMatch)
	}
	q.dropEmptyLines()
	q.unsorted = slices.DeleteFunc(q.unsorted, releaseIfMatch)
}
