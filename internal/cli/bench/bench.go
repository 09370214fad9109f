// Package bench measures how fast a store enqueues and runs jobs, and how tenants share workers.
// [Run] is "weir bench"; the module in bench/ builds its workloads from the
// same [Job] and [Queue].
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
)

// Config sizes a run. Jobs, Keys and Concurrency must be at least 1.
type Config struct {
	Jobs        int
	Keys        int
	Concurrency int // of each worker
	Workers     int // 0 means 1

	// Phase, if set, is called as each phase begins. show is told how many of
	// the total jobs the phase has dealt with, until end is called.
	Phase func(name string, total int) (show func(done int), end func())
}

// Result is what a run measured.
type Result struct {
	Jobs             int     `json:"jobs"`
	Keys             int     `json:"keys"`
	Concurrency      int     `json:"concurrency"`
	Workers          int     `json:"workers"`
	EnqueueSeconds   float64 `json:"enqueue_seconds"`
	EnqueuePerSecond float64 `json:"enqueue_per_second"`
	DrainSeconds     float64 `json:"drain_seconds"`
	DrainPerSecond   float64 `json:"drain_per_second"`
}

// Run fills a new queue in s, drains it with a handler that does nothing, and
// checks that every job succeeded. The jobs stay in the store as history.
func Run(ctx context.Context, s weir.Store, c Config) (Result, error) {
	return c.measure(ctx, NewQueue(s, uniqueName()))
}

// RunAndRemove is [Run] for a store that has other uses. It deletes its jobs
// afterwards, even if the run failed or ctx has ended.
func RunAndRemove(ctx context.Context, s weir.Store, c Config) (Result, error) {
	q := NewQueue(s, uniqueName())
	result, err := c.measure(ctx, q)
	_, removeErr := c.phase(ctx, "remove", func(show func(int)) error {
		return q.remove(context.WithoutCancel(ctx), show)
	})
	return result, errors.Join(err, removeErr)
}

func uniqueName() string { return "bench-" + strings.ToLower(rand.Text()[:12]) }

func (c Config) measure(ctx context.Context, q *Queue) (Result, error) {
	enqueue, err := c.phase(ctx, "enqueue", func(show func(int)) error { return c.fill(ctx, q, show) })
	if err != nil {
		return Result{}, err
	}
	drain, err := c.phase(ctx, "drain", func(show func(int)) error { return c.drain(ctx, q, show) })
	if err != nil {
		return Result{}, err
	}
	return Result{
		Jobs:             c.Jobs,
		Keys:             min(c.Keys, c.Jobs),
		Concurrency:      c.Concurrency,
		Workers:          max(1, c.Workers),
		EnqueueSeconds:   enqueue.Seconds(),
		EnqueuePerSecond: Rate(c.Jobs, enqueue),
		DrainSeconds:     drain.Seconds(),
		DrainPerSecond:   Rate(c.Jobs, drain),
	}, nil
}

// phase times f, and shows its progress.
func (c Config) phase(ctx context.Context, name string, f func(show func(done int)) error) (time.Duration, error) {
	show := func(int) {}
	end := func() {}
	if c.Phase != nil {
		show, end = c.Phase(name, c.Jobs)
	}
	defer end()
	began := time.Now()
	if err := f(show); err != nil {
		if errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx)
		}
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return time.Since(began), nil
}

func (c Config) fill(ctx context.Context, q *Queue, show func(int)) error {
	added := 0
	for batch := range Backlog(Plain(), c.Jobs, c.Keys) {
		if err := q.Add(ctx, batch...); err != nil {
			return err
		}
		added += len(batch)
		show(added)
	}
	return nil
}

// drain counts successes as the store records them. Counting them in the store
// afterwards would miss those that a long run has pruned.
func (c Config) drain(ctx context.Context, q *Queue, show func(int)) error {
	var succeeded atomic.Int64
	work := Work{
		Slots: c.Concurrency,
		Run:   func(Job) {},
		Succeeded: func(int64) {
			if n := succeeded.Add(1); n%batchSize == 0 {
				show(int(n))
			}
		},
	}
	drains, ctx := errgroup.WithContext(ctx)
	for range max(1, c.Workers) {
		drains.Go(func() error { return q.worker(work).Drain(ctx) })
	}
	if err := drains.Wait(); err != nil {
		return err
	}
	if n := succeeded.Load(); n != int64(c.Jobs) {
		return fmt.Errorf("%d jobs were added, but %d succeeded", c.Jobs, n)
	}
	return nil
}

// Rate returns the number of jobs per second. It is finite even if d is 0.
func Rate(jobs int, d time.Duration) float64 { return float64(jobs) / max(d, 1).Seconds() }
