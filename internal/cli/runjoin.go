package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/cli/runs"
	"github.com/weir/weir/internal/store"
)

const (
	// joinPatience is how long a process that is to join a run waits for the run to begin.
	joinPatience     = time.Minute
	joinPollInterval = 250 * time.Millisecond
)

// join works on another process's run, until that run has finished or been stopped.
func (w *runWorker) join(ctx context.Context) error {
	name := w.flags.join
	isOpen := func(ctx context.Context) (bool, error) { return runs.IsOpen(ctx, store.Of(w.opened), name, w.kind) }
	err := w.awaitRun(isOpen)
	switch {
	case errors.Is(err, runs.ErrOtherCommand):
		return usagef("cannot join run %s: %w; give the same command, word for word", name, err)
	case err != nil:
		return fmt.Errorf("cannot join run %s: %w", name, err)
	}

	w.console.makeNonBlocking()
	w.console.say("joined run %s", name)
	tally := newTally([]string{name}, false)
	stopWatching := repeat(ctx, joinPollInterval, func(ctx context.Context) {
		open, err := isOpen(ctx)
		if !open && (err == nil || errors.Is(err, runs.ErrOtherCommand)) { // The worker reports any outage.
			w.stops.quit(errRunComplete)
		}
	})
	stopProgress := w.console.showProgress(func() progress {
		return progress{note: cmp.Or(tally.String(), "no jobs finished yet")}
	})
	err = w.work(w.stops.signalled, name, tally.record)
	stopProgress()
	stopWatching()

	w.console.say("left run %s: %s", name, cmp.Or(tally.String(), "no jobs"))
	cause := context.Cause(w.stops.stopping)
	if errors.Is(cause, errRunComplete) || errors.Is(cause, errInterrupted) {
		return err
	}
	return errors.Join(cause, err)
}

func (w *runWorker) awaitRun(isOpen func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(w.stops.signalled, joinPatience,
		errors.New("it is not in progress; check its name, and that --store or WEIR_STORE names its store"))
	defer cancel()
	for isFirst := true; ; isFirst = false {
		open, err := isOpen(ctx)
		if open || err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if isFirst {
			w.console.say("waiting up to a minute for run %s to begin", w.flags.join)
		}
		select {
		case <-time.After(joinPollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
