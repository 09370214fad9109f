package sqlite

import (
	"context"
	"iter"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Get(ctx context.Context, id int64) (job store.Job, history []store.Event, err error) {
	err = e.read(ctx, func(t *txn) {
		for found := range t.findByID(&store.Filter{IDs: []int64{id}}) {
			job = found
			history = t.history(id)
			return
		}
		t.fail(store.ErrNotFound)
	})
	return job, history, err
}

func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	var pager store.Pager
	err := e.read(ctx, func(t *txn) {
		plan := t.planScan(&f)
		pager = store.Pager{}
		pager.Next = plan.end
		for job := range t.findIn(plan, &f) {
			if !pager.Add(job, &f) {
				return
			}
		}
	})
	return pager.Page, err
}

func (e *engine) Existing(ctx context.Context, tx store.Tx, ids []int64) (existing []int64, err error) {
	find := func(t *txn) { existing = column[int64](t.session, "existing_jobs", args{"ids": jsonInts(ids)}) }
	if tx == (store.Tx{}) {
		err = e.read(ctx, find)
	} else {
		// A transaction that read without the write lock could not add its jobs once another had committed.
		err = e.writeIn(ctx, tx, find)
	}
	return existing, err
}

// load returns those of the jobs that exist, by id. It leaves out their bytes, as [store.Job.Brief] does.
func (t *txn) load(ids []int64) map[int64]*store.Job {
	if len(ids) == 0 {
		return nil
	}
	jobs := make(map[int64]*store.Job, len(ids))
	for job := range t.findByID(&store.Filter{IDs: ids, Brief: true}) {
		jobs[job.ID] = &job
	}
	return jobs
}

// jobLookup is load in the form that package store takes.
func (t *txn) jobLookup(ids []int64) store.Jobs {
	jobs := t.load(ids)
	return func(id int64) *store.Job { return jobs[id] }
}

// findByID yields the jobs that match a filter that has IDs. It ignores the filter's limit.
func (t *txn) findByID(f *store.Filter) iter.Seq[store.Job] {
	return t.findIn(scan{source: "source_ids"}, f)
}

// findIn yields the jobs of a scan that match. It ignores the filter's limit.
func (t *txn) findIn(s scan, f *store.Filter) iter.Seq[store.Job] {
	return func(yield func(store.Job) bool) {
		low, high := s.idRange(f)
		earliest, latest := f.Span()
		named := args{
			"ids":      jsonList(f.IDs),
			"queues":   jsonList(f.Queues),
			"keys":     jsonList(f.Keys),
			"kinds":    jsonList(f.Kinds),
			"states":   jsonList(f.States),
			"name":     f.Name,
			"error":    f.Error,
			"erring":   f.Erring,
			"earliest": earliest,
			"latest":   latest,
			"low":      low,
			"high":     high,
			"brief":    f.Brief,
		}
		if len(f.Keys) == 1 {
			named["key"] = f.Keys[0]
		}
		var j store.Job
		for range t.rows(t.defineListing("select_jobs", s.source, f), named,
			&j.ID, &j.Kind, &j.Queue, &j.Key, &j.Priority,
			&j.State, &j.Seq, &j.Spent, &j.Stalls, &j.Suspect, &j.Error, &j.Worker, &j.Cancelling,
			timeColumn{&j.CreatedAt}, timeColumn{&j.UpdatedAt}, timeColumn{&j.RunAt},
			timeColumn{&j.StartedAt}, timeColumn{&j.FinishedAt}, timeColumn{&j.ExpiresAt},
			&j.Fresh, &j.Predecessor, &j.Unique.Name, &j.Unique.Period, &policyColumn{policy: &j.Policy},
			&j.Meta, &j.Payload, &j.Result, &j.Progress, &j.Checkpoint, &j.Sequence, &j.Urgent,
			&j.Parked, &j.Attached,
		) {
			j.Unique.Name = store.PlainName(j.Unique.Name)
			if !yield(j) {
				return
			}
		}
	}
}
