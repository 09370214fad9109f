package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// DrainHorizon is how long a draining worker waits for a scheduled job.
const DrainHorizon = time.Minute

// drainStage is how near a drain is to its end. Jobs that have ended can still lead to others, through the
// store's outbox. So the queues must be out of work both before and after that has been emptied.
type drainStage int

const (
	drainWorking  drainStage = iota
	drainSettling            // the queues are out of work, and the owner is to empty the store's outbox
	drainSettled             // it has done so, and the queues are to be asked once more
)

// MustSettle reports whether a drain waits for the owner to empty the store's outbox, and then to call Settled.
func (d *Dispatcher) MustSettle() bool { return d.drain == drainSettling && d.phase == phaseWorking }

// Settled says that the store's outbox has been emptied since the latest reply.
func (d *Dispatcher) Settled() {
	d.drain = drainSettled
	d.beginPoll()
}

// advanceDrain follows a reply to a draining worker.
func (d *Dispatcher) advanceDrain(req *store.Request, reply *store.Reply) {
	switch {
	case !d.drained(req, reply):
		d.drain = drainWorking
	case d.drain == drainSettled:
		d.Stop()
	default:
		d.drain = drainSettling
	}
}

// drained reports whether this one reply shows every queue to be out of work.
func (d *Dispatcher) drained(req *store.Request, reply *store.Reply) bool {
	mayHaveWork := func(q *queue) bool { return q.askedIn != req.Number && (q.isOccupied || !reply.Surveyed) }
	return !slices.ContainsFunc(reply.Queues, hasWork) && !slices.ContainsFunc(d.queues, mayHaveWork)
}

// hasWork reports whether a draining worker must wait for a queue.
func hasWork(s store.Status) bool {
	dueSoon := s.Scheduled && s.DueIn <= DrainHorizon
	return s.Ready > 0 || s.Running > 0 || s.Throttled || dueSoon
}
