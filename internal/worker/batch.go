package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/worker/dispatch"
)

// BatchHandler runs many jobs of one kind in each call.
type BatchHandler struct {
	// Size is the most jobs in one call.
	Size int
	// Wait is how long the first job of a batch waits for others.
	Wait time.Duration
	// SameKey gives each key batches of its own.
	SameKey bool
	// Call runs a batch, whose members are in order of id. Its context ends once all of theirs have.
	Call func(ctx context.Context, members []BatchMember) error
}

// BatchMember is one job of a batch.
type BatchMember struct {
	// Context is the job's own context.
	Context context.Context
	// Value is what was passed to [Attempt.JoinBatch].
	Value any

	job *dispatch.Job
}

// batcher forms a worker's batches. A job of a batch runs like any other: it has a slot and a
// goroutine, and passes through middleware. Then it waits here until its batch's call has returned.
//
// The worker's lock guards the batcher. Only join and call are used without it.
type batcher struct {
	worker *worker

	// arriving has the jobs that have a slot, and are still on their way through middleware.
	arriving      map[*dispatch.Job]batchID
	arrivingCount map[batchID]int

	open     map[batchID]*batch // the batches that are still taking jobs
	waiting  int                // how many jobs are in them
	stopping bool               // the worker is stopping, so no more jobs will come
}

// batchID says which jobs can share a batch.
type batchID struct {
	handler *BatchHandler
	key     string
}

type batch struct {
	batchID
	members []BatchMember
	jobs    []*dispatch.Job // those of the members, as the dispatcher takes them
	sendBy  time.Time
	timer   *time.Timer
	sent    bool

	done chan struct{} // closed once the call has returned err
	err  error
}

func newBatcher(w *worker) *batcher {
	return &batcher{
		worker:        w,
		arriving:      map[*dispatch.Job]batchID{},
		arrivingCount: map[batchID]int{},
		open:          map[batchID]*batch{},
	}
}

func (h *BatchHandler) batchIDOf(job *dispatch.Job) batchID {
	if h.SameKey {
		return batchID{handler: h, key: job.Key}
	}
	return batchID{handler: h}
}

// longestWait returns how long a job of a kind may wait for others before its handler is called.
func (b *batcher) longestWait(kind string) time.Duration {
	if handler := b.worker.config.BatchHandlers[kind]; handler != nil {
		return handler.Wait
	}
	return 0
}

// expect notes that a job has been given a slot, so that its batch waits for it.
func (b *batcher) expect(job *dispatch.Job) {
	if handler := b.worker.config.BatchHandlers[job.Kind]; handler != nil {
		id := handler.batchIDOf(job)
		b.arriving[job] = id
		b.arrivingCount[id]++
	}
}

// stopExpecting notes that a job has joined its batch, or has ended without joining.
func (b *batcher) stopExpecting(job *dispatch.Job) {
	id, expected := b.arriving[job]
	if !expected {
		return
	}
	delete(b.arriving, job)
	b.arrivingCount[id]--
	if b.arrivingCount[id] == 0 {
		delete(b.arrivingCount, id)
	}
	if open := b.open[id]; open != nil {
		b.sendIfItCannotGrow(open)
	}
}

// join implements [Attempt.JoinBatch].
func (b *batcher) join(handler *BatchHandler, member BatchMember) error {
	joined := b.add(handler, member)
	select {
	case <-joined.done:
	case <-member.Context.Done():
		if b.remove(joined, member) {
			return context.Cause(member.Context)
		}
		<-joined.done
	}
	return joined.err
}

// add puts a job in its batch, and returns that batch.
func (b *batcher) add(handler *BatchHandler, member BatchMember) *batch {
	b.worker.mu.Lock()
	defer b.worker.mu.Unlock()
	joined := b.openBatch(handler.batchIDOf(member.job))
	joined.members = append(joined.members, member)
	joined.jobs = append(joined.jobs, member.job)
	b.waiting++

	everySlotWaits := b.waiting == b.worker.config.Worker.Concurrency
	switch {
	case len(joined.members) == handler.Size, member.job.Alone():
		b.send(joined)
	case b.stopping, everySlotWaits:
		b.sendAll()
	}
	b.stopExpecting(member.job)
	return joined
}

// openBatch returns the open batch with an id. It begins one if there is none.
func (b *batcher) openBatch(id batchID) *batch {
	if found := b.open[id]; found != nil {
		return found
	}
	begun := &batch{batchID: id, sendBy: time.Now().Add(id.handler.Wait), done: make(chan struct{})}
	begun.timer = time.AfterFunc(id.handler.Wait, func() {
		b.worker.mu.Lock()
		defer b.worker.mu.Unlock()
		b.send(begun)
	})
	b.open[id] = begun
	return begun
}

// remove takes a job out of its batch. It reports false if the batch has been sent already.
func (b *batcher) remove(from *batch, member BatchMember) bool {
	b.worker.mu.Lock()
	defer b.worker.mu.Unlock()
	if from.sent {
		return false
	}
	at := slices.Index(from.jobs, member.job)
	from.members = slices.Delete(from.members, at, at+1)
	from.jobs = slices.Delete(from.jobs, at, at+1)
	b.waiting--
	if len(from.members) == 0 {
		b.send(from)
	}
	return true
}

// sendIfItCannotGrow sends a batch at once if no other job can reach it in time.
func (b *batcher) sendIfItCannotGrow(open *batch) {
	if b.arrivingCount[open.batchID] > 0 {
		return
	}
	if !b.worker.dispatcher.MayGrow(open.jobs, open.handler.SameKey, open.sendBy) {
		b.send(open)
	}
}

// sendThoseThatCannotGrow is called whenever the dispatcher may have learned that no more jobs can start.
func (b *batcher) sendThoseThatCannotGrow() {
	for _, open := range b.open {
		b.sendIfItCannotGrow(open)
	}
}

// stopWaiting sends all open batches, and any later ones as soon as they have a job.
func (b *batcher) stopWaiting() {
	b.stopping = true
	b.sendAll()
}

func (b *batcher) sendAll() {
	for _, open := range b.open {
		b.send(open)
	}
}

// send closes a batch, and starts its call unless it is empty.
func (b *batcher) send(closing *batch) {
	if closing.sent {
		return
	}
	closing.sent = true
	closing.timer.Stop()
	delete(b.open, closing.batchID)
	b.waiting -= len(closing.members)
	if len(closing.members) > 0 {
		go b.call(closing)
	}
}

// call runs a batch's handler. The timeouts of its jobs start here.
func (b *batcher) call(sent *batch) {
	ctx, cancel := context.WithCancelCause(b.worker.baseCtx)
	defer cancel(nil)
	var liveContexts atomic.Int64
	liveContexts.Store(int64(len(sent.members)))
	for i := range sent.members {
		member := &sent.members[i]
		if timeout := member.job.Policy.Timeout; timeout > 0 {
			var stopTimer context.CancelFunc
			member.Context, stopTimer = context.WithTimeoutCause(member.Context, timeout, ErrTimeout)
			defer stopTimer()
		}
		memberCtx := member.Context
		stopWatching := context.AfterFunc(memberCtx, func() {
			if liveContexts.Add(-1) == 0 {
				cancel(context.Cause(memberCtx))
			}
		})
		defer stopWatching()
	}

	sent.err = errGoexit // This stays if the handler neither returns nor panics.
	defer func() {
		if recovered := recover(); recovered != nil {
			sent.err = hook.PanicError(recovered)
		}
		b.release(sent)
	}()
	slices.SortFunc(sent.members, func(x, y BatchMember) int { return cmp.Compare(x.job.ID, y.job.ID) })
	sent.err = sent.handler.Call(ctx, sent.members)
}

// release lets the jobs of a batch go on, once its handler has returned.
func (b *batcher) release(sent *batch) {
	for _, member := range sent.members {
		if errors.Is(context.Cause(member.Context), ErrTimeout) {
			member.job.Stop(ErrTimeout) // A run is judged by its outermost context, so that must know too.
		}
	}
	b.worker.update(func(d *dispatch.Dispatcher) { d.Ending(sent.jobs, time.Now()) })
	close(sent.done)
}
