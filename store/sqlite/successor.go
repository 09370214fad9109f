package sqlite

import (
	"slices"

	"github.com/weir/weir/internal/store"
)

// A job that is added while an earlier job with its unique name is unfinished is that job's
// successor. It stays scheduled, where no claim sees it, until it takes over from its
// predecessor. [store.Unique] has the rules. The predecessor's id is in weir_status.behind.

// endStep ends a step that may have ended the claims on some jobs. It recomputes the dirty
// keys, and then lets the jobs' successors take over. Then sequences move on.
func (t *txn) endStep(ids []int64) {
	t.recomputeDirtyKeys()
	t.freeSuccessors(ids)
	t.leaveSequences(ids)
	t.giveTurns()
}

// freeSuccessors lets the successors of those among the jobs that are no longer claimed take over.
func (t *txn) freeSuccessors(ids []int64) {
	if !t.hasSuccessors {
		return
	}
	var successors []int64
	named := args{}
	t.forIDs("freed_successors", ids, named, func(statement string) {
		successors = append(successors, column[int64](t.session, statement, named)...)
	})
	slices.Sort(successors)
	t.takeOver(successors)
}

// takeOver lets successors take over from their predecessors. The ids must be in order.
func (t *txn) takeOver(successorIDs []int64) {
	if len(successorIDs) == 0 {
		return
	}
	var successors []*store.Job
	var predecessorIDs []int64
	jobs := t.load(successorIDs)
	for _, id := range successorIDs {
		if j := jobs[id]; j != nil { // a job is missing only after the session has failed
			successors = append(successors, j)
			predecessorIDs = append(predecessorIDs, j.Predecessor)
		}
	}
	table := store.JobTable{
		Get:       t.jobLookup(predecessorIDs),
		Trade:     t.tradePlaces,
		Move:      t.move,
		Recompute: t.recomputeDirtyKeys,
	}
	store.TakeOver(table, successors, t.now)
}

// tradePlaces gives a successor its predecessor's place in their lane.
func (t *txn) tradePlaces(successor, predecessor *store.Job) {
	successor.Trade(predecessor, t.now)
	t.putStatus(successor)
	l := t.lane(laneOf(&successor.Body))
	t.exec("trade_ready", args{"lane": l.id, "seq": successor.Seq, "id": successor.ID})
}
