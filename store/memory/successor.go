package memory

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// A job that is added while an earlier job with its unique name is unfinished is that job's
// successor. It stays scheduled, where no claim sees it, until it takes over from its
// predecessor. [store.Unique] has the rules.

// queueTakeOver lets a job's successor, if it has one, take over when the current step ends.
func (e *engine) queueTakeOver(predecessorID int64) {
	if successor := e.successors[predecessorID]; successor != nil {
		e.takeOvers = append(e.takeOvers, &successor.Job)
	}
}

// endStep ends a step that has added jobs or ended claims. It recomputes the dirty
// keys, and then lets the queued successors take over, in order of id. Then sequences move on.
func (e *engine) endStep() {
	e.recomputeDirtyKeys()
	slices.SortFunc(e.takeOvers, func(a, b *store.Job) int { return cmp.Compare(a.ID, b.ID) })
	table := store.JobTable{
		Get:       e.findJob,
		Trade:     e.tradePlaces,
		Recompute: e.recomputeDirtyKeys,
		Move: func(j *store.Job, transition func(time.Time) []store.Event) {
			e.move(e.jobs[j.ID], transition)
		},
	}
	store.TakeOver(table, e.takeOvers, e.now)
	e.takeOvers = nil
	e.giveTurns()
}

// tradePlaces gives a successor its predecessor's place in their lane.
func (e *engine) tradePlaces(successor, predecessor *store.Job) {
	q := e.queue(predecessor.Queue)
	joining := e.jobs[successor.ID]
	leaving := e.jobs[predecessor.ID]
	l := e.lane(q, leaving.Key, leaving.Priority)
	delete(e.successors, predecessor.ID)
	q.updateLane(l, func() {
		l.jobs.Delete(leaving)
		successor.Trade(predecessor, e.now)
		l.jobs.ReplaceOrInsert(joining)
	})
}
