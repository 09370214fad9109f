package memory

import (
	"time"

	"github.com/weir/weir/internal/store"
)

type queue struct {
	settings store.QueueSettings
	keys     map[string]store.KeySettings // those that differ from the default
	counts   store.Counts

	scheduled *set[*job]
	finished  map[store.State]*set[*job]

	lanes    map[string]map[int16]*lane // by key and priority
	tiers    map[int16]*tier
	runnable *set[*tier] // those with a runnable lane, best priority first
	heads    *set[*job]  // the first job of each lane, longest due first
}

// queue returns the named queue, making it if need be.
func (e *engine) queue(name string) *queue {
	if q := e.queues[name]; q != nil {
		return q
	}
	runAt := func(j *job) time.Time { return j.RunAt }
	q := &queue{
		keys:      map[string]store.KeySettings{},
		scheduled: byTime(e, runAt),
		finished:  map[store.State]*set[*job]{},
		lanes:     map[string]map[int16]*lane{},
		tiers:     map[int16]*tier{},
		runnable:  newSet(e, func(a, b *tier) bool { return a.priority < b.priority }),
		heads:     byTime(e, runAt),
	}
	for _, s := range store.FinalStates {
		q.finished[s] = byTime(e, func(j *job) time.Time { return j.FinishedAt })
	}
	e.queues[name] = q
	return q
}

func (q *queue) key(name string) store.KeySettings {
	if s, ok := q.keys[name]; ok {
		return s
	}
	return store.DefaultKeySettings
}

// next returns the tier that the next job comes from, or nil.
func (q *queue) next() *tier {
	if q.settings.Paused {
		return nil
	}
	return first(q.runnable)
}
