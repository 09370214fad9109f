package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// A shift runs a worker, and keeps the user told.
type shift struct {
	console *console
	worker  *weir.Worker
	tally   *tally
	drain   bool

	goal atomic.Int64 // in a drain, the jobs that are finished or still to do
}

// run works until the queues are drained or stop ends. halt ends the grace.
func (s *shift) run(ctx, stop, halt context.Context) error {
	began := time.Now()
	work := s.serve
	if s.drain {
		work = s.drainQueues
	}
	unhookStop := whenDone(stop, s.announceStop)
	unhookHalt := whenDone(halt, func() { s.console.say("stopping at once") })
	err := work(stop)
	unhookStop()
	unhookHalt()

	s.console.say("worked for %v: %s", time.Since(began).Round(10*time.Millisecond), cmp.Or(s.tally.String(), "no jobs"))
	if err != nil || !s.drain {
		return err
	}
	if err := s.reportDrain(ctx); stop.Err() == nil || !errors.Is(err, errReported) {
		return err
	}
	return nil // whoever stopped the worker expects work to be left
}

func (s *shift) announceStop() {
	if grace := s.worker.Grace; grace > 0 {
		s.console.say("stopping: running jobs have %v to finish; a second Ctrl-C stops at once", grace)
	} else {
		s.console.say("stopping: running jobs have no grace")
	}
}

func (s *shift) serve(ctx context.Context) error {
	s.console.say("working on %s, %s at a time; Ctrl-C stops",
		strings.Join(s.worker.Queues, ", "), plural(s.worker.Concurrency, "job"))
	defer s.console.showProgress(func() progress {
		return progress{note: cmp.Or(s.tally.String(), "no jobs finished yet")}
	})()
	return s.worker.Run(ctx)
}

// drainQueues does not take the end of ctx for an error.
func (s *shift) drainQueues(ctx context.Context) error {
	l := &lookout{shift: s}
	l.look(ctx)
	defer repeat(ctx, lookEvery, l.look)()
	defer s.console.showProgress(func() progress {
		return progress{int64(s.tally.finished()), max(s.goal.Load(), 1), s.tally.String()}
	})()

	errs := []error{s.worker.Drain(ctx)}
	if joined, ok := errs[0].(interface{ Unwrap() []error }); ok {
		errs = slices.Clone(joined.Unwrap())
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool {
		return err == context.Canceled //nolint:errorlint // an error that wraps it has more to tell
	})...)
}
