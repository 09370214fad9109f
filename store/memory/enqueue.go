package memory

import (
	"bytes"
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) (receipts []store.Receipt, err error) {
	if store.TxOf(tx) != nil {
		return nil, errNoTx
	}
	err = e.atomically(ctx, func() error {
		receipts, err = e.enqueue(specs)
		return err
	})
	return receipts, err
}

// enqueue adds all of the jobs or none. It decides about every job before it changes anything.
func (e *engine) enqueue(specs []store.Spec) ([]store.Receipt, error) {
	if err := e.checkBars(specs); err != nil {
		return nil, err
	}
	plans := e.plan(specs, e.lastID+1)
	if err := store.CheckBacklogs(specs, plans, e); err != nil {
		return nil, err
	}
	e.lastID += int64(len(specs)) // a job that is skipped uses up an id too
	return e.addJobs(specs, plans), nil
}

// checkBars refuses jobs if the [store.Spec.Unless] of one exists.
func (e *engine) checkBars(specs []store.Spec) error {
	for i := range specs {
		if specs[i].Unless != "" && e.findRecord(specs[i].Unless) != nil {
			return store.ErrBarred
		}
	}
	return nil
}

func (e *engine) plan(specs []store.Spec, firstID int64) []store.Plan {
	namesOf := func(i int) store.Names { return e.names[specs[i].Unique.In(&specs[i].Body)] }
	return store.PlanAll(specs, firstID, namesOf, e.findJob, e.now)
}

func (e *engine) addJobs(specs []store.Spec, plans []store.Plan) (receipts []store.Receipt) {
	for i, plan := range plans {
		receipts = append(receipts, plan.Receipt)
		if plan.Admission != store.Skipped {
			e.addJob(specs[i], &plan)
		}
	}
	e.endStep()
	return receipts
}

func (e *engine) addJob(spec store.Spec, plan *store.Plan) {
	spec.Payload = bytes.Clone(spec.Payload)
	spec.Meta = bytes.Clone(spec.Meta)
	j := &job{Job: store.NewJob(&spec, plan, e.now)}
	j.addTags(spec.Tags...)
	e.insert(j)
	if spec.Unique.Name != "" {
		e.putName(j.namePath(), plan.Qualifier, plan.Name)
	}
	if plan.Admission == store.Replaced {
		e.queueTakeOver(plan.Predecessor)
	}
}

// QueueBacklog implements [store.Backlogs]. This store does not track whether
// any key has a cap, so it has the keys of every queue checked.
func (e *engine) QueueBacklog(name string) (waiting, limit int, keysCapped bool) {
	q := e.queues[name]
	if q == nil {
		return 0, 0, false
	}
	return q.counts.Scheduled - q.parked + q.counts.Ready, q.settings.Limits.Backlog, true
}

// KeyBacklog implements [store.Backlogs].
func (e *engine) KeyBacklog(queue, key string) (waiting, limit int) {
	q := e.queues[queue]
	k := q.key(key)
	return q.backlogOfKey(key), q.settings.LimitsOf(&k.KeySettings).Backlog
}
