package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/gate"
)

// hookPollInterval is how often a worker that waits for the event hook looks whether it has caught up.
const hookPollInterval = 20 * time.Millisecond

// exchange is one call of the store, with its result. The zero value means that no call was made.
type exchange struct {
	request *store.Request
	result  gate.Result
	err     error
}

// plan is what the dispatcher wants next, as it stood when the lock was released.
type plan struct {
	request *store.Request // nil if there is nothing to send yet
	timeout time.Duration  // for the request
	wakeAt  time.Time      // when to plan again, if there is no request
	listens bool           // the dispatcher wants hints
	settles bool           // a drain waits for the store's outbox to be emptied

	settled    []*dispatch.Job // the jobs that the last reply has dealt with for good
	done       bool            // the worker has stopped, and has nothing more to send
	unrecorded int             // how many outcomes the store has yet to confirm
}

// exchangeUntilDone makes the calls of the store that the dispatcher plans, one at a time,
// until the dispatcher is done, the store is of no more use, or ctx ends.
func (w *worker) exchangeUntilDone(ctx context.Context) error {
	var last exchange
	trouble := troubleLog{log: w.events.Log, lease: w.config.Lease}
	for {
		hookIsBehind := w.events.HookIsBehind()
		if hookIsBehind {
			trouble.slowHook()
		}
		next := w.receiveAndPlan(last, hookIsBehind)
		for _, job := range next.settled {
			w.reportEnd(job)
		}
		if next.done || ctx.Err() != nil {
			return unrecordedError(next.unrecorded, trouble.outage)
		}

		w.listen(next.listens)
		if next.request == nil {
			last = exchange{}
			if next.settles && w.settle(ctx, next.timeout) {
				continue
			}
			wait := time.Until(next.wakeAt)
			if hookIsBehind {
				wait = min(wait, hookPollInterval)
			}
			sleep(ctx, wait, w.changed)
			continue
		}

		last = w.exchange(ctx, next.request, next.timeout)
		if isFatal(last.err) || errors.Is(last.err, store.ErrReplaced) {
			return fmt.Errorf("the worker cannot go on: %w", last.err)
		}
		trouble.observe(last)
	}
}

// receiveAndPlan gives the dispatcher the result of the last exchange, starts the jobs that
// can start, and plans the next exchange. It does all that without releasing the lock.
// Otherwise the runners of the new jobs would crowd it out, and the store would idle.
func (w *worker) receiveAndPlan(last exchange, hookIsBehind bool) plan {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	var next plan

	w.dispatcher.Suspend(hookIsBehind) // New jobs wait, so that their events do not pile up.
	switch {
	case last.err != nil:
		w.dispatcher.Fail(now)
	case last.request != nil:
		next.settled = w.dispatcher.ReceiveGated(last.request, last.result, now)
	}
	callsAt := w.followGate(now)
	w.startRunners(now)
	w.passOnSeenKeys()
	w.batcher.sendThoseThatCannotGrow()

	next.request, next.wakeAt = w.dispatcher.Plan(now)
	if !callsAt.IsZero() && callsAt.Before(next.wakeAt) {
		next.wakeAt = callsAt
	}
	next.listens = w.dispatcher.Listens()
	next.settles = w.dispatcher.MustSettle()
	next.done = w.dispatcher.Done()
	next.unrecorded = w.dispatcher.Unrecorded()
	next.timeout = w.dispatcher.Timeout()
	return next
}

func (w *worker) exchange(ctx context.Context, request *store.Request, timeout time.Duration) exchange {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := w.gate.Exchange(ctx, w.store, request)
	if err == nil && result.Reply.Posted {
		w.config.Flows.Wake()
	}
	return exchange{request: request, result: result, err: err}
}

// settle empties the store's outbox for the end of a drain, and reports whether it could. If it could
// not, the drain goes on, and the upkeep logs why.
func (w *worker) settle(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if w.config.Flows.Settle(ctx) != nil {
		return false
	}
	w.update((*dispatch.Dispatcher).Settled)
	return true
}

// runningJobs returns the jobs that the worker holds, and is running or may yet start.
func (w *worker) runningJobs() []gate.Job {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dispatcher.Unsettled()
}

// followGate tells the gate which jobs have ended, and the dispatcher which held lanes are to go next. It returns
// when to do that again at the latest, or the zero time. The caller holds the lock.
func (w *worker) followGate(now time.Time) (againAt time.Time) {
	for i := range w.endings {
		w.gate.End(&w.endings[i], now)
	}
	clear(w.endings)
	w.endings = w.endings[:0]
	w.isGated = w.gate.IsActive()

	calls, againAt := w.gate.Calls(w.config.Worker.Concurrency, w.dispatcher.MayStart, now)
	w.dispatcher.SetCalls(calls)
	return againAt
}

// reportEnd queues the event for a job that the worker is done with. A job that never got a slot has none.
func (w *worker) reportEnd(job *dispatch.Job) {
	end, hadSlot := job.UserData.(*ending)
	if !hadSlot {
		return
	}
	e := event.New(end.event, job.ID, &job.Body)
	if job.Lost {
		e.Type = event.Lost
	}
	e.Attempt = job.Spent + 1
	e.Waited = job.Waited
	e.Ran = job.Outcome.Ran
	e.Delay = job.Outcome.Delay
	e.Err = end.err
	w.events.Queue(e, job.Outcome.Error)
}

// isFatal reports whether an error means that no later call of the store can succeed.
func isFatal(err error) bool {
	return errors.Is(err, store.ErrClosed) || errors.Is(err, store.ErrNewerFormat) || errors.Is(err, store.ErrDenied)
}

func unrecordedError(jobs int, outage error) error {
	if jobs == 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("the outcomes of %d jobs were not recorded, so they will run again", jobs), outage)
}
