package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/cli/command"
	"github.com/weir/weir/internal/cli/input"
	"github.com/weir/weir/internal/cli/runs"
)

const (
	// collectInterval is how often a run prints the output of the jobs that have ended.
	collectInterval = 25 * time.Millisecond
	// A Ctrl-C also kills the program that writes the input, and the end of its pipe may be seen before the signal.
	// So that end counts only after signalWait.
	signalWait = 50 * time.Millisecond
)

// errRunComplete is why the worker of a run stops when there is nothing left to do.
var errRunComplete = errors.New("the run is complete")

// A runOwner is the process of "weir run" that reads the input and prints the output.
type runOwner struct {
	*runWorker
	run     *runs.Run
	tracker *runs.Tracker
	isPiped bool

	rejects      rejects
	inputEndedAt time.Time // zero while more records may come
	inputErr     error     // why the rest of the input cannot be read
	progress     atomic.Pointer[runProgress]
}

// complete takes the run as far as it can go, and reports how it has ended.
func (o *runOwner) complete(ctx context.Context, src *source) error {
	o.tracker = runs.NewTracker(o.run, runs.Output{
		Stdout:  o.console.beside(o.stdout, o.stdout.file),
		Stderr:  o.console.beside(ignoreErrors{o.console.file}, o.console.file),
		InOrder: o.flags.inOrder,
	})
	o.hints = &o.tracker.Hints
	stopOwning := o.run.KeepOwning(ctx, o.stops.quit)
	stopProgress := o.showProgress()

	graceBegins, beginGrace := context.WithCancel(o.stops.signalled)
	defer beginGrace()
	worked := make(chan error, 1)
	go func() {
		err := o.work(graceBegins, o.run.Name, o.hints.Observe)
		o.stops.quit(cmp.Or(err, errors.New("the worker has stopped")))
		worked <- err
	}()

	err := o.follow(src)
	o.stops.quit(cmp.Or(err, errRunComplete))
	cause := context.Cause(o.stops.stopping)
	if !errors.Is(cause, errHalted) {
		beginGrace()
	}
	if errors.Is(cause, errRunComplete) {
		err = <-worked
	} else {
		err = o.windDown(worked)
	}
	stopProgress()
	stopOwning()
	return o.report(ctx, cause, err)
}

// follow adds the input's records and prints their output, until all are done or the run is stopping.
func (o *runOwner) follow(src *source) error {
	// A call of the store is cut short only by a second signal, so that its outcome is known.
	ctx := o.stops.halt
	batches := src.batches(o.stops.stopping)
	ticker := time.NewTicker(collectInterval)
	defer ticker.Stop()
	for !o.isComplete() {
		more := batches
		if !o.inputEndedAt.IsZero() || !o.tracker.HasCapacity() {
			more = nil
		}
		var err error
		select {
		case <-o.stops.stopping.Done():
			return nil
		case batch := <-more:
			err = o.add(ctx, src, batch)
		case <-ticker.C:
			err = o.collect(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *runOwner) isComplete() bool {
	hasInputEnded := !o.inputEndedAt.IsZero() && (!o.isPiped || time.Since(o.inputEndedAt) > signalWait)
	return hasInputEnded && o.tracker.IsIdle()
}

// add adds a batch of records. A nil batch is the end of the input.
func (o *runOwner) add(ctx context.Context, src *source, batch []record) error {
	switch {
	case o.stops.stopping.Err() != nil: // The same Ctrl-C may have killed the producer in the middle of a line.
		return nil
	case batch == nil:
		o.inputEndedAt = time.Now()
		o.inputErr = src.finish(o.console)
		return nil
	}
	records := make([]runs.Record, 0, len(batch))
	for i := range batch {
		if r := &batch[i]; r.err != nil {
			o.rejects.add(r.line, r.err)
		} else {
			records = append(records, runs.Record{Line: r.line, Spec: r.spec})
		}
	}
	if o.tracker.Records == 0 {
		if err := o.checkFields(records); err != nil {
			return err
		}
	}
	return o.tracker.Add(ctx, records)
}

// checkFields refuses a command that fits none of the first records, since it is probably mistyped.
func (o *runOwner) checkFields(records []runs.Record) error {
	var first error
	for _, r := range records {
		err := o.template.Check(r.Spec.Payload())
		if err == nil {
			return nil
		}
		first = cmp.Or(first, fmt.Errorf("line %d: %w", r.Line, err))
	}
	if first == nil {
		return nil
	}
	if o.flags.file.Format != input.Lines && command.Placeholders(records[0].Spec.Payload()) == "{{line}}" {
		first = fmt.Errorf("%w\nthe input was read as lines; for a table, add --format csv", first)
	}
	return usageError{first}
}

func (o *runOwner) collect(ctx context.Context) error {
	err := o.tracker.Collect(ctx)
	o.recordProgress()
	if o.flags.halt && o.tracker.Failed > 0 {
		o.stops.quit(errHalted)
	}
	return err
}

// windDown stops all workers from starting jobs, and goes on printing until this process's worker has returned.
func (o *runOwner) windDown(worked <-chan error) (workErr error) {
	ctx := o.stops.halt
	o.tracker.Stop()
	// Releasing the run meets any error of the store again, and reports it.
	isStoreUp := o.run.Withdraw(ctx) == nil
	for hasReturned := false; !hasReturned; {
		select {
		case workErr = <-worked:
			hasReturned = true
		case <-time.After(collectInterval):
		}
		if isStoreUp { // The ends of jobs are counted even if their output can no longer be written.
			isStoreUp = o.collect(ctx) == nil || o.stdout.err != nil
		}
	}
	return workErr
}

// report lists the failures, and removes the run or leaves it to be resumed. cause is why the run has stopped,
// and workErr is what its worker has returned.
func (o *runOwner) report(ctx context.Context, cause, workErr error) error {
	if errors.Is(cause, runs.ErrTakenOver) {
		return cause
	}
	const closeTimeout = 10 * time.Minute // deleting millions of jobs takes a while
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()

	if o.hasSucceeded(cause) {
		if n := o.run.Unmatched(); n > 0 {
			o.console.say("note: the input no longer has the records of %s that ran before", plural(n, "job"))
		}
		if err := cmp.Or(o.run.Remove(ctx), workErr); err != nil {
			return fmt.Errorf("every job has succeeded, but the run may still be in the store: %w", err)
		}
		return nil
	}

	release := o.run.Release
	isResumable := o.tracker.Records > 0 || o.run.Resumed != nil
	if !isResumable {
		release = o.run.Remove
	}
	releaseErr := release(ctx)
	if isUsage(cause) {
		return cause
	}
	o.listProblems(cause, workErr, releaseErr)
	if isResumable {
		o.console.say("%s; the same command line goes on from here", o.summary(cause))
	}
	return errReported
}

// hasSucceeded reports whether every record has had its success, and all output that is wanted has been printed.
func (o *runOwner) hasSucceeded(cause error) bool {
	hasReadAll := !o.inputEndedAt.IsZero() && o.inputErr == nil && o.rejects.count == 0
	// A reader such as head has left because it has enough, unless it was a Ctrl-C that ended it.
	hasReaderLeft := errors.Is(cause, errPipeClosed) && o.stops.signalled.Err() == nil
	return hasReadAll && o.tracker.Succeeded == o.tracker.Records && (errors.Is(cause, errRunComplete) || hasReaderLeft)
}

func (o *runOwner) listProblems(cause, workErr, releaseErr error) {
	const recordColumns, reasonColumns = 200, 200
	for _, f := range o.tracker.Failures() {
		o.console.say("failed: line %d: %s: %s",
			f.Line, abridge(command.RecordText(f.Payload), recordColumns), abridge(f.Reason, reasonColumns))
	}
	o.rejects.report()
	if errors.Is(workErr, cause) || errors.Is(cause, errRunComplete) || isExpectedStop(cause) {
		cause = nil
	}
	for _, err := range []error{o.inputErr, cause, workErr, releaseErr} {
		if err != nil {
			o.console.printError(err)
		}
	}
}

// isExpectedStop reports whether a reason to stop is no fault, and so belongs in the summary.
func isExpectedStop(cause error) bool {
	return errors.Is(cause, errInterrupted) || errors.Is(cause, errHalted) || errors.Is(cause, errPipeClosed)
}

func (o *runOwner) summary(cause error) string {
	c := o.tracker.Counts
	summary := fmt.Sprintf("%d of %s succeeded", c.Succeeded, plural(c.Records, "job"))
	if c.Failed > 0 {
		summary += fmt.Sprintf(", and %d failed", c.Failed)
	}
	switch {
	case errors.Is(cause, errHalted):
		return "halted: " + summary
	case isExpectedStop(cause):
		return cause.Error() + ": " + summary
	}
	return summary
}
