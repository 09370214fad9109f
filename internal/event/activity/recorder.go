package activity

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

const (
	// After a flush, a recorder waits flushIntervalFactor times as long as the flush took, or
	// flushIntervalPerQueue for each queue that has counts if that is longer, within these bounds.
	minFlushInterval      = 4 * time.Second
	maxFlushInterval      = 30 * time.Second
	flushIntervalFactor   = 100
	flushIntervalPerQueue = 250 * time.Millisecond

	// batchQueues is how many histories are read and written together.
	batchQueues = 50

	flushTimeout = 30 * time.Second
	// The final flush holds up a worker's stop, so it gets less time.
	finalFlushTimeout = time.Second
	// maxRetryDelay is the longest wait before the final flush tries again after a conflict.
	maxRetryDelay = finalFlushTimeout / 20

	// These bound what is kept for a queue between flushes. Keys beyond the bound are not
	// counted separately, but a busy key is likely to be among the first.
	maxBuckets     = 600
	maxPendingKeys = 1000
)

// Recorder counts a process's runs, and adds the counts to the queues' histories. It is safe
// for concurrent use.
type Recorder struct {
	mu     sync.Mutex
	queues map[string]*pendingCounts
	wake   chan struct{}
}

// pendingCounts has the counts for a queue that are not in its history yet.
type pendingCounts struct {
	buckets []bucket // oldest first
	keys    map[string]*Work
	all     Work
}

// bucket is the tally of one second.
type bucket struct {
	began time.Time
	Tally
}

// NewRecorder returns a recorder, which writes nothing until it is run.
func NewRecorder() *Recorder {
	return &Recorder{queues: map[string]*pendingCounts{}, wake: make(chan struct{}, 1)}
}

// Add counts an event if it is a stall or the end of a run, and otherwise does nothing. A run that
// was cut short, as by a cancel or a shutdown, counts as its key's work but is in no tally.
func (r *Recorder) Add(event store.EventType, queue, key string, waited, ran time.Duration) {
	wait := float32(max(0, waited).Seconds())
	t := Tally{Runs: 1, Waited: wait, MaxWait: wait}
	switch event {
	case store.EventType(store.Succeeded):
		t.Succeeded = 1
	case store.EventType(store.Failed):
		t.Failed = 1
	case store.Retrying:
		t.Retrying = 1
	case store.Stalled:
		t = Tally{Stalled: 1}
	case store.Snoozed, store.Parked:
		// This counts only as a run.
	default:
		if ran <= 0 {
			return
		}
		t = Tally{}
	}
	var work Work
	if event != store.Stalled {
		work = workOf(waited, ran)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.pendingFor(queue)
	if t != (Tally{}) {
		counts.currentBucket().add(t)
	}
	counts.all = counts.all.plus(work)
	counts.addToKey(key, work)
}

// pendingFor returns a queue's pending counts. If it has to create them, it wakes Run. The
// caller holds the lock.
func (r *Recorder) pendingFor(queue string) *pendingCounts {
	counts := r.queues[queue]
	if counts == nil {
		counts = &pendingCounts{keys: map[string]*Work{}}
		r.queues[queue] = counts
		if len(r.wake) == 0 {
			r.wake <- struct{}{}
		}
	}
	return counts
}

// currentBucket returns the latest bucket, or starts a new one if that is a second old.
func (c *pendingCounts) currentBucket() *bucket {
	n := len(c.buckets)
	if n == 0 || time.Since(c.buckets[n-1].began) >= time.Second {
		c.buckets = c.buckets[max(0, n-maxBuckets):]
		c.buckets = append(c.buckets, bucket{began: time.Now()})
	}
	return &c.buckets[len(c.buckets)-1]
}

func (c *pendingCounts) addToKey(key string, work Work) {
	if sum := c.keys[key]; sum != nil {
		*sum = sum.plus(work)
	} else if len(c.keys) < maxPendingKeys {
		c.keys[key] = new(work)
	}
}

// Run writes the counts to s at intervals until ctx ends, and then one last time. It does not
// call the store while there is nothing to write.
func (r *Recorder) Run(ctx context.Context, s store.Store) {
	defer r.finalFlush(ctx, s)
	interval := minFlushInterval
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		if timing.Sleep(ctx, interval+rand.N(interval/4)) != nil || timing.Sleep(ctx, r.intervalForQueues()-interval) != nil {
			return
		}
		began := time.Now()
		flushCtx, cancel := context.WithTimeout(ctx, flushTimeout)
		r.flush(flushCtx, s)
		cancel()
		interval = min(max(minFlushInterval, flushIntervalFactor*time.Since(began)), maxFlushInterval)
	}
}

func (r *Recorder) intervalForQueues() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(time.Duration(len(r.queues))*flushIntervalPerQueue, maxFlushInterval)
}

// finalFlush flushes after ctx has ended. It retries conflicts, since no later flush will.
func (r *Recorder) finalFlush(ctx context.Context, s store.Store) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalFlushTimeout)
	defer cancel()
	for {
		conflicted := r.flush(ctx, s)
		if !conflicted || ctx.Err() != nil {
			return
		}
		time.Sleep(rand.N(maxRetryDelay))
	}
}

// flush adds the pending counts to the histories, and reports whether another process changed
// one of the histories first. It reports no other error, since a worker's exchanges do that.
// Counts that may have been written are dropped, so that they are never counted twice.
func (r *Recorder) flush(ctx context.Context, s store.Store) (conflicted bool) {
	r.mu.Lock()
	queues := r.queues
	r.queues = map[string]*pendingCounts{}
	r.mu.Unlock()

	byPartition := map[int][]string{}
	for queue := range queues {
		partition := store.PartitionOf(s, queue)
		byPartition[partition] = append(byPartition[partition], queue)
	}
	for _, names := range byPartition {
		for batch := range slices.Chunk(names, batchQueues) {
			conflicted = r.flushBatch(ctx, s, batch, queues) || conflicted
		}
	}
	return conflicted
}

// flushBatch is flush for some queues of one partition. After a conflict it tries each of them alone.
func (r *Recorder) flushBatch(
	ctx context.Context, s store.Store, batch []string, pending map[string]*pendingCounts,
) (conflicted bool) {
	histories, err := readAll(ctx, s, batch)
	if err == nil {
		for i, h := range histories {
			h.add(pending[batch[i]])
		}
		if err = write(ctx, s, histories...); !errors.Is(err, store.ErrConflict) {
			return false
		}
	}

	isDueToOneQueue := errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNewerFormat)
	for _, queue := range batch {
		if isDueToOneQueue && len(batch) > 1 {
			conflicted = r.flushBatch(ctx, s, []string{queue}, pending) || conflicted
		} else {
			r.putBack(queue, pending[queue])
			conflicted = errors.Is(err, store.ErrConflict)
		}
	}
	return conflicted
}

// putBack keeps counts that were not written for the next flush.
func (r *Recorder) putBack(queue string, earlier *pendingCounts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.pendingFor(queue)
	counts.buckets = slices.Concat(earlier.buckets, counts.buckets)
	counts.all = counts.all.plus(earlier.all)
	for key, work := range earlier.keys {
		counts.addToKey(key, *work)
	}
}
