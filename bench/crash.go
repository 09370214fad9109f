package main

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"
)

const untilRerun metric = "until the rerun"

// The size is the seconds after which a trial gives up. That is then its figure, and the truth is more.
func crashRows(l lineup) []row {
	t := trial{name: "From kill -9 in mid-job to its rerun, up to 90 s", measure: crash, size: 90, unit: "second", slots: 1}
	return []row{{title: t.name, unit: unit{name: "s"}, ours: series{l.ours(t), untilRerun}, theirs: seriesOf(l.theirs(t), untilRerun)}}
}

var errKilled = errors.New("the worker has been killed")

func crash(ctx context.Context, r *rig) (f figures, err error) {
	job := timed(time.Now())
	job.Sleep = 2 * time.Second
	if err := r.Add(ctx, job); err != nil {
		return nil, err
	}
	var killedAt time.Time
	err = ownProcess(ctx, r, crew{Slots: r.slots}, func(w worker) error {
		s, err := w.await(func(s status) bool { return len(s.ToStart) > 0 })
		if err != nil {
			return err
		}
		killedAt = time.Now()
		if err := syscall.Kill(-s.Group, syscall.SIGKILL); err != nil {
			return err
		}
		return errKilled
	})
	if !errors.Is(err, errKilled) {
		return nil, err
	}
	if counts, err := r.Count(ctx); err != nil || counts.Unfinished != 1 {
		return nil, cmp.Or(err, errors.New("the job had ended before the kill"))
	}

	err = ownProcess(ctx, r, crew{Slots: r.slots}, func(w worker) error {
		for limit := time.Duration(r.size) * time.Second; ; time.Sleep(50 * time.Millisecond) {
			if s, err := w(); err != nil || len(s.ToStart) > 0 || time.Since(killedAt) > limit {
				f = figures{untilRerun: min(time.Since(killedAt), limit).Seconds()}
				return err
			}
		}
	})
	return f, err
}
