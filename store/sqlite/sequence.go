package sqlite

import (
	"slices"

	"github.com/weir/weir/internal/store"
)

// This file keeps the order of sequences in weir_sequence. internal/store/sequence.go has the rules.
//
// A job that waits for its turn has its own id in weir_status.behind, so a program of format 1 never
// finds it due. But such a program can end a job without taking it out of its sequence. So each sweep
// checks some of the jobs that have their turn, and any other job is checked when it becomes first.

// joinSequence puts a job at the back of its sequence.
func (t *txn) joinSequence(j *store.Job) {
	t.exec("join_sequence", args{"id": j.ID, "queue": j.Queue, "key": j.Key, "name": j.Sequence})
	t.hasSequences = true
	t.markChanged(j.SequencePath())
}

// leaveSequences takes those among the jobs that have ended out of their sequences, and returns their ids.
func (t *txn) leaveSequences(ids []int64) (left []int64) {
	if !t.hasSequences {
		return nil
	}
	var id int64
	var path store.SequencePath
	named := args{}
	t.forIDs("leave_sequences", ids, named, func(statement string) {
		for range t.rows(statement, named, &id, &path.Queue, &path.Key, &path.Name) {
			left = append(left, id)
			t.markChanged(path)
		}
	})
	return left
}

// markChanged adds a sequence to those that giveTurns will look at.
func (t *txn) markChanged(path store.SequencePath) {
	if t.changedSequences == nil {
		t.changedSequences = map[store.SequencePath]bool{}
	}
	t.changedSequences[path] = true
}

// giveTurns recomputes the dirty keys, and then lets the first jobs of the changed sequences go, in order of id.
func (t *txn) giveTurns() {
	t.recomputeDirtyKeys()
	for len(t.changedSequences) > 0 {
		ids := t.firstJobsWithoutTurn()
		t.changedSequences = nil
		t.execForIDs("give_turns", ids, args{})

		var others []int64
		jobs := t.load(ids)
		for _, id := range ids {
			if j := jobs[id]; j != nil && j.AwaitsTurn() {
				t.move(j, j.TakeTurn)
			} else {
				others = append(others, id)
			}
		}
		t.repairSequences(others)
	}
}

// firstJobsWithoutTurn returns the first jobs of the changed sequences that have yet to get their turn, in order.
func (t *txn) firstJobsWithoutTurn() (ids []int64) {
	var id int64
	var hasTurn bool
	for path := range t.changedSequences {
		named := args{"queue": path.Queue, "key": path.Key, "name": path.Name}
		if t.row("first_of_sequence", named, &id, &hasTurn) && !hasTurn {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// repairSequences takes out those among the jobs that a program of format 1 has ended. If that program
// replaced such a job while it waited for its turn, the successor is still waiting for it.
func (t *txn) repairSequences(ids []int64) {
	t.freeSuccessors(t.leaveSequences(ids))
}

// checkTurns repairs a batch of the jobs that have their turn, from the first id after the
// cursor on. It returns the cursor for the next sweep, which is 0 after the last batch.
func (t *txn) checkTurns(cursor int64) (next int64) {
	if !t.hasSequences {
		return 0
	}
	ids := column[int64](t.session, "turns_after", args{"after": cursor, "limit": store.MaxSweep})
	t.repairSequences(ids)
	if len(ids) < store.MaxSweep {
		return 0
	}
	return ids[len(ids)-1]
}
