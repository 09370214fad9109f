// Package schedule keeps recurring jobs in a store, and fires them.
//
// A schedule is stored as a record whose value is a [cron.Record], and which is due at the
// schedule's next tick. Every change is an edit (edit.go): it reads the record, and writes it back in
// a swap, which fails if someone else has written it meanwhile. A tick adds its job in that same swap,
// so any number of workers can run a [Ticker] and each tick still adds one job.
//
// Package cron works out the times.
package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/store/valid"
)

// ErrNotFound means that no schedule has the name.
var ErrNotFound = errors.New("no such schedule")

// yearsFormat is the first format of the store whose workers can read a schedule that is limited to some years.
const yearsFormat = 2

// Schedules reads and changes the schedules of a store. It is safe for concurrent use.
type Schedules struct {
	Store  store.Store
	Events *event.Reporter
	Quotas *quota.Cache
}

// Translate returns the expression and the time zone to store for a schedule, given
// those that the user wrote. The line may be another system's, and may name a zone itself.
func (s Schedules) Translate(ctx context.Context, name, line, zone string) (expression, finalZone string, err error) {
	line = strings.Join(strings.Fields(line), " ")
	expression, lineZone, err := cron.Translate(line)
	if err != nil {
		// A line that is ambiguous is still accepted if the schedule already has it, since its meaning is settled.
		stored, readErr := s.read(ctx, zones{}, name)
		if readErr != nil || stored.record == nil || stored.record.Cron != line {
			return "", "", valid.Errorf("schedule", "%.60q: %v", line, err)
		}
		expression = line
	}
	if lineZone != "" && zone != "" && lineZone != zone {
		return "", "", valid.Errorf("time zone",
			"the expression has %.60q, and the schedule %.60q; give only one", lineZone, zone)
	}
	return expression, cmp.Or(lineZone, zone), nil
}

// Set creates or changes a schedule, and reports false if it was just so already.
// The definition must have its defaults filled in, and a valid job.
func (s Schedules) Set(ctx context.Context, name string, d cron.Definition) (changed bool, err error) {
	timing, err := zones{}.timing(&d)
	if err != nil {
		return false, err
	}
	if err := check(name, &d); err != nil {
		return false, err
	}
	_, err = s.update(ctx, name, createIfMissing, func(e *edit) (bool, error) {
		if errors.Is(e.problem, store.ErrNewerFormat) {
			return false, e.problem
		}
		if e.record == nil { // It is damaged, and is replaced.
			e.record = &cron.Record{Paused: e.paused()}
		}
		changed = e.record.Definition != d
		if e.record.Cron != d.Cron || e.record.Zone != d.Zone {
			e.NextAt = timing.First(e.now)
			if e.NextAt.IsZero() {
				return false, valid.Errorf("schedule", "%q is for a date that never comes", d.Cron)
			}
		}
		if changed {
			if err := s.requireFormat(ctx, &d); err != nil {
				return false, err
			}
		}
		e.record.Definition = d
		return changed, nil
	})
	return changed && err == nil, err
}

// requireFormat refuses a definition that some live worker is too old for.
func (s Schedules) requireFormat(ctx context.Context, d *cron.Definition) error {
	if d.HasYears() {
		if err := upgrade.Require(ctx, s.Store, yearsFormat, "a schedule that is limited to some years"); err != nil {
			return err
		}
	}
	if d.Job.HasOrder() {
		return upgrade.RequireOrder(ctx, s.Store)
	}
	return nil
}

// check refuses a definition whose policies are unknown or contradict each other.
func check(name string, d *cron.Definition) error {
	switch {
	case d.Missed != cron.MissedLatest && d.Missed != cron.MissedAll && d.Missed != cron.MissedNone:
		return valid.Errorf("missed", "%.40q is not latest, all or none", d.Missed)
	case d.Overlap != OverlapAllow && d.Overlap != OverlapSkip && d.Overlap != OverlapWait:
		return valid.Errorf("overlap", "%.40q is not allow, skip or wait", d.Overlap)
	case d.Window != 0 && d.Missed != cron.MissedAll:
		return valid.Errorf("window", "it is for a schedule that makes up all missed ticks")
	case d.Job.Unique != "" && d.Overlap != OverlapAllow:
		return valid.Errorf("overlap", "the job has a unique name, which already says what becomes of a second one")
	case d.Job.Sequence != "" && d.Overlap == OverlapWait:
		return valid.Errorf("overlap", "the job is in a sequence, so it already waits for the one before it")
	}
	_, jobErr := jobForTick(name, d, time.Now())
	return cmp.Or(valid.Duration("jitter", d.Jitter), valid.Duration("window", d.Window), jobErr)
}

// Pause stops a schedule's ticks, even if its record cannot be read.
func (s Schedules) Pause(ctx context.Context, name string) error {
	_, err := s.update(ctx, name, mustExist, func(e *edit) (bool, error) {
		wasPaused := e.paused()
		e.NextAt = time.Time{}
		if e.record != nil {
			e.record.Paused = true
		}
		return !wasPaused, nil
	})
	return err
}

// Resume undoes [Schedules.Pause]. The schedule goes on with its first tick from now.
func (s Schedules) Resume(ctx context.Context, name string) error {
	_, err := s.update(ctx, name, mustExist, func(e *edit) (bool, error) {
		if e.problem != nil || !e.paused() {
			return false, e.problem
		}
		e.record.Paused = false
		e.NextAt = e.timing.First(e.now)
		return true, nil
	})
	return err
}

// Delete removes a schedule, even if its record cannot be read.
func (s Schedules) Delete(ctx context.Context, name string) error {
	_, err := s.update(ctx, name, mustExist, func(e *edit) (bool, error) {
		e.deleted = true
		return true, nil
	})
	return err
}

// RunNow adds a schedule's job for an extra tick, with no jitter.
func (s Schedules) RunNow(ctx context.Context, name string) (store.Receipt, error) {
	return s.update(ctx, name, mustExist, func(e *edit) (bool, error) {
		if e.record == nil {
			return false, e.problem
		}
		d := e.record.Definition
		d.Jitter = 0
		e.fire(&d, e.now)
		return true, nil
	})
}

// ifMissing says what an update does when no schedule has its name.
type ifMissing int

const (
	mustExist       ifMissing = iota // fail with ErrNotFound
	createIfMissing                  // begin with an empty record
)

// update reads a schedule, lets change edit it, and writes it back unless change reports false. If someone
// else has written the schedule meanwhile, it starts again. It returns the receipt of the edit's job, if any.
func (s Schedules) update(
	ctx context.Context, name string, missing ifMissing, change func(*edit) (write bool, err error),
) (store.Receipt, error) {
	for {
		e, err := s.read(ctx, zones{}, name)
		switch {
		case err == nil:
			e.rewind() // Writing the record would wipe out the sign that a fast clock has put it off.
		case errors.Is(err, ErrNotFound) && missing == createIfMissing:
			e.record = &cron.Record{}
		default:
			return store.Receipt{}, err
		}

		write, err := change(e)
		if !write {
			return store.Receipt{}, err
		}
		err = writeEdits(ctx, s.Store, s.Quotas, []*edit{e}, s.Events.Emit)
		if err == nil {
			return e.written.Receipt, nil
		}
		if !errors.Is(err, store.ErrConflict) {
			return store.Receipt{}, fmt.Errorf("schedule %q: %w", name, err)
		}
	}
}

// read begins an edit of the schedule with a name. With [ErrNotFound] it returns an edit that has no record.
func (s Schedules) read(ctx context.Context, known zones, name string) (*edit, error) {
	if err := valid.ScheduleName(name); err != nil {
		return nil, err
	}
	page, err := s.Store.Records(ctx, store.RecordFilter{Name: name, Limit: 1})
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", name, err)
	}
	if len(page.Records) == 0 {
		blank := &edit{Record: store.Record{Name: name}, now: page.Now}
		return blank, fmt.Errorf("schedule %q: %w", name, ErrNotFound)
	}
	return beginEdit(page.Records[0], page.Now, known), nil
}
