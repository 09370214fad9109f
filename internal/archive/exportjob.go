package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/dispatch"
)

// parallelReads is how many single jobs or unique names are read from the store at once.
const parallelReads = 8

// readJobs turns a page of listed jobs into their lines. A listing has no history, so each job that is likely to have
// one is read again by itself. A job that has been deleted by then is left out.
func (e *exporter) readJobs(ctx context.Context, page []store.Job) ([]*job, error) {
	stale, err := e.forceReplacements(ctx, page)
	if err != nil {
		return nil, err
	}
	jobs := make([]*job, len(page))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := range page {
		listed := &store.ArchivedJob{Job: page[i]}
		read := func() (err error) {
			if hasNoHistory(&page[i]) && !stale[listed.ID] {
				jobs[i], err = e.lineOf(ctx, listed)
			} else {
				jobs[i], err = e.readWithHistory(ctx, listed.ID)
			}
			return err
		}
		if listed.Attached || !hasNoHistory(&page[i]) || stale[listed.ID] {
			group.Go(read)
		} else if err := read(); err != nil { // That has not called the store.
			return nil, cmp.Or(group.Wait(), err)
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(jobs, func(j *job) bool { return j == nil || e.flows.isAddedAgain(j.Links) }), nil
}

// hasNoHistory reports whether a listed job is one to which nothing unusual has happened.
func hasNoHistory(j *store.Job) bool {
	plain := store.ArchivedJob{Job: *j}
	plain.Sequence = ""
	plain.Urgent = false
	isOnlyWaiting := j.Fresh && (j.Predecessor == 0 || j.AwaitsTurn())
	return plain.Usual() || isOnlyWaiting
}

// forceReplacements keeps the file from having both a waiting unique job and its replacement, which would both run.
// PostgreSQL replaces a job only when it next takes in the queue's new jobs, and a call of Place makes it do so.
// That call is made once for each queue. The result is the page's jobs that it may have changed, which must be read
// again.
func (e *exporter) forceReplacements(ctx context.Context, page []store.Job) (map[int64]bool, error) {
	stale := map[int64]bool{}
	changedQueues := map[string]bool{}
	for i := range page {
		j := &page[i]
		if j.Unique.Name == "" || !j.State.Waiting() {
			continue
		}
		if !e.replaced[j.Queue] {
			if _, err := e.store.Place(ctx, j.ID); err != nil {
				return nil, err
			}
			e.replaced[j.Queue] = true
			changedQueues[j.Queue] = true
		}
		stale[j.ID] = changedQueues[j.Queue]
	}
	return stale, nil
}

// readWithHistory reads one job and its history. It returns nil if the job no longer exists.
func (e *exporter) readWithHistory(ctx context.Context, id int64) (*job, error) {
	stored, history, err := e.store.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	archived := &store.ArchivedJob{Job: stored, History: history}
	if archived.State == store.Running {
		if err := e.interrupt(ctx, archived); err != nil {
			return nil, err
		}
	}
	return e.lineOf(ctx, archived)
}

// interrupt changes a copy of a running job as a shutdown of its worker would. If a successor with the same unique
// name is waiting, the successor replaces the job.
func (e *exporter) interrupt(ctx context.Context, j *store.ArchivedJob) error {
	hasSuccessor, err := e.hasSuccessor(ctx, &j.Job)
	if err != nil {
		return err
	}
	now := j.UpdatedAt
	claim := j.Claim(now)
	outcome := dispatch.Interruption(&claim)
	events := j.Settle(&outcome, false, now)
	if hasSuccessor && !j.State.Final() {
		events = append(events, j.Replace(now)...)
	}
	j.History = trimHistory(append(j.History, events...))
	return nil
}

// hasSuccessor reports whether a later job of the same kind has j's unique name.
func (e *exporter) hasSuccessor(ctx context.Context, j *store.Job) (bool, error) {
	if j.Unique.Name == "" {
		return false, nil
	}
	holders, err := e.store.Holders(ctx, j.Unique.In(&j.Body))
	if err != nil || len(holders) == 0 {
		return false, err
	}
	later := store.Filter{IDs: holders, Kinds: []string{j.Kind}, After: j.ID, Brief: true, Limit: 1}
	page, err := e.store.List(ctx, later)
	return len(page.Jobs) > 0, err
}

// restorableJob returns the line of a job that is not running.
//
// In an ordered queue, a job that waits to run again blocks its key. A restored job can block its key only by being
// first in its lane, so such a job is written as ready.
func (e *exporter) restorableJob(j *store.ArchivedJob) *job {
	waitsToRunAgain := j.State == store.Scheduled && !j.Fresh && !j.IsHeld()
	if waitsToRunAgain && e.ordered[j.Queue] {
		j.State = store.Ready
		j.Parked = false
		j.RunAt = j.UpdatedAt
	}
	return jobOf(j)
}
