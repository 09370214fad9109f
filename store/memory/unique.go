package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (j *job) path() store.Path { return j.Unique.In(&j.Body) }

// keptName is a name whose latest job has been pruned.
type keptName struct {
	name      store.Path
	id, until int64
}

func (e *engine) Holder(ctx context.Context, queue, key, unique string) (id int64, err error) {
	err = e.atomically(ctx, func() error {
		n := e.names[store.Path{Queue: queue, Key: key, Name: unique}]
		if j := n.Holder(e.find); j != nil {
			id = j.ID
		}
		return nil
	})
	return id, err
}

// find is a [store.Jobs].
func (e *engine) find(id int64) *store.Job {
	if j := e.jobs[id]; j != nil {
		return &j.Job
	}
	return nil
}

func (e *engine) mayRetry(j *job) bool {
	n := e.names[j.path()]
	return j.Unique.Name == "" || !j.State.Final() || n.Allows(j.ID, e.find)
}

// awaitTakeOver lets a job's follower, if it has one, take over at the end of the step.
func (e *engine) awaitTakeOver(elder int64) {
	if j := e.followers[elder]; j != nil {
		e.successors = append(e.successors, &j.Job)
	}
}

// endStep reviews the keys, and lets followers take over.
func (e *engine) endStep() {
	e.review()
	slices.SortFunc(e.successors, func(a, b *store.Job) int { return cmp.Compare(a.ID, b.ID) })
	store.TakeOver(store.Books{
		Jobs: e.find, Trade: e.trade, Review: e.review,
		Move: func(j *store.Job, transition func(time.Time) []store.Event) { e.change(e.jobs[j.ID], transition) },
	}, e.successors, e.now)
	e.successors = nil
}

func (e *engine) trade(follower, elder *store.Job) {
	q, in, out := e.queue(elder.Queue), e.jobs[follower.ID], e.jobs[elder.ID]
	l := e.lane(q, out)
	delete(e.followers, elder.ID)
	q.alter(l, func() {
		l.jobs.Delete(out)
		follower.Trade(elder, e.now)
		l.jobs.ReplaceOrInsert(in)
	})
}

// retire follows the removal of a job, which keeps its name until a time.
func (e *engine) retire(j *job, until int64) {
	key := j.path()
	if n, found := e.names[key]; found && n.Latest == j.ID && until > e.micros() {
		n.KeptUntil = until
		e.names[key] = n
		e.kept.ReplaceOrInsert(&keptName{key, j.ID, until})
	}
	e.forgetName(key)
}

func (e *engine) forgetName(key store.Path) {
	if n := e.names[key]; n.KeptUntil <= e.micros() && e.jobs[n.Latest] == nil && e.jobs[n.Leader] == nil {
		delete(e.names, key)
	}
}

func (e *engine) forgetNames() {
	for k := first(e.kept); k != nil && k.until <= e.micros(); k = first(e.kept) {
		e.kept.Delete(k)
		e.forgetName(k.name)
	}
}
