package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// A worker can have a thousand queues, of which few have jobs. So it keeps a list of the active ones and
// looks at no other, and it polls the others with one survey instead of a want for each.
const (
	// A worker polls this often, in case hints are lost.
	pollEvery = time.Second
	// A draining worker polls more often, because it waits for other workers to finish.
	drainPollEvery = 100 * time.Millisecond
	// Polls also renew the lease, so there are at least this many in its length.
	minPollsPerLease = 3

	// A worker with more than maxPolled queues surveys them. Of those that it knows to have a backlog,
	// each poll then asks only maxPolled, in turn.
	maxPolled = 16
)

// polls is what a worker knows about its polling.
type polls struct {
	due          bool // the next request is a poll
	cannotSurvey bool // the store is behind a server of the first release
	nextBacklog  int  // the index of the queue at which the next poll's turn begins
}

// markStale records that a queue may have changed.
func (d *Dispatcher) markStale(q *queue) {
	q.stale = true
	d.activate(q)
}

// activate adds a queue to the active ones, which are in the order of the worker's queues.
func (d *Dispatcher) activate(q *queue) {
	if q.isActive {
		return
	}
	q.isActive = true
	byIndex := func(a, b *queue) int { return cmp.Compare(a.share.Index, b.share.Index) }
	at, _ := slices.BinarySearchFunc(d.active, q, byIndex)
	d.active = slices.Insert(d.active, at, q)
}

// dropIdleQueues removes the queues that need no attention from the active ones.
func (d *Dispatcher) dropIdleQueues() {
	d.active = slices.DeleteFunc(d.active, func(q *queue) bool {
		hasJobs := q.buffered > 0 || q.share.HasJobs() || !q.dueAt.IsZero()
		q.isActive = hasJobs || q.stale || q.releasing || q.permitFreedBy != nil
		return !q.isActive
	})
}

func (d *Dispatcher) surveys() bool { return len(d.queues) > maxPolled && !d.polls.cannotSurvey }

// beginPoll makes the next request a poll, and marks the queues that it is to ask about.
func (d *Dispatcher) beginPoll() {
	if d.polls.due {
		return
	}
	d.polls.due = true
	turns := maxPolled
	first := d.polls.nextBacklog
	for n := range d.queues {
		q := d.queues[(first+n)%len(d.queues)]
		switch {
		case !d.surveys():
			d.markStale(q)
		case q.share.Ready() == 0 && q.isOccupied:
			d.markStale(q)
		case q.share.Ready() > 0 && turns > 0:
			d.markStale(q)
			turns--
			d.polls.nextBacklog = q.share.Index + 1
		}
	}
}

// receiveSurvey marks the queues that turn out to have jobs as stale, unless the reply has their status too.
func (d *Dispatcher) receiveSurvey(req *store.Request, reply *store.Reply) {
	if !reply.Surveyed {
		d.polls.cannotSurvey = true
		d.lease.polledAt = time.Time{}
		return
	}
	for _, q := range d.queues {
		_, isOccupied := slices.BinarySearch(reply.Occupied, q.name)
		wasAsked := q.askedIn == req.Number
		isNews := isOccupied && !q.isOccupied || !isOccupied && q.share.Ready() > 0
		if isNews && !wasAsked {
			d.markStale(q)
		}
		q.isOccupied = isOccupied
	}
}

// nextPollAt returns when the worker must next poll, and so renew its lease.
func (d *Dispatcher) nextPollAt() time.Time {
	interval := pollEvery
	if d.config.Drain {
		interval = drainPollEvery
	}
	return d.lease.polledAt.Add(min(interval, d.config.Lease/minPollsPerLease))
}
