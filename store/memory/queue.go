package memory

import "github.com/weir/weir/internal/store"

// queue has the settings of one queue, and the indexes of its jobs.
type queue struct {
	store.Meter
	name     string
	settings store.QueueSettings
	counts   store.Counts
	keys     map[string]*key // without the keys that equal store.BlankKey

	// The scheduled jobs, soonest first. Successors are in neither set.
	fresh       *set[*job]     // scheduled since they were added, so a worker may claim them early
	rescheduled *set[*job]     // scheduled again, as by a retry or a snooze
	parked      int            // how many of them are parked
	parkedByKey map[string]int // without the keys that have none

	// The ready jobs.
	lanes         map[string]map[int16]*lane // by key and priority
	bands         map[int16]*band            // by priority
	runnableBands *set[*band]                // the bands with a runnable lane, best priority first
	timedLanes    *set[*lane]                // the lanes whose jobs are blocked until a time, soonest first
	heads         *set[*job]                 // the first job of each lane, longest due first

	finished map[store.State]*set[*job] // oldest first
}

// queue returns the named queue, and creates it if it is missing.
func (e *engine) queue(name string) *queue {
	if q := e.queues[name]; q != nil {
		return q
	}
	q := &queue{
		name:          name,
		keys:          map[string]*key{},
		fresh:         newSet(e, byRunAt),
		rescheduled:   newSet(e, byRunAt),
		parkedByKey:   map[string]int{},
		lanes:         map[string]map[int16]*lane{},
		bands:         map[int16]*band{},
		runnableBands: newSet(e, byPriority),
		timedLanes:    newSet(e, byBlockedUntil),
		heads:         newSet(e, byRunAt),
		finished:      map[store.State]*set[*job]{},
	}
	for _, state := range store.FinalStates {
		q.finished[state] = newSet(e, byFinishedAt)
	}
	e.queues[name] = q
	return q
}

// scheduledSetOf returns the set that a scheduled job belongs in.
func (q *queue) scheduledSetOf(j *job) *set[*job] {
	if j.Fresh {
		return q.fresh
	}
	return q.rescheduled
}

// nextBand returns the band that the next job comes from. It returns nil if the
// queue is paused or has no runnable lane.
func (q *queue) nextBand() *band {
	if q.settings.Paused {
		return nil
	}
	return first(q.runnableBands)
}

// isUnused reports whether the queue has no jobs, settings or keys, so that it can be forgotten.
func (q *queue) isUnused() bool {
	return q.counts == (store.Counts{}) && q.settings == (store.QueueSettings{}) && len(q.keys) == 0
}

func (q *queue) countParked(key string, delta int) {
	q.parked += delta
	q.parkedByKey[key] += delta
	if q.parkedByKey[key] == 0 {
		delete(q.parkedByKey, key)
	}
}

// backlogOfKey counts a key's waiting jobs, except those that are parked.
func (q *queue) backlogOfKey(name string) int {
	return q.key(name).Scheduled - q.parkedByKey[name] + q.readyJobsOfKey(name)
}

// readyJobsOfKey counts a key's ready jobs at all priorities.
func (q *queue) readyJobsOfKey(name string) int {
	count := 0
	for _, l := range q.lanes[name] {
		count += l.Ready
	}
	return count
}
