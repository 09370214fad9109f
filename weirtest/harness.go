package weirtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/rig"
	"github.com/weir/weir/store/memory"
)

// Harness is a client of a store in memory, on which a test runs the jobs that it chooses, one at a time.
type Harness struct {
	*weir.Client

	t       testing.TB
	store   rig.Store
	skipped atomic.Int64 // how far the store's clock is ahead, in nanoseconds

	mu      sync.Mutex
	current run
}

// run is what the harness has seen of the latest run.
type run struct {
	id      int64
	stop    context.CancelCauseFunc // ends the handler's context; nil until it has started
	end     weir.Event
	crashed bool
}

// New returns a harness. It takes config as [NewClient] does.
func New(t testing.TB, config *weir.Config) *Harness {
	h := &Harness{t: t, store: rig.Of(memory.New())}
	h.store.SetClock(h.now)

	c := withLogger(t, config)
	c.Middleware = slices.Concat([]weir.Middleware{{Run: h.makeStoppable}}, c.Middleware)
	onEvent := c.OnEvent
	c.OnEvent = func(e weir.Event) {
		h.observe(e)
		if onEvent != nil {
			onEvent(e)
		}
	}
	h.Client = weir.New(store.NewHandle(h.store), c)
	return h
}

// Run adds a job, and gives the handler one attempt at it under a real worker, whatever the job's delay and limits.
// If the job is parked, and the options end its wait, the attempt goes on. The jobs that it adds are left waiting.
//
// Run returns the job as it was left, and the attempt's error, as the function [Run] does. A job that is still parked
// is no error, unless a child's attempt has failed. After a crash the error is [ErrCrashed].
func (h *Harness) Run(handler weir.Handler, spec weir.Spec, options ...Option) (*weir.JobInfo, error) {
	h.t.Helper()
	receipts, err := h.Enqueue(h.t.Context(), spec)
	check(h.t, err)
	return h.Resume(handler, receipts[0].ID, options...)
}

// Resume is [Harness.Run] for a job that is waiting: one that is new, is parked, has crashed, or is to be retried.
func (h *Harness) Resume(handler weir.Handler, id int64, options ...Option) (*weir.JobInfo, error) {
	h.t.Helper()
	s := &script{signals: map[string]any{}, timeouts: map[string]bool{}}
	for _, option := range options {
		option(s)
	}
	if s.attempt < 0 {
		h.t.Fatalf("weirtest: there is no attempt %d; they count from 1", s.attempt)
	}
	return h.attempt([]weir.Handler{handler}, rig.Trial{ID: id, Attempt: s.attempt}, s)
}

// attempt runs a job until it is not parked, or the script cannot wake it.
func (h *Harness) attempt(handlers []weir.Handler, trial rig.Trial, s *script) (*weir.JobInfo, error) {
	h.t.Helper()
	trial.Crash = func(attachment string) bool { return h.crashIfAsked(s, attachment) }
	for {
		ran := h.runOnce(handlers, trial)
		job := h.get(trial.ID)
		switch {
		case ran.crashed:
			return job, ErrCrashed
		case ran.end.Type != weir.EventParked || job.State.Final():
			return job, ran.end.Err
		case !job.Parked: // It has been woken already.
			continue
		}
		mayGoOn, err := h.endWait(job, s)
		job = h.get(trial.ID)
		if !mayGoOn || job.State.Final() {
			return job, err
		}
	}
}

func (h *Harness) runOnce(handlers []weir.Handler, trial rig.Trial) run {
	h.t.Helper()
	w := weir.Worker{Client: h.Client, Handlers: handlers, Queues: []string{h.get(trial.ID).Queue}}
	if err := h.store.BeginTrial(trial); err != nil {
		h.t.Fatalf("weirtest: cannot run job %d: %v", trial.ID, err)
	}
	defer h.store.EndTrial()
	h.update(func(r *run) { *r = run{id: trial.ID} })
	check(h.t, w.Drain(h.t.Context()))

	var ran run
	h.update(func(r *run) { ran = *r })
	return ran
}

// endWait ends one of the waits of a parked job, and reports whether it could. Time passes only if nothing else helps.
func (h *Harness) endWait(job *weir.JobInfo, s *script) (isEnded bool, err error) {
	h.t.Helper()
	var skips []time.Time
	for _, step := range job.Steps {
		value, hasSignal := s.signals[step.Name]
		switch {
		case !step.FinishedAt.IsZero():
		case step.Type == weir.TypeReceive && hasSignal:
			check(h.t, h.Signal(h.t.Context(), job.ID, step.Name, value))
			return true, nil
		case step.Type == weir.TypeCall && len(s.children) > 0:
			child, err := h.attempt(s.children, rig.Trial{ID: step.Child}, s)
			if child.State.Final() {
				return true, nil
			}
			if err != nil {
				return false, fmt.Errorf("the child of step %q: %w", step.Name, err)
			}
		case !step.Until.After(h.now()):
		case step.Type == weir.TypeSleep && s.skipsSleeps, step.Type == weir.TypeReceive && s.timeouts[step.Name]:
			skips = append(skips, step.Until)
		}
	}
	if len(skips) == 0 {
		return !job.RunAt.IsZero() && !job.RunAt.After(h.now()), nil // A short wait may be over by itself.
	}
	h.skipped.Add(int64(max(0, slices.MinFunc(skips, time.Time.Compare).Sub(h.now()))))
	return true, nil
}

func (h *Harness) now() time.Time { return time.Now().Add(time.Duration(h.skipped.Load())) }

func (h *Harness) get(id int64) *weir.JobInfo {
	h.t.Helper()
	job, err := h.Get(h.t.Context(), id)
	check(h.t, err)
	return job
}

func (h *Harness) update(f func(*run)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f(&h.current)
}

// makeStoppable is a middleware that lets a crash end the handler's context, before the worker has learned of it.
func (h *Harness) makeStoppable(ctx context.Context, job *weir.Run, next weir.RunFunc) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	h.update(func(r *run) { r.stop = stop })
	return next(ctx, job)
}

func (h *Harness) crashIfAsked(s *script, attachment string) bool {
	if !slices.ContainsFunc(s.crashAfter, func(step string) bool { return steps.Records(attachment, step) }) {
		return false
	}
	h.update(func(r *run) {
		r.crashed = true
		r.stop(weir.ErrLeaseLost)
	})
	return true
}

func (h *Harness) observe(e weir.Event) {
	h.update(func(r *run) {
		if e.ID == r.id && e.Type != weir.EventEnqueued && e.Type != weir.EventStarted {
			r.end = e
		}
	})
}
