package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/internal/flow"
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
	flowImport
	progress  func(jobs int)
	markers   *markerCache
	quotas    quotaBatch
	batches   map[string]*batch // by the name of their marker
	schedules []*schedule       // added last, so that no tick's job takes an id that an imported job needs
}

// batch is jobs of one partition that have been read, and not yet sent to the store.
type batch struct {
	jobs  []store.ArchivedJob
	bytes int
}

// Import carries out the plan. from must supply the same file that [Prepare] has read.
// After an error, a new plan for the same file and queues continues where this one stopped.
func (p *Plan) Import(ctx context.Context, from io.Reader, progress func(jobs int)) (Imported, error) {
	im := &importer{Plan: p, progress: progress, markers: newMarkerCache(p.store, p.id), batches: map[string]*batch{}}
	im.quotas = quotaBatch{cache: quota.NewCache(p.store), limits: map[string]*namedLimit{}}
	err := im.run(ctx, from)
	return im.Imported, err
}

func (im *importer) run(ctx context.Context, from io.Reader) error {
	if err := im.beginFlows(ctx); err != nil {
		return err
	}
	if _, err := read(ctx, from, func(l *line) error { return im.importLine(ctx, l) }); err != nil {
		return err
	}
	if err := im.flushQuotas(ctx); err != nil {
		return err
	}
	if err := im.finishJobs(ctx); err != nil {
		return err
	}
	if err := im.finishFlows(ctx); err != nil {
		return err
	}
	if err := im.finish(ctx); err != nil || !im.flows.isNeeded {
		return err
	}
	return im.markers.expireLists(ctx)
}

func (im *importer) importLine(ctx context.Context, l *line) error {
	if l.isQuota() {
		return im.addQuota(ctx, l)
	}
	if err := im.flushQuotas(ctx); err != nil { // No job may be added before the limits that it is under.
		return err
	}
	switch {
	case l.isFlow():
		return im.importFlow(ctx, l)
	case l.Job != nil:
		return im.importJob(ctx, l.Job)
	case l.Header != nil || !im.includes(l.queueName()):
		return nil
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

// importJob adds a job to its batch, or keeps it for later if it is late.
func (im *importer) importJob(ctx context.Context, j *job) error {
	if im.hasFlows() {
		im.noteJob(j)
	}
	switch {
	case !im.includes(j.Queue):
		return nil
	case im.flows.late[jobID(j.ID)] != 0:
		im.late = append(im.late, j)
		return nil
	default:
		return im.addToBatch(ctx, j)
	}
}

// addToBatch adds a job to its marker's batch, and flushes the batch if that fills it.
func (im *importer) addToBatch(ctx context.Context, j *job) error {
	name, place := im.placeOf(jobID(j.ID), j.Queue)
	m, err := im.markers.get(ctx, name)
	if err != nil {
		return err
	}
	archived := store.ArchivedJob{Job: store.Job{ID: j.ID, Body: store.Body{Queue: j.Queue}}} // enough to skip it
	if place > m.LastID {
		archived, err = im.prepareJob(ctx, j)
		if err != nil {
			return fmt.Errorf("job %d: %w", j.ID, err)
		}
	}
	if b := im.batches[name]; b != nil && b.jobs[len(b.jobs)-1].ID > j.ID { // The ids of one call must rise.
		if err := im.flush(ctx, name); err != nil {
			return err
		}
	}

	if im.batches[name] == nil {
		im.batches[name] = &batch{}
	}
	b := im.batches[name]
	b.jobs = append(b.jobs, archived)
	b.bytes += len(j.Payload) + len(j.Result) + len(j.Checkpoint)
	for i := range archived.Attachments {
		b.bytes += len(archived.Attachments[i].Value)
	}
	if len(b.jobs) < batchJobs && b.bytes < batchBytes {
		return nil
	}
	return im.flush(ctx, name)
}

func (im *importer) flushAll(ctx context.Context) error {
	for name := range im.batches {
		if err := im.flush(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) placeOfJob(j *store.ArchivedJob) int64 {
	_, place := im.placeOf(jobID(j.ID), j.Queue)
	return place
}

// flush sends a marker's batch to the store, except for the jobs that another run has added.
func (im *importer) flush(ctx context.Context, name string) error {
	if im.batches[name] == nil {
		return nil
	}
	jobs := im.batches[name].jobs
	delete(im.batches, name)
	for {
		m, err := im.markers.get(ctx, name)
		if err != nil {
			return err
		}
		before := len(jobs)
		jobs = slices.DeleteFunc(jobs, func(j store.ArchivedJob) bool { return im.placeOfJob(&j) <= m.LastID })
		im.Skipped += before - len(jobs)
		var done int
		if len(jobs) > 0 {
			done, err = im.restoreInParts(ctx, name, jobs)
		}
		if !errors.Is(err, store.ErrConflict) {
			im.progress(im.Added.Jobs + im.Skipped)
			return err
		}
		jobs = jobs[done:]
		im.markers.forget(name) // Another run has advanced the marker, so read it again.
	}
}

// restoreInParts calls restore, and splits the jobs in half whenever a server or a proxy refuses them as too large.
// It returns how many it has added.
func (im *importer) restoreInParts(ctx context.Context, name string, jobs []store.ArchivedJob) (int, error) {
	err := im.restore(ctx, name, jobs)
	switch {
	case err == nil:
		return len(jobs), nil
	case len(jobs) == 1 || !errors.Is(err, store.ErrTooLarge):
		return 0, err
	}
	half := len(jobs) / 2
	if done, err := im.restoreInParts(ctx, name, jobs[:half]); err != nil {
		return done, err
	}
	done, err := im.restoreInParts(ctx, name, jobs[half:])
	return half + done, err
}

// restore adds jobs to the store, and atomically advances their marker past them.
func (im *importer) restore(ctx context.Context, name string, given []store.ArchivedJob) error {
	m, err := im.markers.get(ctx, name)
	if err != nil {
		return err
	}
	if m.LastID >= im.placeOfJob(&given[0]) {
		return store.ErrConflict
	}
	jobs, cancelled, err := im.cancelDuplicates(ctx, given)
	if err != nil {
		return err
	}
	assignNames(jobs)
	next := marker{Format: format, LastID: im.placeOfJob(&jobs[len(jobs)-1]), record: m.record}
	if im.hasFlows() {
		if err := cmp.Or(flow.TagRestored(jobs), im.markers.saveList(ctx, name, m)); err != nil {
			return err
		}
		next.batchList = listOf(given, jobs)
	}
	swap := next.swap(jobs[0].Queue)
	keptIDs, err := im.store.Restore(ctx, swap, jobs)
	if err != nil {
		return err
	}
	next.record = swap.Record
	*m = next
	im.Added.Jobs += len(jobs)
	im.Cancelled += cancelled
	if !keptIDs {
		im.Renumbered += len(jobs)
	}
	if im.hasFlows() { // The store has added the new ids to the marker.
		im.markers.forget(name)
		_, err = im.markers.get(ctx, name)
	}
	return err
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
