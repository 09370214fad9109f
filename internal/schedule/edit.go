package schedule

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// zones caches the time zones that have been loaded, by name.
type zones map[string]*time.Location

// timing parses a definition's expression in its zone.
func (z zones) timing(d *cron.Definition) (cron.Timing, error) {
	if z[d.Zone] == nil {
		zone, err := cron.LoadZone(d.Zone)
		if err != nil {
			return cron.Timing{}, valid.Errorf("time zone", "%v", err)
		}
		z[d.Zone] = zone
	}
	timing, err := cron.Parse(d.Cron, z[d.Zone])
	if err != nil {
		return timing, valid.Errorf("schedule", "%.60q: %v", d.Cron, err)
	}
	return timing, nil
}

// edit is a schedule that has been read, with the changes that are to be written back.
type edit struct {
	store.Record           // as it was read, except that NextAt is changed here
	now          time.Time // the store's time when it was read

	// problem says why this program cannot fire the schedule, if it cannot. There is then no
	// timing. If there is no record either, the stored value is written back as it is.
	problem error
	record  *cron.Record
	timing  cron.Timing

	deleted bool
	job     *store.Spec  // to add in the same swap, or nil
	written store.Record // what the store has once the edit is written
}

func beginEdit(stored store.Record, now time.Time, known zones) *edit {
	e := &edit{Record: stored, now: now}
	record, err := cron.Read(&stored)
	if err != nil {
		e.problem = err
		return e
	}
	job := record.Job.Spec()
	if job.Queue != stored.Queue || len(job.Payload) == 0 || valid.Options(&job) != nil {
		e.problem = fmt.Errorf("schedule %q is damaged: its job is not valid", stored.Name)
		return e
	}
	e.record = record
	e.timing, err = known.timing(&record.Definition)
	if err != nil {
		e.problem = fmt.Errorf("schedule %q: %w", stored.Name, err)
		return e
	}
	if e.wasPausedUnread() {
		record.Paused = true
	}
	return e
}

// wasPausedUnread reports whether a program that could not read the record has paused the
// schedule. Such a program can only take away the next tick, although the timing has more.
func (e *edit) wasPausedUnread() bool {
	if e.record.Paused || !e.NextAt.IsZero() {
		return false
	}
	return !e.record.MayBeAhead(e.NextAt, e.now) && !e.timing.First(e.now).IsZero()
}

func (e *edit) paused() bool {
	if e.record == nil {
		return e.NextAt.IsZero()
	}
	return e.record.Paused
}

// advance takes a schedule that is due past the ticks that it has missed, and fires the next if that is due.
func (e *edit) advance() {
	if e.deleted {
		return
	}
	lastMissed := e.timing.Missed(e.NextAt, e.now, e.record.Missed, e.record.Window)
	if !lastMissed.IsZero() {
		e.record.AddEntry(cron.Entry{Tick: e.NextAt.UnixMicro(), Through: lastMissed.UnixMicro(), Outcome: cron.Missed})
		e.NextAt = e.timing.Next(lastMissed)
	}
	if isDue(e.NextAt, e.now) {
		e.fire(&e.record.Definition, e.NextAt)
		e.NextAt = e.timing.Next(e.NextAt)
	}
}

// isDue reports whether a tick has come. The zero time never does.
func isDue(tick, now time.Time) bool { return !tick.IsZero() && !tick.After(now) }

// fire gives the edit the job for a tick, and enters the tick in the schedule's history.
func (e *edit) fire(d *cron.Definition, tick time.Time) {
	job, _ := jobForTick(e.Name, d, tick) // It was checked when the schedule was set.
	e.job = &job
	e.record.AddEntry(cron.Entry{Tick: tick.UnixMicro()})
}

// dropJob undoes the job of fire, and leaves in the history that its backlog was full.
func (e *edit) dropJob() {
	e.job = nil
	e.record.History[len(e.record.History)-1].Outcome = cron.Full
}

// swap returns the swap that writes the edit.
func (e *edit) swap() store.Swap {
	swap := e.Next()
	switch {
	case e.deleted:
		swap.Value = nil
		swap.NextAt = time.Time{}
	case e.record != nil:
		e.record.WrittenAt = e.now.UnixMicro()
		swap.Queue = e.record.Job.Queue
		swap.Value = e.record.Bytes()
		if e.record.Paused {
			swap.NextAt = time.Time{}
		}
	}
	return swap
}

// writeEdits writes edits and their jobs in one call of the store, and emits an event for each job that is added.
func writeEdits(ctx context.Context, s store.Store, quotas *quota.Cache, edits []*edit, emit func(event.Event)) error {
	swaps := make([]store.Swap, len(edits))
	var jobs []store.Spec
	for i, e := range edits {
		swaps[i] = e.swap()
		if e.job != nil {
			jobs = append(jobs, *e.job)
			swaps[i].Job = len(jobs)
		}
	}
	if err := flow.Prepare(s, jobs); err != nil {
		return err
	}
	swap := func() ([]store.Receipt, error) { return s.Swap(ctx, swaps, jobs) }
	receipts, err := quotas.Add(store.Apart(ctx), store.Tx{}, jobs, swap)
	if err != nil {
		return err
	}
	for i, e := range edits {
		e.written = swaps[i].Record
		e.written.Receipt = swaps[i].Keeps(receipts)
	}
	for i, receipt := range receipts {
		if receipt.Admission != store.Skipped {
			emit(event.New(event.Enqueued, receipt.ID, &jobs[i].Body))
		}
	}
	return nil
}
