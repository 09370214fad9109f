package memory

import (
	"cmp"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// band is a priority band: the lanes of one queue at one priority. Package fair has the arithmetic.
type band struct {
	fair.Band
	priority  int16
	laneCount int
	runnable  *set[*lane] // in the order in which they will be served
	empty     *set[*lane] // the lanes with no ready job, lowest pass first
}

// lane has the ready jobs of one queue, priority and key. Change it only inside [queue.updateLane].
type lane struct {
	fair.Lane
	key  string
	band *band
	jobs *set[*job] // in the order in which they will be claimed
}

// These functions order sets of bands and lanes.

func byPriority(a, b *band) int { return cmp.Compare(a.priority, b.priority) }

func byFairOrder(a, b *lane) int { return fair.Compare(&a.Lane, &b.Lane) }

func byPass(a, b *lane) int { return cmp.Or(cmp.Compare(a.Pass, b.Pass), cmp.Compare(a.key, b.key)) }

func byBlockedUntil(a, b *lane) int {
	return cmp.Or(cmp.Compare(a.Until, b.Until), cmp.Compare(a.key, b.key), byPriority(a.band, b.band))
}

// band returns a queue's band for a priority, and creates it if it is missing.
func (e *engine) band(q *queue, priority int16) *band {
	if b := q.bands[priority]; b != nil {
		return b
	}
	b := &band{priority: priority, runnable: newSet(e, byFairOrder), empty: newSet(e, byPass)}
	q.bands[priority] = b
	return b
}

// lane returns a key's lane at a priority, and creates it if it is missing.
func (e *engine) lane(q *queue, key string, priority int16) *lane {
	if l := q.lanes[key][priority]; l != nil {
		return l
	}
	k := q.key(key)
	l := &lane{
		Lane: fair.Lane{Weight: k.Weight, Until: k.Until},
		key:  key,
		band: e.band(q, priority),
		jobs: newSet(e, bySeq),
	}
	if q.lanes[key] == nil {
		q.lanes[key] = map[int16]*lane{}
	}
	q.lanes[key][priority] = l
	l.band.laneCount++
	return l
}

// updateLane takes a lane out of every ordered set, calls change, and puts the lane where it then belongs.
func (q *queue) updateLane(l *lane, change func()) {
	if set := q.setOf(l); set != nil {
		set.Delete(l)
	}
	if head := first(l.jobs); head != nil {
		q.heads.Delete(head)
	}

	change()

	if set := q.setOf(l); set != nil {
		set.ReplaceOrInsert(l)
	}
	if head := first(l.jobs); head != nil {
		q.heads.ReplaceOrInsert(head)
	}
	if l.band.Ready > 0 {
		q.runnableBands.ReplaceOrInsert(l.band)
	} else {
		q.runnableBands.Delete(l.band)
	}
}

// setOf returns the set that a lane belongs in. It returns nil for a lane that waits for
// a job to end or for its key to be resumed, since nothing needs such lanes in order.
func (q *queue) setOf(l *lane) *set[*lane] {
	switch {
	case l.Runnable():
		return l.band.runnable
	case l.Timed():
		return q.timedLanes
	case l.Ready == 0:
		return l.band.empty
	default:
		return nil
	}
}

// joinLane puts a job at the back of its lane or, if it has kept its Seq, back in its old place.
func (e *engine) joinLane(q *queue, j *job) {
	l := e.lane(q, j.Key, j.Priority)
	q.updateLane(l, func() {
		if j.Seq == 0 {
			e.lastSeq++
			j.Seq = store.SeqAt(e.lastSeq, j.Urgent)
			l.band.Add(&l.Lane, e.lastSeq)
		} else {
			l.band.Return(&l.Lane, store.NumberOf(j.Seq))
		}
		l.jobs.ReplaceOrInsert(j)
	})
}

// leaveLane takes a job out of its lane without charging the lane for it.
func (e *engine) leaveLane(q *queue, j *job) {
	l := e.lane(q, j.Key, j.Priority)
	q.updateLane(l, func() {
		l.band.Remove(&l.Lane)
		l.jobs.Delete(j)
	})
}

// serveLane takes the first job out of the lane that has been selected, and charges the lane for it.
// endsRun says that this is the last of the jobs that the lane gets in a row.
func (s *selection) serveLane(l *lane, endsRun bool) {
	b := l.band
	s.queue.updateLane(l, func() {
		rival := s.nextLane(b) // l itself is out of the set
		switch {
		case !endsRun:
			b.ServeInRun(&l.Lane)
		case rival != nil:
			b.Serve(&l.Lane, &rival.Lane)
		default:
			b.Serve(&l.Lane, nil)
		}
		l.jobs.DeleteMin()
	})
}

// forgetEmptyLanes deletes a band's lanes that are empty and out of debt, and the band if no lane is left.
func (q *queue) forgetEmptyLanes(b *band) {
	for l := first(b.empty); l != nil && b.CanForget(&l.Lane); l = first(b.empty) {
		b.empty.Delete(l)
		delete(q.lanes[l.key], b.priority)
		if len(q.lanes[l.key]) == 0 {
			delete(q.lanes, l.key)
		}
		b.laneCount--
	}
	if b.laneCount == 0 {
		delete(q.bands, b.priority)
	}
}

// rebase moves a band's virtual times back if they have grown large. All passes move
// by the same distance, so the lanes can stay in their sets meanwhile.
func (q *queue) rebase(b *band) {
	distance := b.Rebase()
	if distance == 0 {
		return
	}
	for _, lanesOfKey := range q.lanes {
		if l := lanesOfKey[b.priority]; l != nil {
			l.Pass = max(0, l.Pass-distance)
		}
	}
}
