package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/worker/clock"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/retention"
)

// Upkeep does what every worker does beside running jobs, until ctx ends.
func Upkeep(ctx context.Context, s store.Store, events *event.Reporter, flows flow.Service) {
	duties := upkeep{store: s, events: events, flows: flows}
	var loops sync.WaitGroup
	loops.Go(func() { duties.fireSchedules(ctx, nil) })
	loops.Go(func() { duties.runFlows(ctx) })
	loops.Go(func() { events.SaveActivity(ctx, s) })
	loops.Go(func() { upgrade.Watch(ctx, s, func(error) {}) }) // There is no job to stop for a migration.
	duties.sweepAndPrune(ctx, dispatch.DefaultLease, nil)
	loops.Wait()

	if err := flushEvents(events, finalWait, nil); err != nil {
		events.Log.Warn(err.Error())
		events.Log.Flush(context.WithoutCancel(ctx))
	}
}

// upkeep has the duties that keep a store in order. Every worker does them all, so there is no leader.
type upkeep struct {
	store  store.Store
	events *event.Reporter
	flows  flow.Service
}

// runFlows acts on the messages in the store's outbox, until ctx ends.
func (u upkeep) runFlows(ctx context.Context) {
	u.flows.Run(ctx, u.failureLogger(ctx, "cannot follow up jobs that have ended"))
}

// fireSchedules adds the jobs of schedules as they fall due, until ctx ends or done is closed.
func (u upkeep) fireSchedules(ctx context.Context, done <-chan struct{}) {
	ticker := schedule.NewTicker(u.store, u.events)
	logFailure := u.failureLogger(ctx, "cannot fire schedules")
	for {
		wait, err := ticker.Tick(ctx)
		logFailure(err)
		if !sleep(ctx, wait, done) || isClosed(done) {
			return
		}
	}
}

// sweepAndPrune sweeps the store and prunes finished jobs, until ctx ends or done is closed. In the
// second case it first finishes the work at hand, so that a worker which only ever drains still prunes.
func (u upkeep) sweepAndPrune(ctx context.Context, lease time.Duration, done <-chan struct{}) {
	// Sweeps come several times in a lease, so that the store does not take a quiet fleet for an outage.
	timeout := lease / 4
	pruner := retention.NewPruner(u.flows.Link)
	s := sweeper{upkeep: u, pruner: pruner, timeout: timeout, interval: min(time.Second, timeout)}

	sweepsEnded := make(chan struct{})
	var pruning sync.WaitGroup
	pruning.Go(func() {
		s.pruner.Run(ctx, u.store, sweepsEnded, u.failureLogger(ctx, "cannot prune finished jobs"))
	})
	defer pruning.Wait()
	defer close(sweepsEnded)

	logFailure := u.failureLogger(ctx, "cannot sweep the store")
	for ctx.Err() == nil {
		more, err := s.sweep(ctx)
		logFailure(err)
		if more {
			continue
		}
		sleep(ctx, s.interval, done)
		if isClosed(done) {
			return
		}
	}
}

// failureLogger returns a function that takes the result of each round of a duty, and logs the
// first failure in a row. It leaves out outages and fatal errors, which the exchanges report.
func (u upkeep) failureLogger(ctx context.Context, message string) func(error) {
	failing := false
	return func(err error) {
		isFirst := err != nil && !failing
		failing = err != nil
		if isFirst && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) && !isFatal(err) {
			u.events.Log.Warn(message, "error", err)
		}
	}
}

// sweeper has the store end overdue leases and expire jobs, and acts on what that finds.
type sweeper struct {
	upkeep
	interval time.Duration
	timeout  time.Duration
	pruner   *retention.Pruner
	repair   clock.Repair

	briefUntil time.Time // sweeps before this do not visit every queue
	sets       int       // how many sets of finished jobs the calls of the current sweep have described
}

// sweep makes one sweep, and reports whether the store has more to do at once.
func (s *sweeper) sweep(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	swept, err := s.store.Sweep(ctx, store.SweepRequest{
		Interval: s.interval,
		Prunes:   true,
		Brief:    time.Now().Before(s.briefUntil),
	})
	s.pace(&swept)

	// A store with partitions can fail in one of them, and still return what it did in the others.
	s.pruner.Add(swept.Finished)
	if len(swept.Stalled)+len(swept.Expired) > 0 {
		s.flows.Wake()
	}
	for i := range swept.Stalled {
		s.reportStall(&swept.Stalled[i])
	}
	for _, job := range swept.Expired {
		s.events.Offer(event.New(event.Expired, job.ID, &job.Body))
	}
	if swept.SetBack > 0 {
		s.events.Log.Warn("the store's clock has gone back; putting right the waits that it has lengthened",
			"by", swept.SetBack.Round(time.Second))
		s.repair.Begin(swept.SetBack)
	}
	if err != nil {
		return swept.More, err
	}
	return swept.More, s.repair.Step(ctx, s.store)
}

// pace makes sweeps brief for a time after one that has visited many queues, since such visits cost
// even when nothing happens. With a thousand queues that time is 20 s.
func (s *sweeper) pace(swept *store.Swept) {
	const (
		briefPerSet = 20 * time.Millisecond
		maxBrief    = time.Minute
	)
	s.sets += len(swept.Finished)
	if s.sets > 0 && !swept.More {
		s.briefUntil = time.Now().Add(min(time.Duration(s.sets)*briefPerSet, maxBrief))
		s.sets = 0
	}
}

// reportStall reports that a job has stalled and, if that has ended it, how.
func (s *sweeper) reportStall(job *store.Job) {
	stalled := event.New(event.Stalled, job.ID, &job.Body)
	stalled.Attempt = job.Spent + 1
	s.events.Offer(stalled)

	switch job.State {
	case store.Failed:
		failed := event.New(event.Failed, job.ID, &job.Body)
		failed.Err = errors.New(job.Error)
		s.events.Offer(failed)
	case store.Cancelled:
		s.events.Offer(event.New(event.Cancelled, job.ID, &job.Body))
	}
}
