// Package enqueue takes valid jobs from a client to its store. On the way it merges concurrent
// enqueues of single jobs into one call, and deduplicates the jobs within a call.
package enqueue

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
)

// Enqueuer adds jobs to a store. It is safe for concurrent use.
type Enqueuer struct {
	store  store.Store
	capped adder
	// mergers has a *merger for each partition of the store, so that trouble
	// in one partition does not fail the jobs for another.
	mergers sync.Map
}

// adder is the part of a store that adds jobs.
type adder interface {
	Enqueue(ctx context.Context, tx store.Tx, jobs []store.Spec) ([]store.Receipt, error)
}

// cappedStore adds jobs within their tenants' caps.
type cappedStore struct {
	store  store.Store
	quotas *quota.Cache
}

func (s cappedStore) Enqueue(ctx context.Context, tx store.Tx, jobs []store.Spec) ([]store.Receipt, error) {
	return s.quotas.Add(ctx, tx, jobs, func() ([]store.Receipt, error) { return s.store.Enqueue(ctx, tx, jobs) })
}

// Guarded is a store that forbids its user some jobs. One such job would fail all that were merged
// with it, so each enqueue is checked by itself first.
type Guarded interface {
	MayAdd(jobs []store.Spec) error
}

// New returns an Enqueuer for s, which has the settings in quotas.
func New(s store.Store, quotas *quota.Cache) *Enqueuer {
	return &Enqueuer{store: s, capped: cappedStore{store: s, quotas: quotas}}
}

// Enqueue is [store.Store.Enqueue], except that jobs may repeat a unique name. It may change jobs.
func (e *Enqueuer) Enqueue(ctx context.Context, tx store.Tx, jobs []store.Spec) ([]store.Receipt, error) {
	if guarded, ok := e.store.(Guarded); ok {
		if err := guarded.MayAdd(jobs); err != nil {
			return nil, err
		}
	}
	// A job with a unique name may have to wait for a transaction that has
	// used the name. It is not merged, so that it holds up no other job. Nor is
	// one that a record may bar, since that would refuse the others too.
	canMerge := len(jobs) == 1 && tx == (store.Tx{}) && jobs[0].Unique.Name == "" && jobs[0].Unless == ""
	if canMerge {
		return e.mergerFor(jobs[0].Queue).enqueue(ctx, jobs)
	}
	return enqueueDeduplicated(ctx, e.capped, tx, jobs)
}

func (e *Enqueuer) mergerFor(queue string) *merger {
	partition := store.PartitionOf(e.store, queue)
	m, found := e.mergers.Load(partition)
	if !found {
		m, _ = e.mergers.LoadOrStore(partition, &merger{store: e.capped})
	}
	return m.(*merger)
}
