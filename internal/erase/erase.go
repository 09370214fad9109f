// Package erase removes all that a store holds of one tenant. A feature that stores anything under a
// tenant's key must add a step here.
//
// Every step is safe to repeat, and the tenant stays paused until its data is gone. So an erasure that has been
// cut off starts no more of the tenant's jobs, and can be run again.
package erase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

const (
	// patience is how long an erasure waits for running jobs to stop. It outlasts the default lease of a dead worker.
	patience  = 30 * time.Second
	pollEvery = 100 * time.Millisecond
	// Within settleTime, a live worker has sent all that it had to say about the tenant's last jobs.
	settleTime = 1200 * time.Millisecond
)

// ErrStillRunning means that some of the tenant's handlers have not stopped.
var ErrStillRunning = errors.New("its handlers have not all stopped; erase it again once they have")

// Erasure is the erasure of one tenant.
type Erasure struct {
	Store     store.Store
	Quotas    *quota.Cache
	Schedules schedule.Schedules
	Flows     flow.Service
	Key       string

	// These count what has been deleted so far.
	DeletedJobs      int
	DeletedSchedules int

	queues map[string]bool // those in which the tenant has had jobs
}

// Run carries out the erasure.
func (e *Erasure) Run(ctx context.Context) error {
	e.queues = map[string]bool{}
	steps := []func(context.Context) error{
		e.pause,
		e.deleteSchedules,
		e.deleteGroups, // Otherwise deleting their members would add their final jobs.
		e.deleteJobs,
		e.awaitWorkers,
		e.Flows.Settle, // Another key's job may have asked for a follow-up or a child with this key.
		e.deleteGroups,
		e.deleteJobs, // A handler may have added more as it stopped.
		e.deleteGroups,
		e.deleteActivity,
		e.deleteSettings,
		e.rewriteAudit, // The steps before it have added entries with the key.
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *Erasure) pause(ctx context.Context) error {
	return e.Quotas.Change(ctx, []string{e.Key}, func(d *quota.Draft) error {
		d.Tenants[e.Key].Paused = true
		return nil
	})
}

func (e *Erasure) deleteSettings(ctx context.Context) error {
	return e.Quotas.Change(ctx, []string{e.Key}, func(d *quota.Draft) error {
		*d.Tenants[e.Key] = quota.Tenant{}
		return nil
	})
}

func (e *Erasure) rewriteAudit(ctx context.Context) error {
	return audit.Erase(ctx, e.Store, audit.Erasure{Key: e.Key, Jobs: e.DeletedJobs})
}

func (e *Erasure) deleteActivity(ctx context.Context) error {
	return activity.Forget(ctx, e.Store, e.Key, slices.Collect(maps.Keys(e.queues)))
}

// deleteGroups first acts on the messages in the outbox, which can hold the tenant's payloads and begin groups.
func (e *Erasure) deleteGroups(ctx context.Context) error {
	if err := e.Flows.SettleKey(ctx, e.Key); err != nil {
		return err
	}
	return flow.ForgetGroups(ctx, e.Store, e.Key)
}

func (e *Erasure) deleteSchedules(ctx context.Context) error {
	for status, err := range e.Schedules.All(ctx) {
		if err != nil {
			return err
		}
		if status.Record == nil {
			continue
		}
		if status.Record.Job.Key != e.Key {
			if err := e.mendSchedule(ctx, status.Name, status.Record.Definition); err != nil {
				return fmt.Errorf("remove its failure hook from the schedule %q: %w", status.Name, err)
			}
			continue
		}
		if err := e.Schedules.Delete(ctx, status.Name); err != nil && !errors.Is(err, schedule.ErrNotFound) {
			return err
		}
		e.DeletedSchedules++
	}
	return nil
}

// mendSchedule removes the tenant's failure hook from another key's schedule, if that has one.
func (e *Erasure) mendSchedule(ctx context.Context, name string, d cron.Definition) error {
	job := d.Job.Spec()
	dropped, err := e.dropHook(&job)
	if err != nil || !dropped {
		return err
	}
	d.Job = cron.JobOf(&job)
	_, err = e.Schedules.Set(ctx, name, d)
	return err
}

// dropHook ends a job's chain of failure hooks before the first that is the tenant's.
func (e *Erasure) dropHook(job *store.Spec) (dropped bool, err error) {
	links, _ := flow.LinksOf(&job.Body) // Damaged links add no hook.
	if links.OnFailure == nil {
		return false, nil
	}
	hook := links.OnFailure.Spec()
	links.OnFailure = nil
	if hook.Key != e.Key {
		if dropped, err := e.dropHook(&hook); err != nil || !dropped {
			return false, err
		}
		links.OnFailure = new(flow.JobOf(&hook))
	}
	return true, links.Write(&job.Body)
}

// deleteJobs deletes the tenant's jobs, once those that run have stopped, and then its settings in each queue.
func (e *Erasure) deleteJobs(ctx context.Context) error {
	giveUpAt := time.Now().Add(patience)
	for {
		deletedBefore := e.DeletedJobs
		running, err := e.deleteOrCancel(ctx)
		if err != nil {
			return err
		}
		if len(running) == 0 {
			forgotten, err := e.Store.ForgetKey(ctx, e.Key)
			if err != nil || forgotten {
				return err
			}
		}
		if e.DeletedJobs > deletedBefore {
			giveUpAt = time.Now().Add(patience)
		}
		if time.Now().After(giveUpAt) {
			return stillRunning(running)
		}
		// A dead worker's jobs stay running until a sweep, and there may be no live worker to make one.
		if _, err := e.Store.Sweep(ctx, store.SweepRequest{Prunes: true, Brief: true}); err != nil {
			return err
		}
		if err := timing.Sleep(ctx, pollEvery); err != nil {
			return err
		}
	}
}

func stillRunning(running []store.Job) error {
	if len(running) == 0 {
		return ErrStillRunning
	}
	return fmt.Errorf("job %d is running on worker %s: %w", running[0].ID, running[0].Worker, ErrStillRunning)
}

// deleteOrCancel goes through the tenant's jobs once. It cancels and returns those that run, and deletes the others.
func (e *Erasure) deleteOrCancel(ctx context.Context) (running []store.Job, err error) {
	notRunning := slices.DeleteFunc(slices.Clone(store.States), func(s store.State) bool { return s == store.Running })
	// The newest go first, so that deleting the first job of a sequence lets no other take its turn.
	for jobs, err := range store.Pages(ctx, e.Store, store.Filter{Keys: []string{e.Key}, Brief: true, Newest: true}) {
		if err != nil {
			return nil, err
		}
		ids := make([]int64, len(jobs))
		for i := range jobs {
			ids[i] = jobs[i].ID
			e.queues[jobs[i].Queue] = true
		}
		deleted, err := e.Store.Apply(ctx, store.DeleteJob, ids, notRunning)
		e.DeletedJobs += len(deleted)
		if err != nil {
			return nil, fmt.Errorf("delete jobs: %w", err)
		}
		if len(deleted) == len(ids) {
			continue
		}
		if _, err := e.Store.Apply(ctx, store.CancelJob, ids, nil); err != nil {
			return nil, fmt.Errorf("cancel jobs: %w", err)
		}
		slices.Sort(deleted)
		running = append(running, slices.DeleteFunc(jobs, func(j store.Job) bool {
			_, isDeleted := slices.BinarySearch(deleted, j.ID)
			return isDeleted
		})...)
	}
	return running, nil
}

func (e *Erasure) awaitWorkers(ctx context.Context) error {
	workers, err := e.Store.Workers(ctx)
	if err != nil || len(workers) == 0 || e.DeletedJobs == 0 {
		return err
	}
	return timing.Sleep(ctx, settleTime)
}
