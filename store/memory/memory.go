// Package memory is a store that keeps its jobs in the memory of one process. It
// gives every guarantee except durability, which makes it the store for tests. It
// works inside [testing/synctest] bubbles.
//
// It is also the specification of the other stores. Their tests make the same random
// calls on them and on this store, and compare the results. So it is written to be
// obviously correct: one lock guards everything, and jobs move one at a time.
package memory

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

// To read this package, start with job.go, which shows where a job is kept in each
// state. Then follow a job through enqueue.go, exchange.go, claim.go and select.go.

// Store is an in-memory store, to be passed to weir.New.
type Store struct{ handle }

type handle = store.Handle

// New returns an empty store.
func New() *Store {
	e := &engine{
		clock:        time.Now,
		jobs:         map[int64]*job{},
		queues:       map[string]*queue{},
		leases:       map[int64]*lease{},
		names:        map[store.Path]store.Names{},
		deletedNames: map[int64]store.Path{},
		successors:   map[int64]*job{},
		sequences:    newSequences(),
		shared:       newShared(),
	}
	e.ids = newSet(e, cmp.Compare[int64])
	e.expiring = newSet(e, byExpiresAt)
	e.keysToRecompute = newSet(e, byRecomputeAt)
	e.keptNames = newSet(e, byKeptUntil)
	e.records = newSet(e, byRecordName)
	e.timedRecords = newSet(e, byNextAt)
	return &Store{store.NewHandle(e)}
}

// engine implements [store.Store], whose comments give the contract of each exported method.
type engine struct {
	store.Watchers

	mu          sync.Mutex // guards all of the fields below
	clock       func() time.Time
	closed      bool
	comparisons int64 // see Steps

	// These fields belong to the call in progress.
	now       time.Time
	notices   []store.Notice // to send when the call ends
	dirtyKeys []*key         // keys that the call has yet to recompute
	takeOvers []*store.Job   // successors that may take over when the current step ends

	lastID        int64     // the highest job id so far
	lastSeq       int64     // the highest place in a lane so far
	lastMessage   int64     // the highest number of a message so far
	lastContactAt time.Time // when the latest exchange or sweep came
	sweptAt       time.Time // when the latest sweep finished; zero while a sweep has work left

	jobs            map[int64]*job
	ids             *set[int64] // of all jobs, for listing them in order
	expiring        *set[*job]  // the waiting jobs that can expire, soonest first
	queues          map[string]*queue
	keysToRecompute *set[*key] // the keys that a sweep must recompute, soonest first
	leases          map[int64]*lease

	names        map[store.Path]store.Names
	deletedNames map[int64]store.Path // the unique names of deleted jobs that a lease still holds, by job id
	keptNames    *set[*keptName]      // soonest to be free first
	successors   map[int64]*job       // by the id of the predecessor

	sequences sequences
	shared    shared

	records      *set[*store.Record] // by name
	timedRecords *set[*store.Record] // the records that have a NextAt, soonest first
}

// atomically runs f as one call of the store. Time stands still during the call.
// Afterwards it recomputes the keys that f marked dirty, and sends f's notices.
func (e *engine) atomically(ctx context.Context, f func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return store.ErrClosed
	}
	e.now = e.clock().UTC().Truncate(time.Microsecond)
	e.notices = e.notices[:0]
	err := f()
	e.recomputeDirtyKeys()
	e.Notify(e.notices...)
	return err
}

// nowMicros returns the time of the call in Unix microseconds, the unit of limits and fairness.
func (e *engine) nowMicros() int64 { return e.now.UnixMicro() }

// addNotice has a queue's watchers notified when the call ends. It drops a repeat of the previous notice.
func (e *engine) addNotice(topic store.Topic, queue string) {
	notice := store.Notice{Topic: topic, Queue: queue}
	if len(e.notices) > 0 && e.notices[len(e.notices)-1] == notice {
		return
	}
	e.notices = append(e.notices, notice)
}

var errNoTx = errors.New("the memory store cannot take part in a transaction; use a SQLite file")

func (*engine) Complete(context.Context, store.Tx, int64, *store.Outcome) error { return errNoTx }

func (*engine) Warnings() []string { return nil }

func (e *engine) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	return nil
}
