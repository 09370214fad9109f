package archive

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
)

// A job that finishes during an export may have enqueued other jobs, or have been replaced by a newer one. If the file
// showed the job as finished but lacked the new jobs, a restore would lose their work. So an export reads the jobs in
// passes, and each pass covers the jobs that were added during the previous one.
//
// On a busy store the passes would never end. So the last pass writes such jobs as if they had never run. After a
// restore they run again, and enqueue the missing jobs again.
const maxPasses = 4

// pass is one scan over a range of job ids. It is unrelated to the pass of a lane.
type pass struct {
	began   time.Time     // by the store's clock
	horizon store.Horizon // the last ids that existed when the pass began
	isLast  bool

	// needsAnother is set if a job of this pass may have enqueued jobs beyond the horizon.
	needsAnother bool
}

// writeJobs writes all jobs, in as many passes as it takes.
func (e *exporter) writeJobs(ctx context.Context, progress func(int)) error {
	var previous store.Horizon
	for number := 1; number <= maxPasses; number++ {
		now, err := storeTime(ctx, e.store)
		if err != nil {
			return err
		}
		if err := e.readFlows(ctx); err != nil {
			return err
		}
		horizon, err := store.LastIDs(ctx, e.store)
		if err != nil {
			return err
		}
		if slices.Equal(horizon, previous) {
			return nil // No job was added during the previous pass.
		}
		p := &pass{began: now, horizon: horizon, isLast: number == maxPasses}
		if err := e.writePass(ctx, p, progress); err != nil {
			return err
		}
		if !p.needsAnother {
			return nil
		}
		previous = horizon
	}
	return nil
}

// writePass writes the jobs after the last one written, up to the pass's horizon.
func (e *exporter) writePass(ctx context.Context, p *pass, progress func(int)) error {
	for page, err := range store.Pages(ctx, e.store, store.Filter{After: e.lastID}) {
		if err != nil {
			return err
		}
		reachesHorizon := page[len(page)-1].ID >= slices.Max(p.horizon)
		page = slices.DeleteFunc(page, func(j store.Job) bool { return !p.horizon.Has(j.ID) || j.Queue == OwnQueue })
		jobs, err := e.readJobs(ctx, page)
		if err != nil {
			return err
		}
		for _, j := range jobs {
			p.guardEnqueuedJobs(j)
			e.flows.note(j)
			e.lastID = j.ID
			if err := e.writeJob(j); err != nil {
				return err
			}
		}
		progress(e.counts.Jobs)
		if reachesHorizon {
			break
		}
	}
	return nil
}

// storeTime reads the store's clock, which comes with every page of records.
func storeTime(ctx context.Context, s store.Store) (time.Time, error) {
	page, err := s.Records(ctx, store.RecordFilter{After: store.AfterInternal, Limit: 1})
	return page.Now, err
}

// guardEnqueuedJobs makes sure that a restore cannot lose the jobs that j has enqueued beyond the horizon. They are at
// risk if j will not repeat its work, because it has finished or will resume from a checkpoint or a step.
func (p *pass) guardEnqueuedJobs(j *job) {
	finishedDuringPass := j.State.Final() && !j.FinishedAt.Before(p.began)
	hasNewStep := slices.ContainsFunc(j.Steps, func(r stepRecord) bool { return r.At.After(p.began) })
	willResume := !j.State.Final() && (j.Checkpoint != "" || hasNewStep)
	if !finishedDuringPass && !willResume {
		return
	}
	if p.isLast {
		j.rewind(p.began)
	} else {
		p.needsAnother = true
	}
}

// rewind resets the job to how it was before its first run. It keeps its signals, and the steps from before now.
func (j *job) rewind(now time.Time) {
	j.isRewound = j.State.Final()
	isNew := func(r stepRecord) bool { return r.At.After(now) && steps.IsRun(r.attachment()) }
	j.Steps = slices.DeleteFunc(j.Steps, isNew)
	j.wake()
	j.State = store.Ready
	if j.RunAt.After(now) {
		j.State = store.Scheduled
	}
	j.Spent = 0
	j.History = nil
	j.Error = ""
	j.Result = ""
	j.Progress = ""
	j.Checkpoint = ""
	j.StartedAt = time.Time{}
	j.FinishedAt = time.Time{}
}
