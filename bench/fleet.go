package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/cli/bench"
)

// pauser is a queue whose workers can be held back until all are up.
type pauser interface {
	SetPaused(ctx context.Context, paused bool) error
}

const lateRate metric = "late jobs/s"

// fleet times a drain by worker processes that are up before it begins. It also
// times the second half alone, when the workers and their connections have warmed up.
func fleet(workers int) measure {
	return func(ctx context.Context, tb *testbed) (f figures, err error) {
		gate := tb.queue.(pauser)
		if err := errors.Join(gate.SetPaused(ctx, true), tb.backlog(ctx, bench.Plain(), 1)); err != nil {
			return nil, err
		}
		err = tb.withFleet(ctx, slices.Repeat([]int{tb.slots}, workers), nil, func(all []worker) error {
			began := time.Now()
			if err := gate.SetPaused(ctx, false); err != nil {
				return err
			}
			half, err := tb.awaitLeft(ctx, tb.size/2)
			halfway := time.Now()
			if err == nil {
				_, err = tb.awaitLeft(ctx, 0)
			}
			if err != nil {
				return err
			}
			f = figures{rate: bench.Rate(tb.size, time.Since(began)), lateRate: bench.Rate(max(1, half), time.Since(halfway))}
			return tb.checkRuns(all)
		})
		return f, err
	}
}

// withFleet starts a worker process for each number in slots. It then calls f with those workers, after the ones in up.
func (tb *testbed) withFleet(ctx context.Context, slots []int, up []worker, f func([]worker) error) error {
	if len(slots) == 0 {
		return f(up)
	}
	return ownProcess(ctx, tb, workerConfig{Slots: slots[0], Kinds: tb.kinds}, func(w worker) error {
		return tb.withFleet(ctx, slots[1:], append(up, w), f)
	})
}

// awaitLeft returns the number of unfinished jobs once it is at most n.
func (tb *testbed) awaitLeft(ctx context.Context, n int) (int, error) {
	for {
		counts, err := tb.Count(ctx)
		if err != nil || counts.Unfinished <= n {
			return counts.Unfinished, err
		}
		time.Sleep(5 * pollEvery)
	}
}

// checkRuns checks that the workers have made one run for each job.
func (tb *testbed) checkRuns(workers []worker) error {
	runs := 0
	for _, w := range workers {
		s, err := w()
		if err != nil {
			return err
		}
		runs += s.Runs
	}
	if runs != tb.size {
		return fmt.Errorf("%d jobs had %d runs", tb.size, runs)
	}
	return nil
}
