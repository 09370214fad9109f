package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/cli/bench"
)

// kindName returns a peer's name for the kind with the given index.
func kindName(index int) string {
	if index == 0 {
		return queueName
	}
	return queueName + "-" + strconv.Itoa(index)
}

func kindRows(l lineup) []row {
	of := func(kinds int) *trial {
		name := "Drain, " + counted(kinds, "kind")
		return l.ours(trial{name: name, measure: drainKinds, size: 20_000, slots: 100, kinds: kinds})
	}
	drained := rateRow(of(1000), []*trial{of(10)})
	drained.versus = "10 kinds"
	drained.target = timesAtLeast(1.0 / 3)

	t := l.ours(trial{
		name:    "Idle worker with 1,000 kinds",
		measure: idleWithKinds,
		size:    20,
		unit:    "second",
		slots:   100,
		kinds:   1000,
	})
	idling := row{
		title:  t.name + ", share of a core with its store",
		unit:   percent,
		ours:   series{t, cpuShare},
		target: under(1),
	}
	return []row{drained, idling}
}

// drainKinds times a worker from its start until it has stored the last success.
// It does not time a count of the store's jobs, as [drain] does, because that takes longer with more queues.
func drainKinds(ctx context.Context, tb *testbed) (f figures, err error) {
	if err := tb.backlog(ctx, bench.Plain(), 1); err != nil {
		return nil, err
	}
	var p probe
	var succeeded atomic.Int64
	work := bench.Work{Slots: tb.slots, Kinds: tb.kinds, Run: p.run, Succeeded: func(int64) { succeeded.Add(1) }}
	began := time.Now()
	err = working(ctx, tb, work, func(ctx context.Context) error {
		w := worker(func() (status, error) { return p.status(), context.Cause(ctx) })
		if _, err := w.await(func(status) bool { return succeeded.Load() >= int64(tb.size) }); err != nil {
			return err
		}
		f = figures{rate: bench.Rate(tb.size, time.Since(began))}
		_, err := tb.drained(ctx, w)
		return err
	})
	return f, err
}

// idleWithKinds has a worker process run one job of each kind. It then measures the share of a core
// that the worker and the store's server use. The testbed's size is in seconds.
func idleWithKinds(ctx context.Context, tb *testbed) (f figures, err error) {
	oneOfEach := *tb
	oneOfEach.size = tb.kinds
	if err := oneOfEach.backlog(ctx, bench.Plain(), 1); err != nil {
		return nil, err
	}
	err = ownProcess(ctx, tb, workerConfig{Slots: tb.slots, Kinds: tb.kinds}, func(w worker) (err error) {
		if _, err := oneOfEach.drained(ctx, w); err != nil {
			return err
		}
		f, err = tb.watchIdleWithStore(ctx, w)
		return err
	})
	return f, err
}

func (tb *testbed) watchIdleWithStore(ctx context.Context, w worker) (figures, error) {
	clocks := []cpuClock{w.cpu}
	if server, ok := tb.store.(serverStore); ok {
		clock, err := serverClock(ctx, server)
		if err != nil {
			return nil, err
		}
		clocks = append(clocks, clock)
	}
	time.Sleep(time.Second) // for the work that follows the last jobs

	period := time.Duration(tb.size) * time.Second
	used, err := sumOfClocks(clocks...).during(func() error {
		select {
		case <-time.After(period):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if errors.Is(err, errNoServerClock) {
		return figures{}, nil
	}
	return figures{cpuShare: 100 * used.Seconds() / period.Seconds()}, err
}
