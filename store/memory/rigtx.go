package memory

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/rig"
)

// transaction implements [rig.Writes]. Each call in it checks its conditions, and the commit checks them
// again before it makes any write. So a transaction locks nothing.
type transaction struct {
	rig        *rigged
	conditions []func() error
	writes     []func()
	crashed    *lease // the lease that is lost along with the commit, or nil

	// These hold what the transaction has added, for its own later calls to see.
	jobs    map[int64]*store.Job
	names   map[store.Path]store.Names
	records map[string]bool
}

// in runs f under the engine's lock as part of tx, or by itself if that is not a [rig.Tx].
func (r *rigged) in(ctx context.Context, tx store.Tx, f func(*transaction) error) error {
	empty := &transaction{
		rig:     r,
		jobs:    map[int64]*store.Job{},
		names:   map[store.Path]store.Names{},
		records: map[string]bool{},
	}
	own, isOwn := store.TxOf(tx).(*rig.Tx)
	if !isOwn {
		return r.atomically(ctx, func() error {
			if err := f(empty); err != nil {
				return err
			}
			return empty.commit()
		})
	}
	return own.Use(empty, func(writes rig.Writes) error {
		t := writes.(*transaction)
		if t.rig != r {
			return errors.New("the transaction has been used with another client")
		}
		return r.atomically(ctx, func() error { return f(t) })
	})
}

// add makes a write part of the transaction, if its condition holds.
func (t *transaction) add(condition func() error, write func()) error {
	if err := condition(); err != nil {
		return err
	}
	t.conditions = append(t.conditions, condition)
	t.writes = append(t.writes, write)
	return nil
}

func (t *transaction) Commit() error { return t.rig.atomically(context.Background(), t.commit) }

func (t *transaction) commit() error {
	for _, condition := range t.conditions {
		if err := condition(); err != nil {
			return err
		}
	}
	for _, write := range t.writes {
		write()
		t.rig.endStep()
	}
	if t.crashed != nil {
		t.rig.abandon(t.crashed, len(t.crashed.claims))
	}
	return nil
}

func (t *transaction) findJob(id int64) *store.Job {
	if j := t.jobs[id]; j != nil {
		return j
	}
	return t.rig.findJob(id)
}

func (t *transaction) namesOf(spec *store.Spec) store.Names {
	path := spec.Unique.In(&spec.Body)
	names := store.Names{}
	maps.Copy(names, t.rig.names[path])
	maps.Copy(names, t.names[path])
	return names
}

func (r *rigged) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) (receipts []store.Receipt, err error) {
	if tx == (store.Tx{}) {
		return r.engine.Enqueue(ctx, tx, specs)
	}
	err = r.in(ctx, tx, func(t *transaction) error {
		receipts, err = t.enqueue(slices.Clone(specs))
		return err
	})
	return receipts, err
}

func (t *transaction) enqueue(specs []store.Spec) (receipts []store.Receipt, err error) {
	e := t.rig.engine
	if slices.ContainsFunc(specs, func(s store.Spec) bool { return t.records[s.Unless] }) {
		return nil, store.ErrBarred
	}
	firstID := e.lastID + 1
	plans := store.PlanAll(specs, firstID, func(i int) store.Names { return t.namesOf(&specs[i]) }, t.findJob, e.now)
	if err := store.CheckBacklogs(specs, plans, e); err != nil {
		return nil, err
	}
	err = t.add(func() error { return e.checkBars(specs) }, func() { e.addJobs(specs, e.plan(specs, firstID)) })
	if err != nil {
		return nil, err
	}

	e.lastID += int64(len(specs))
	for i, plan := range plans {
		receipts = append(receipts, plan.Receipt)
		if spec := &specs[i]; plan.Admission != store.Skipped {
			t.jobs[plan.ID] = new(store.NewJob(spec, &plan, e.now))
			names := t.namesOf(spec)
			names[plan.Qualifier] = plan.Name
			t.names[spec.Unique.In(&spec.Body)] = names
		}
	}
	return receipts, nil
}

func (r *rigged) Existing(ctx context.Context, tx store.Tx, ids []int64) (existing []int64, err error) {
	err = r.in(ctx, tx, func(t *transaction) error {
		existing = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return t.findJob(id) == nil })
		return nil
	})
	return existing, err
}

func (r *rigged) CreateRecords(ctx context.Context, tx store.Tx, records []store.Record) error {
	return r.in(ctx, tx, func(t *transaction) error {
		if slices.ContainsFunc(records, func(record store.Record) bool { return t.records[record.Name] }) {
			return store.ErrConflict
		}
		areNew := func() error {
			if slices.ContainsFunc(records, func(record store.Record) bool { return r.findRecord(record.Name) != nil }) {
				return store.ErrConflict
			}
			return nil
		}
		err := t.add(areNew, func() {
			for _, record := range records {
				r.writeRecord(record, store.Receipt{})
			}
		})
		if err != nil {
			return err
		}
		for _, record := range records {
			t.records[record.Name] = true
		}
		return nil
	})
}

func (r *rigged) Complete(ctx context.Context, tx store.Tx, lease int64, success *store.Outcome) error {
	outcome := *success
	return r.whileHeld(ctx, tx, lease, outcome.ClaimRef, func(_ *transaction, c *claim) { r.settle(c, outcome) })
}

func (r *rigged) Attach(ctx context.Context, tx store.Tx, lease int64, ref store.ClaimRef, a *store.Attachment) error {
	attachment := *a
	return r.whileHeld(ctx, tx, lease, ref, func(t *transaction, c *claim) {
		c.job.attach(attachment.Name, attachment.Value, r.now)
		if r.crashesAt(attachment) {
			t.crashed = c.lease
		}
	})
}

// whileHeld makes a write part of tx, on condition that a lease holds a job.
func (r *rigged) whileHeld(
	ctx context.Context, tx store.Tx, leaseID int64, ref store.ClaimRef, write func(*transaction, *claim),
) error {
	find := func() *claim {
		if l := r.leases[leaseID]; l != nil && !l.lost {
			return l.findClaim(ref)
		}
		return nil
	}
	isHeld := func() error {
		if c := find(); c == nil || c.job == nil {
			return store.ErrNotHeld
		}
		return nil
	}
	return r.in(ctx, tx, func(t *transaction) error {
		return t.add(isHeld, func() {
			if c := find(); c != nil { // An earlier write of the transaction may have completed the job.
				write(t, c)
			}
		})
	})
}
