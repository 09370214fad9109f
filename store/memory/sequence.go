package memory

import (
	"container/list"
	"slices"

	"github.com/weir/weir/internal/store"
)

// sequences has the jobs that are in sequences. internal/store/sequence.go has the rules.
type sequences struct {
	byPath  map[store.SequencePath]*list.List // of the jobs' ids, first job first
	members map[int64]member                  // by job id
	changed []store.SequencePath              // those whose first jobs may be waiting for their turn
}

type member struct {
	path    store.SequencePath
	element *list.Element
}

func newSequences() sequences {
	return sequences{byPath: map[store.SequencePath]*list.List{}, members: map[int64]member{}}
}

// join puts a job at the back of its sequence, unless it is in it already.
func (s *sequences) join(j *job) {
	if _, isMember := s.members[j.ID]; isMember {
		return
	}
	path := j.SequencePath()
	if s.byPath[path] == nil {
		s.byPath[path] = list.New()
	}
	s.members[j.ID] = member{path: path, element: s.byPath[path].PushBack(j.ID)}
	s.changed = append(s.changed, path)
}

// leave takes a job out of its sequence, if it is in one.
func (s *sequences) leave(id int64) {
	m, isMember := s.members[id]
	if !isMember {
		return
	}
	delete(s.members, id)
	s.byPath[m.path].Remove(m.element)
	if s.byPath[m.path].Len() == 0 {
		delete(s.byPath, m.path)
	}
	s.changed = append(s.changed, m.path)
}

// giveTurns lets the first jobs of the changed sequences go, in order of id.
func (e *engine) giveTurns() {
	e.recomputeDirtyKeys()
	var ids []int64
	for _, path := range e.sequences.changed {
		if members := e.sequences.byPath[path]; members != nil {
			ids = append(ids, members.Front().Value.(int64))
		}
	}
	e.sequences.changed = nil
	slices.Sort(ids)
	for _, id := range ids {
		if j := e.jobs[id]; j != nil && j.AwaitsTurn() {
			e.move(j, j.TakeTurn)
		}
	}
}
