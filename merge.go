package weir

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxMerged bounds the enqueues that share one call of the store.
const maxMerged = 1000

// maxParting is how long a store may take to say what became of a call that is cancelled.
const maxParting = 100 * time.Millisecond

// merger lets concurrent enqueues of single jobs share a call of the store. One
// call is in flight at a time, and those who come meanwhile form the next. So
// batches grow with the load, and a lone caller waits for nobody.
type merger struct {
	store store.Store

	mu      sync.Mutex
	busy    bool
	waiting []*rider
}

// mergerFor keeps jobs for different partitions of a store from sharing a fate.
func (c *Client) mergerFor(queue string) *merger {
	partition := 0
	if s, ok := c.store.(store.Partitioned); ok {
		partition = s.PartitionOf(queue)
	}
	m, ok := c.mergers.Load(partition)
	if !ok {
		m, _ = c.mergers.LoadOrStore(partition, &merger{store: c.store})
	}
	return m.(*merger)
}

// rider is an enqueue that waits for a batch.
type rider struct {
	job   *store.Spec
	batch *batch // nil until it is sent
	index int
	done  chan struct{}
}

type batch struct {
	riders   int // who still wait for it
	cancel   context.CancelFunc
	receipts []store.Receipt
	err      error
}

// enqueue adds the one job in jobs.
func (m *merger) enqueue(ctx context.Context, jobs []store.Spec) ([]store.Receipt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	if !m.busy {
		m.busy = true
		m.mu.Unlock()
		defer m.handOver()
		return m.store.Enqueue(ctx, store.Tx{}, jobs)
	}
	r := &rider{job: &jobs[0], done: make(chan struct{})}
	m.waiting = append(m.waiting, r)
	m.mu.Unlock()

	select {
	case <-r.done:
	case <-ctx.Done():
		if err := m.leave(r, ctx.Err()); err != nil {
			return nil, err
		}
	}
	if r.batch.err != nil {
		return nil, r.batch.err
	}
	return r.batch.receipts[r.index : r.index+1], nil
}

// leave gives up waiting, and says what is known of the job's fate. The last
// rider of a batch cancels it; leave then waits for its result, and returns nil.
func (m *merger) leave(r *rider, cause error) error {
	m.mu.Lock()
	if r.batch == nil {
		m.waiting = slices.DeleteFunc(m.waiting, func(w *rider) bool { return w == r })
		m.mu.Unlock()
		return cause
	}
	r.batch.riders--
	last := r.batch.riders == 0
	m.mu.Unlock()

	if !last {
		return fmt.Errorf("%w: %w", ErrUncertain, cause)
	}
	r.batch.cancel()
	select {
	case <-r.done:
	case <-time.After(maxParting):
		return fmt.Errorf("%w: %w", ErrUncertain, cause)
	}
	if r.batch.err != nil {
		return fmt.Errorf("%w: %w", cause, r.batch.err)
	}
	return nil
}

// handOver ends a call, and starts the next if anyone is waiting.
func (m *merger) handOver() {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := min(len(m.waiting), maxMerged)
	if m.busy = n > 0; !m.busy {
		return
	}
	riders := m.waiting[:n]
	m.waiting = slices.Clone(m.waiting[n:])

	// The batch belongs to no one caller, so no one caller's context may end it.
	ctx, cancel := context.WithCancel(context.Background())
	b, jobs := &batch{riders: n, cancel: cancel}, make([]store.Spec, n)
	for i, r := range riders {
		r.batch, r.index, jobs[i] = b, i, *r.job
	}
	go func() {
		defer m.handOver()
		defer cancel()
		b.receipts, b.err = m.store.Enqueue(ctx, store.Tx{}, jobs)
		for _, r := range riders {
			close(r.done)
		}
	}()
}
