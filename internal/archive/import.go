package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
)

// A batch of jobs is sent to the store once it reaches either of these sizes.
const (
	batchJobs  = 500
	batchBytes = 8 << 20
)

// Imported says what an import has done.
type Imported struct {
	Added      Counts
	Skipped    int // jobs that another run of the same import has added
	Renumbered int // jobs that could not keep their ids
	Cancelled  int // jobs that were added as cancelled, because other unfinished jobs have their unique names
	Taken      int // schedules that were not added, because their names were taken
}

// importer is one run of an import.
type importer struct {
	*Plan
	Imported
	progress  func(jobs int)
	markers   *markerCache
	quotas    quotaBatch
	batches   map[int]*batch // by partition
	schedules []*schedule    // added last, so that no tick's job takes an id that an imported job needs
}

// batch is jobs of one partition that have been read, and not yet sent to the store.
type batch struct {
	jobs  []store.ArchivedJob
	bytes int
}

// Import carries out the plan. from must supply the same file that [Prepare] has read.
// After an error, a new plan for the same file and queues continues where this one stopped.
func (p *Plan) Import(ctx context.Context, from io.Reader, progress func(jobs int)) (Imported, error) {
	im := &importer{Plan: p, progress: progress, markers: newMarkerCache(p.store, p.id), batches: map[int]*batch{}}
	im.quotas = quotaBatch{cache: quota.NewCache(p.store), limits: map[string]*namedLimit{}}
	err := im.run(ctx, from)
	return im.Imported, err
}

func (im *importer) run(ctx context.Context, from io.Reader) error {
	if _, err := read(ctx, from, func(l *line) error { return im.importLine(ctx, l) }); err != nil {
		return err
	}
	if err := im.flushQuotas(ctx); err != nil {
		return err
	}
	for partition := range im.batches {
		if err := im.flush(ctx, partition); err != nil {
			return err
		}
	}
	return im.finish(ctx)
}

func (im *importer) importLine(ctx context.Context, l *line) error {
	if l.isQuota() {
		return im.addQuota(ctx, l)
	}
	if err := im.flushQuotas(ctx); err != nil { // No job may be added before the limits that it is under.
		return err
	}
	switch {
	case l.Header != nil || !im.includes(l.queueName()):
		return nil
	case l.Job != nil:
		return im.addToBatch(ctx, l.Job.archived())
	case l.Schedule != nil:
		im.schedules = append(im.schedules, l.Schedule)
		return nil
	default:
		return im.applySettings(ctx, l)
	}
}

// applySettings applies the line of a queue or a key. It does nothing if the import was completed before, because the
// settings may have been changed since. It never lifts a pause: an operator who has paused a queue in order to restore
// it expects it to stay paused.
func (im *importer) applySettings(ctx context.Context, l *line) error {
	done, err := im.markers.isDone(ctx)
	if err != nil || done {
		return err
	}
	im.Added.add(l)
	if l.Queue != nil {
		change := l.Queue.change()
		if !l.Queue.Paused {
			change.Paused = nil
		}
		return im.store.ConfigureQueue(ctx, l.Queue.Name, change)
	}
	change := l.Key.change()
	if !l.Key.Paused {
		change.Paused = nil
	}
	return im.store.ConfigureKey(ctx, l.Key.Queue, l.Key.Key, change)
}

// addToBatch adds a job to its partition's batch, and flushes the batch if that fills it.
func (im *importer) addToBatch(ctx context.Context, j store.ArchivedJob) error {
	partition := store.PartitionOf(im.store, j.Queue)
	if im.batches[partition] == nil {
		im.batches[partition] = &batch{}
	}
	b := im.batches[partition]
	b.jobs = append(b.jobs, j)
	b.bytes += len(j.Payload) + len(j.Result) + len(j.Checkpoint)
	if len(b.jobs) < batchJobs && b.bytes < batchBytes {
		return nil
	}
	return im.flush(ctx, partition)
}

// flush sends a partition's batch to the store, except for the jobs that another run has added.
func (im *importer) flush(ctx context.Context, partition int) error {
	jobs := im.batches[partition].jobs
	im.batches[partition] = &batch{}
	name := partitionMarker(partition)
	for {
		m, err := im.markers.get(ctx, name)
		if err != nil {
			return err
		}
		before := len(jobs)
		jobs = slices.DeleteFunc(jobs, func(j store.ArchivedJob) bool { return j.ID <= m.LastID })
		im.Skipped += before - len(jobs)
		if len(jobs) > 0 {
			err = im.restoreInParts(ctx, m, jobs)
		}
		if !errors.Is(err, store.ErrConflict) {
			im.progress(im.Added.Jobs + im.Skipped)
			return err
		}
		im.markers.forget(name) // Another run has advanced the marker, so read it again.
	}
}

// restoreInParts calls restore, and splits the jobs in half whenever a server or a proxy refuses them as too large.
func (im *importer) restoreInParts(ctx context.Context, m *marker, jobs []store.ArchivedJob) error {
	err := im.restore(ctx, m, jobs)
	if len(jobs) == 1 || !errors.Is(err, store.ErrTooLarge) {
		return err
	}
	half := len(jobs) / 2
	if err := im.restoreInParts(ctx, m, jobs[:half]); err != nil {
		return err
	}
	return im.restoreInParts(ctx, m, jobs[half:])
}

// restore adds jobs to the store, and atomically advances their partition's marker past them.
func (im *importer) restore(ctx context.Context, m *marker, jobs []store.ArchivedJob) error {
	jobs, cancelled, err := im.cancelDuplicates(ctx, jobs)
	if err != nil {
		return err
	}
	assignNames(jobs)
	m.LastID = jobs[len(jobs)-1].ID
	swap := m.swap(jobs[0].Queue)
	keptIDs, err := im.store.Restore(ctx, swap, jobs)
	if err != nil {
		return err
	}
	m.record = swap.Record
	im.Added.Jobs += len(jobs)
	im.Cancelled += cancelled
	if !keptIDs {
		im.Renumbered += len(jobs)
	}
	return nil
}

// finish adds the schedules and marks the import as done, unless it was done before.
func (im *importer) finish(ctx context.Context) error {
	done, err := im.markers.get(ctx, doneMarker)
	if err != nil || done.exists() {
		return err
	}
	for _, s := range im.schedules {
		err := im.addSchedule(ctx, s)
		switch {
		case err == nil:
			im.Added.Schedules++
		case errors.Is(err, store.ErrConflict):
			im.Taken++
		default:
			return fmt.Errorf("schedule %q: %w", s.Name, err)
		}
	}
	_, err = im.store.Swap(ctx, []store.Swap{done.swap("")}, nil)
	if errors.Is(err, store.ErrConflict) {
		return nil // Another run has finished first.
	}
	return err
}

// addSchedule creates a schedule. It returns [store.ErrConflict] if the name is taken.
func (im *importer) addSchedule(ctx context.Context, s *schedule) error {
	swap := store.Record{Name: s.Name, NextAt: s.NextAt, Value: s.Record}.Next()
	if s.Unread != nil {
		swap.Queue = s.Unread.Queue
		swap.Value = s.Unread.Record
	} else {
		record, err := cron.Read(&swap.Record)
		if err != nil {
			return err
		}
		if im.Renumbered > 0 {
			record.History = nil // The ids in the history would now refer to other jobs.
		}
		swap.Queue = record.Job.Queue
		swap.Value = record.Bytes()
	}
	_, err := im.store.Swap(ctx, []store.Swap{swap}, nil)
	return err
}
