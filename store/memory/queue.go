package memory

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
)

type queue struct {
	store.Meter
	name     string
	settings store.QueueSettings
	keys     map[string]*key // those that are not blank
	counts   store.Counts

	fresh    *set[*job] // these two have the scheduled jobs, but for followers
	again    *set[*job]
	finished map[store.State]*set[*job]

	lanes    map[string]map[int16]*lane // by key and priority
	tiers    map[int16]*tier
	runnable *set[*tier] // those with a runnable lane, best priority first
	heads    *set[*job]  // the first job of each lane, longest due first
	timed    *set[*lane] // those with jobs that are blocked until a time, the soonest first
}

// queue returns the named queue, making it if need be.
func (e *engine) queue(name string) *queue {
	if q := e.queues[name]; q != nil {
		return q
	}
	runAt := func(j *job) time.Time { return j.RunAt }
	q := &queue{
		name:     name,
		keys:     map[string]*key{},
		fresh:    byTime(e, runAt),
		again:    byTime(e, runAt),
		finished: map[store.State]*set[*job]{},
		lanes:    map[string]map[int16]*lane{},
		tiers:    map[int16]*tier{},
		runnable: newSet(e, func(a, b *tier) bool { return a.priority < b.priority }),
		heads:    byTime(e, runAt),
		timed: newSet(e, func(a, b *lane) bool {
			return cmp.Or(cmp.Compare(a.Until, b.Until), cmp.Compare(a.key, b.key), cmp.Compare(a.tier.priority, b.tier.priority)) < 0
		}),
	}
	for _, s := range store.FinalStates {
		q.finished[s] = byTime(e, func(j *job) time.Time { return j.FinishedAt })
	}
	e.queues[name] = q
	return q
}

func (q *queue) timerOf(j *job) *set[*job] {
	if j.Fresh {
		return q.fresh
	}
	return q.again
}

// next returns the tier that the next job comes from, or nil.
func (q *queue) next() *tier {
	if q.settings.Paused {
		return nil
	}
	return first(q.runnable)
}
