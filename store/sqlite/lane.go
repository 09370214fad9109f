package sqlite

import (
	"math"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

type bandName struct {
	queue    string
	priority int16
}

type laneName struct {
	bandName
	key string
}

// laneOf names the lane that a job belongs in.
func laneOf(job *store.Body) laneName {
	return laneName{bandName: bandName{queue: job.Queue, priority: job.Priority}, key: job.Key}
}

// band is a priority band: the lanes of one queue at one priority. It caches a row of weir_tier.
type band struct {
	fair.Band
	bandName
	saved fair.Band // what the row has
}

// lane caches a row of weir_lane. The lane's jobs are in weir_ready.
type lane struct {
	fair.Lane
	laneName
	id          int64
	band        *band
	saved       fair.Lane // what the row has
	hasRow      bool
	headChanged bool // a different job may now be first
	// hasDeposits says that a program of format 1 has left deposits in the row. No sweep
	// would delete such a row, so it is written again without them.
	hasDeposits bool
}

// band returns the named band, and creates it if it is missing.
func (t *txn) band(name bandName) *band {
	if b := t.findBand(name); b != nil {
		return b
	}
	b := &band{bandName: name}
	// saveLanes writes only a band that has changed, and a lane that is blocked does not change its band.
	t.putBand(b)
	t.bands[name] = b
	return b
}

// findBand returns the named band, or nil if it is missing.
func (t *txn) findBand(name bandName) *band {
	if b := t.bands[name]; b != nil {
		return b
	}
	b := &band{bandName: name}
	named := args{"queue": name.queue, "priority": name.priority}
	if !t.row("get_band", named, &b.VirtualTime, &b.MaxPass, &b.Weight, &b.Ready) {
		return nil
	}
	b.saved = b.Band
	t.bands[name] = b
	return b
}

// nextBand returns the band that the queue's next job comes from. It returns nil if the
// queue is paused or has no runnable lane.
func (t *txn) nextBand(q *queue) *band { return t.nextBandFrom(q, math.MinInt16) }

// nextBandFrom is like nextBand, but ignores the bands that are more urgent than a priority.
func (t *txn) nextBandFrom(q *queue, priority int) *band {
	t.saveLanes()
	if q.settings.Paused || q.counts.Ready == 0 {
		return nil
	}
	for _, b := range t.bands {
		if hasEveryJob := b.queue == q.name && b.Ready == q.counts.Ready; hasEveryJob && int(b.priority) >= priority {
			return b
		}
	}

	b := &band{bandName: bandName{queue: q.name}}
	named := args{"queue": q.name, "priority": priority}
	if !t.row("next_band", named, &b.priority, &b.VirtualTime, &b.MaxPass, &b.Weight, &b.Ready) {
		return nil
	}
	if t.bands[b.bandName] == nil {
		b.saved = b.Band
		t.bands[b.bandName] = b
	}
	return t.bands[b.bandName]
}

// lane returns the named lane, and creates it if it is missing.
func (t *txn) lane(name laneName) *lane {
	if l := t.lanes[name]; l != nil {
		return l
	}
	if found := t.findLanes("get_lane", name.queue, args{"key": name.key, "priority": name.priority}); len(found) > 0 {
		return found[0]
	}
	k := t.key(name.queue, name.key)
	t.meta.lastLane++
	l := &lane{
		Lane:     fair.Lane{Weight: k.Weight, Until: k.Until},
		laneName: name,
		id:       t.meta.lastLane,
		band:     t.band(name.bandName),
	}
	t.lanes[name] = l
	return l
}

// firstLanes returns the first n runnable lanes of a band, in the order in which they will be served.
func (t *txn) firstLanes(b *band, n int) []*lane {
	return t.findLanes("next_lanes", b.queue, args{"priority": b.priority, "limit": n})
}

// lanesOfKey returns a key's lanes at all priorities. It misses a new lane that has not been saved yet.
func (t *txn) lanesOfKey(queue, key string) []*lane {
	return t.findLanes("lanes_of_key", queue, args{"key": key})
}

// findLanes returns the lanes of a queue that a query selects. A lane that is cached already keeps its cached values.
func (t *txn) findLanes(query, queue string, named args) (found []*lane) {
	named["queue"] = queue
	row := lane{hasRow: true}
	row.queue = queue
	for range t.rows(query, named,
		&row.id, &row.key, &row.priority, &row.Weight, &row.Until, &row.Ready,
		&row.Pass, &row.TieBreaker, &row.hasDeposits,
	) {
		if t.lanes[row.laneName] == nil {
			row.saved = row.Lane
			t.lanes[row.laneName] = new(row)
		}
		found = append(found, t.lanes[row.laneName])
	}
	for _, l := range found {
		l.band = t.band(l.bandName)
	}
	return found
}

// saveLanes writes the lanes and bands that have changed. Call it before a query that depends on their order.
func (t *txn) saveLanes() {
	for name, l := range t.lanes {
		switch {
		case l.band.CanForget(&l.Lane):
			t.exec("delete_lane", args{"id": l.id})
			delete(t.lanes, name)
		case l.wasOnlyServed():
			t.exec("serve_lane", args{"id": l.id, "ready": l.Ready, "pass": l.Pass, "phase": phaseOf(&l.Lane)})
		case l.needsFullWrite():
			t.putLane(l)
		case l.Ready != l.saved.Ready:
			t.exec("grow_lane", args{"id": l.id, "ready": l.Ready})
		}
		l.saved = l.Lane
		l.hasRow = true
		l.headChanged = false
		l.hasDeposits = false
	}
	for _, b := range t.bands {
		if b.Band != b.saved {
			t.putBand(b)
		}
	}
}

// closeLanes saves the lanes and bands, and empties their caches, which saveLanes would go through again and again.
func (t *txn) closeLanes() {
	t.saveLanes()
	clear(t.lanes)
	clear(t.bands)
}

// wasOnlyServed reports whether a stored lane has a new first job, and differs otherwise only in its pass and its
// number of jobs. Among very many keys, each job that is claimed does that to a lane.
func (l *lane) wasOnlyServed() bool {
	served := l.saved
	served.Ready = l.Ready
	served.Pass = l.Pass
	return l.hasRow && l.headChanged && !l.hasDeposits && l.Lane == served
}

// needsFullWrite reports whether more has changed than the number of jobs behind the
// lane's first. That number is in no index, so it is much cheaper to write alone.
func (l *lane) needsFullWrite() bool {
	gotFirstJob := l.saved.Ready == 0 && l.Ready > 0
	onlyGrown := l.saved
	onlyGrown.Ready = l.Ready
	return !l.hasRow || l.headChanged || l.hasDeposits || gotFirstJob || l.Lane != onlyGrown
}

func (t *txn) putLane(l *lane) {
	t.exec("put_lane", args{
		"id":       l.id,
		"queue":    l.queue,
		"key":      l.key,
		"priority": l.priority,
		"weight":   int64(l.Weight),
		"until":    l.Until,
		"ready":    l.Ready,
		"pass":     l.Pass,
		"ticket":   l.TieBreaker,
		"phase":    phaseOf(&l.Lane),
	})
}

// phaseOf returns the value of weir_lane.phase, by which the indexes tell lanes apart.
func phaseOf(l *fair.Lane) string {
	switch {
	case l.Runnable():
		return "runnable"
	case l.Timed():
		return "timed"
	case l.Ready == 0:
		return "empty"
	default:
		return "idle" // it waits for a job to end, or for its key to be resumed
	}
}

func (t *txn) putBand(b *band) {
	t.exec("put_band", args{
		"queue":    b.queue,
		"priority": b.priority,
		"level":    b.VirtualTime,
		"top":      b.MaxPass,
		"weight":   int64(b.Weight),
		"ready":    b.Ready,
	})
	b.saved = b.Band
}

// add counts a job that joins the lane with a new number, and returns the job's place.
func (l *lane) add(number int64, urgent bool) (seq int64) {
	l.band.Add(&l.Lane, number)
	if urgent {
		l.headChanged = true
	}
	return store.SeqAt(number, urgent)
}

// joinLane gives a job a new place in its lane if seq is 0, and otherwise puts it back in the
// place seq. It returns the job's place.
func (t *txn) joinLane(name laneName, id, seq int64, urgent bool) int64 {
	l := t.lane(name)
	if seq == 0 {
		seq = l.add(t.nextSeq(), urgent)
	} else {
		l.band.Return(&l.Lane, store.NumberOf(seq))
		l.headChanged = true
	}
	t.exec("put_ready", args{"lane": l.id, "seq": seq, "id": id})
	return seq
}

// leaveLane takes a job out of its lane without charging the lane for it.
func (t *txn) leaveLane(j *store.Job) {
	l := t.lane(laneOf(&j.Body))
	l.band.Remove(&l.Lane)
	l.headChanged = true
	t.exec("delete_ready", args{"lane": l.id, "seq": j.Seq})
}
