package worker

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// task is a job that has a slot, with the context that its handler will get.
//
// While a job has a slot, its UserData is that context. Once it has ended, its UserData is its *ending.
type task struct {
	ctx context.Context
	job *dispatch.Job

	inHook        bool // OnEvent is being told of the start
	startReported bool // an earlier goroutine has told it
}

// nextTask takes a job from the dispatcher. If there is none, the task has no job. The caller holds the lock.
func (w *worker) nextTask(now time.Time) task {
	job := w.dispatcher.Next(now)
	if job == nil {
		return task{}
	}
	ctx, stop := context.WithCancelCause(w.baseCtx)
	job.Stop = stop
	job.UserData = ctx
	w.batcher.expect(job)

	sinceClaim := now.Sub(job.Arrived)
	job.Waited += sinceClaim
	job.ExpiresIn -= sinceClaim
	return task{ctx: ctx, job: job}
}

// startRunners starts a goroutine for each job that can start. The caller holds the lock.
func (w *worker) startRunners(now time.Time) {
	for {
		t := w.nextTask(now)
		if t.job == nil {
			return
		}
		w.startRunner(t)
	}
}

func (w *worker) startRunner(t task) {
	w.runners.Go(func() { w.runTasks(t) })
}

// runTasks runs one job after another, for as long as the dispatcher has one ready.
func (w *worker) runTasks(t task) {
	// The loop is left with a job in hand only if the application's code calls runtime.Goexit.
	defer func() {
		switch {
		case t.inHook: // That is no fault of the job's, so another goroutine takes it over.
			w.startRunner(task{ctx: t.ctx, job: t.job, startReported: true})
		case t.job != nil:
			next := w.finishAndNext(t.job, judge(&t.job.Claim, errGoexit, nil))
			if next.job != nil {
				w.startRunner(next)
			}
		}
	}()
	for t.job != nil {
		end := w.attempt(&t)
		t = w.finishAndNext(t.job, end)
	}
}

// finishAndNext ends a job, and returns the next task for its goroutine. It takes the lock only once.
func (w *worker) finishAndNext(job *dispatch.Job, end ending) task {
	job.Stop(nil)
	w.mu.Lock()
	now := time.Now()
	lost := w.finish(job, end, now) && job.Lost
	next := w.nextTask(now)
	w.startRunners(now)
	w.mu.Unlock()

	w.changed.notify()
	if lost { // No exchange will carry its outcome, so its end is reported here.
		w.reportEnd(job)
	}
	return next
}

// finish gives the dispatcher a job's outcome. It reports false if the job
// already has one, because a shutdown has abandoned it. The caller holds the lock.
func (w *worker) finish(job *dispatch.Job, end ending, now time.Time) bool {
	if !w.dispatcher.Finish(job, end.outcome, now) {
		return false
	}
	job.UserData = &end
	if w.isGated {
		w.endings = append(w.endings, job.Ending(end.snoozedLimit))
	}
	if end.snoozedLimit != "" {
		w.dispatcher.Recall(job)
	}
	w.batcher.stopExpecting(job)
	return true
}

// attempt runs a job, unless it has expired or there is no handler for it.
func (w *worker) attempt(t *task) ending {
	job := t.job
	if job.Expires && job.ExpiresIn <= 0 {
		return ending{outcome: store.Outcome{Verdict: store.Expire}, event: event.Expired}
	}
	handler := w.handlerFor(job.Kind)
	if handler == nil {
		return w.handBack(t.ctx, job)
	}

	if !t.startReported {
		started := event.New(event.Started, job.ID, &job.Body)
		started.Attempt = job.Spent + 1
		started.Waited = job.Waited
		t.inHook = true
		w.events.Emit(started)
		t.inHook = false
	}

	ctx := t.ctx
	if job.Policy.Timeout > 0 {
		// For a job of a batch, the timeout proper starts with the batch's call. This one bounds its middleware.
		timeout := job.Policy.Timeout + w.batcher.longestWait(job.Kind)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
		w.watchContext(ctx, job)
	}
	return callHandler(ctx, handler, Attempt{Job: job, worker: w})
}

func (w *worker) handlerFor(kind string) Handler {
	if handler := w.config.Handlers[kind]; handler != nil {
		return handler
	}
	return w.config.Handlers[AnyKind]
}

// callHandler calls a handler, and judges what it returns or how it panics.
func callHandler(ctx context.Context, handler Handler, attempt Attempt) (end ending) {
	claim := &attempt.Job.Claim
	defer func() {
		if recovered := recover(); recovered != nil {
			end = judge(claim, hook.PanicError(recovered), context.Cause(ctx))
		}
	}()
	success, err := handler(ctx, attempt)
	end = judge(claim, err, context.Cause(ctx))
	if err == nil {
		end.outcome.Result = success.Result
		end.outcome.Post = success.Post
	}
	return end
}
