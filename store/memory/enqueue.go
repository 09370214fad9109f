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
	for i := range specs {
		if specs[i].Unless != "" && e.findRecord(specs[i].Unless) != nil {
			return nil, store.ErrBarred
		}
	}
	namesOf := func(i int) store.Names { return e.names[specs[i].Unique.In(&specs[i].Body)] }
	plans := store.PlanAll(specs, e.lastID+1, namesOf, e.findJob, e.now)
	if err := store.CheckBacklogs(specs, plans, e); err != nil {
		return nil, err
	}

	e.lastID += int64(len(specs)) // a job that is skipped uses up an id too
	var receipts []store.Receipt
	for i, plan := range plans {
		receipts = append(receipts, plan.Receipt)
		if plan.Admission != store.Skipped {
			e.addJob(specs[i], &plan)
		}
	}
	e.endStep()
	return receipts, nil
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
