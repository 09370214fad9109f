package flow

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/store/valid"
)

// Service is what a client asks of this package. An [Engine] implements it with full rights to a store.
type Service interface {
	// Require returns an error unless the store is ready for tags and attachments.
	// tx is the transaction that the caller has open, if any.
	Require(ctx context.Context, tx store.Tx) error

	// Admit checks the links of a user's jobs that are about to be added in tx, and calls [Prepare] on them.
	Admit(ctx context.Context, tx store.Tx, jobs []store.Spec) error

	// CloseGroup closes a group, as part of tx if that is not zero. If the group is closed already, it returns
	// nil if that was with the same final jobs, and otherwise [store.ErrBarred].
	CloseGroup(ctx context.Context, tx store.Tx, group GroupRef, final []Job) error

	// CancelGroup closes a group if it is open, and cancels its unfinished members.
	CancelGroup(ctx context.Context, group GroupRef) error

	// DeleteGroup forgets a group that has no unfinished member and no final job still to add.
	DeleteGroup(ctx context.Context, group GroupRef) error

	// Group describes a group. Only with byState does it fill in [Group.Scheduled], Ready and Running,
	// and [Group.SealedFinal].
	Group(ctx context.Context, group GroupRef, byState bool) (Group, error)

	// Groups returns the next page of the groups that match, in no particular order. It is empty at the end.
	Groups(ctx context.Context, filter GroupFilter) ([]Group, error)

	// Endings returns the next page of the endings that a group keeps, by rising id. It is empty at the end.
	Endings(ctx context.Context, group GroupRef, after int64) ([]Ending, error)

	// Run carries out the outbox's instructions until ctx ends. It calls report with the result of each try.
	Run(ctx context.Context, report func(error))

	// Wake tells the calls of Run that the outbox may have messages. It does not block.
	Wake()

	// Nudge is Wake for a caller that has just changed a job. If Run is not running, Nudge does its work
	// for a moment. Otherwise what follows would wait until a worker in another process next looks.
	Nudge(ctx context.Context)

	// Settle carries out instructions until there is none left that can be carried out now.
	Settle(ctx context.Context) error

	// SettleKey is like Settle, but only for the messages about one key's jobs.
	SettleKey(ctx context.Context, key string) error

	// Link is like Settle, but only subscribes new jobs to those that they wait for. A pruner calls it first,
	// so that those are still there.
	Link(ctx context.Context) error
}

// Served is a store that stands for a server, which decides what each token may do.
type Served interface {
	// Flows returns the service that the server provides, or nil if there is no server after all.
	Flows() Service
}

// ServiceOf returns the service of a store that is [Served], and otherwise a new [Engine].
func ServiceOf(s store.Store, events *event.Reporter) Service {
	if served, ok := s.(Served); ok && served.Flows() != nil {
		return served.Flows()
	}
	return &Engine{store: s, events: events}
}

// Engine is the [Service] of a store to which the process has full rights. It is safe for concurrent use.
type Engine struct {
	store  store.Store
	events *event.Reporter

	isReady     atomic.Bool // Require has succeeded
	cannotNudge atomic.Bool

	mu     sync.Mutex
	wakers []chan struct{} // one for each call of Run
}

// flowFormat is the first format that has the outbox.
const flowFormat = 2

// Require implements [Service]. A program of an older format would end jobs without writing their messages.
func (e *Engine) Require(ctx context.Context, tx store.Tx) error {
	if e.isReady.Load() {
		return nil
	}
	const feature = "a group, a dependency, a follow-up, a step or a codec"
	if err := upgrade.LockOut(store.Apart(ctx), e.store, tx, flowFormat, feature); err != nil {
		return err
	}
	e.isReady.Store(true)
	return nil
}

// Admit implements [Service].
func (e *Engine) Admit(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	awaited, isAnyLinked, err := awaitedBy(jobs)
	if err != nil || !isAnyLinked {
		return err
	}
	if err := e.Require(ctx, tx); err != nil {
		return err
	}
	if err := CheckExisting(ctx, e.store, tx, awaited); err != nil {
		return err
	}
	return Prepare(e.store, jobs)
}

// CheckExisting refuses to wait for a job that s does not have. The ids must be distinct.
func CheckExisting(ctx context.Context, s store.Store, tx store.Tx, ids []int64) error {
	for page := range slices.Chunk(ids, store.MaxPage) {
		existing, err := s.Existing(ctx, tx, page)
		if err != nil {
			return fmt.Errorf("look for the jobs to wait for: %w", err)
		}
		for i, id := range page {
			if i == len(existing) || existing[i] != id {
				return valid.Errorf("after", "there is no job %d; it never existed, or has been deleted or pruned", id)
			}
		}
	}
	return nil
}

// now returns the store's time.
func (e *Engine) now(ctx context.Context) (time.Time, error) {
	page, err := e.store.Records(ctx, store.RecordFilter{Name: recordPrefix, Limit: 1})
	return page.Now, err
}

// Wake implements [Service].
func (e *Engine) Wake() { e.wake() }

// wake reports whether there was a call of Run to wake.
func (e *Engine) wake() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, waker := range e.wakers {
		if len(waker) == 0 {
			waker <- struct{}{} // This cannot block, since every sender holds the lock.
		}
	}
	return len(e.wakers) > 0
}

// listen returns a channel that Wake sends on, until stop is called.
func (e *Engine) listen() (woken <-chan struct{}, stop func()) {
	waker := make(chan struct{}, 1)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.wakers = append(e.wakers, waker)
	return waker, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.wakers = slices.DeleteFunc(e.wakers, func(other chan struct{}) bool { return other == waker })
	}
}
