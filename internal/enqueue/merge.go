package enqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

const (
	// maxMergedJobs and maxMergedBytes bound one call of the store. Without the bound on bytes, a call
	// could pass a server's limit, or take so long over a slow link that all its callers gave up.
	maxMergedJobs  = 1000
	maxMergedBytes = 4 << 20

	// maxWaitAfterCancel is how long a store may take to say what became of a call that is cancelled.
	maxWaitAfterCancel = 100 * time.Millisecond
)

// merger lets concurrent enqueues of single jobs share a call of the store. One call is in
// flight at a time, and the enqueues that arrive meanwhile form the next. So batches grow
// with the load, and a lone caller waits for nobody.
type merger struct {
	store adder

	mu       sync.Mutex
	inFlight bool
	waiting  []*pendingEnqueue
}

// pendingEnqueue is the enqueue of a caller who arrived while a call was in flight.
type pendingEnqueue struct {
	job   *store.Spec
	batch *batch // nil until the job is sent

	done     chan struct{} // closed once receipts and err are set
	receipts []store.Receipt
	err      error
}

// batch is a call of the store that several pending enqueues share.
type batch struct {
	callers int // how many still wait for it
	cancel  context.CancelFunc
}

// enqueue adds a single job. It takes a slice so that a lone caller's can go to the store as it is.
func (m *merger) enqueue(ctx context.Context, jobs []store.Spec) ([]store.Receipt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	if !m.inFlight {
		m.inFlight = true
		m.mu.Unlock()
		defer m.startNextBatch()
		return m.store.Enqueue(ctx, store.Tx{}, jobs)
	}
	pending := &pendingEnqueue{job: &jobs[0], done: make(chan struct{})}
	m.waiting = append(m.waiting, pending)
	m.mu.Unlock()

	select {
	case <-pending.done:
	case <-ctx.Done():
		if err := m.giveUp(pending, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return pending.receipts, pending.err
}

// giveUp stops waiting for an enqueue, and returns an error that says what is known of its job.
// The last caller to leave a batch cancels it, and waits briefly for the store's answer.
// If the job was added after all, giveUp returns nil.
func (m *merger) giveUp(pending *pendingEnqueue, cause error) error {
	m.mu.Lock()
	if pending.batch == nil {
		m.waiting = slices.DeleteFunc(m.waiting, func(other *pendingEnqueue) bool { return other == pending })
		m.mu.Unlock()
		return cause
	}
	pending.batch.callers--
	othersWait := pending.batch.callers > 0
	m.mu.Unlock()

	if othersWait {
		return fmt.Errorf("%w: %w", store.ErrUncertain, cause)
	}
	pending.batch.cancel()
	select {
	case <-pending.done:
	case <-time.After(maxWaitAfterCancel):
		return fmt.Errorf("%w: %w", store.ErrUncertain, cause)
	}
	if pending.err != nil {
		return fmt.Errorf("%w: %w", cause, pending.err)
	}
	return nil
}

// startNextBatch is called when a call of the store has ended. It starts another if any enqueue is waiting.
func (m *merger) startNextBatch() {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := batchSize(m.waiting)
	if size == 0 {
		m.inFlight = false
		return
	}
	members := m.waiting[:size]
	m.waiting = slices.Clone(m.waiting[size:])

	// The batch belongs to no single caller, so no single caller's context may end it.
	ctx, cancel := context.WithCancel(context.Background())
	shared := &batch{callers: size, cancel: cancel}
	for _, pending := range members {
		pending.batch = shared
	}
	go func() {
		defer m.startNextBatch()
		defer cancel()
		m.sendAll(ctx, members)
	}()
}

// batchSize returns how many of the first enqueues fit in one call. A single one always fits.
func batchSize(waiting []*pendingEnqueue) int {
	bytes := 0
	for i, pending := range waiting {
		bytes += len(pending.job.Payload) + len(pending.job.Meta)
		tooLarge := i > 0 && bytes > maxMergedBytes
		if i == maxMergedJobs || tooLarge {
			return i
		}
	}
	return len(waiting)
}

// sendAll calls the store until each of the enqueues has its answer.
func (m *merger) sendAll(ctx context.Context, members []*pendingEnqueue) {
	for len(members) > 0 {
		members = m.send(ctx, members)
	}
}

// send calls the store, and returns the enqueues that must be sent again. That happens when
// the store has refused the batch as a whole, because it is too large, a backlog is full, or one job is at fault.
func (m *merger) send(ctx context.Context, members []*pendingEnqueue) (again []*pendingEnqueue) {
	jobs := make([]store.Spec, len(members))
	for i, pending := range members {
		jobs[i] = *pending.job
	}
	receipts, err := m.store.Enqueue(ctx, store.Tx{}, jobs)
	if full, isFull := errors.AsType[store.FullError](err); isFull {
		return refuseOverflow(members, full)
	}
	if mayPassInParts(err) && len(members) > 1 {
		half := len(members) / 2
		m.sendAll(ctx, members[:half])
		return members[half:]
	}

	for i, pending := range members {
		pending.err = err
		if err == nil {
			pending.receipts = receipts[i : i+1]
		}
		close(pending.done)
	}
	return nil
}

// mayPassInParts reports whether a refusal of a batch may not apply to all of its jobs.
// A server checks a job's links and rights only when the job arrives.
func mayPassInParts(err error) bool {
	_, isInvalid := errors.AsType[*valid.Error](err)
	return isInvalid || errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrBarred) ||
		errors.Is(err, store.ErrDenied)
}

// refuseOverflow lets enqueues fill the backlogs in the order that they came, and refuses the rest.
func refuseOverflow(members []*pendingEnqueue, full store.FullError) (admitted []*pendingEnqueue) {
	for _, pending := range members {
		pending.err = Admit(full, &pending.job.Body)
		if pending.err != nil {
			close(pending.done)
			continue
		}
		admitted = append(admitted, pending)
	}
	return admitted
}
