package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/cli/bench"
)

// tuningDivisor is how many times smaller than the real runs are the runs that choose a system's slots.
const tuningDivisor = 5

// metric names a figure that a measure takes.
type metric string

type figures map[metric]float64

// measure runs a workload once.
type measure func(ctx context.Context, tb *testbed) (figures, error)

// testbed is a system that is open on a fresh store, with the sizes that a measure is to use.
type testbed struct {
	queue
	system *system
	store  store
	size   int
	slots  int
	kinds  int
}

// trial is a measure of one system.
type trial struct {
	name    string
	system  *system
	measure measure
	size    int    // at a scale of 1
	unit    string // of the size; the default is jobs
	slots   int
	kinds   int  // of job; 0 means 1
	tuned   bool // slots is chosen by trying each of the system's values

	rounds []figures
}

// runTrials interleaves the trials, so that a slow spell of the machine does
// not fall on one system.
func runTrials(ctx context.Context, trials []*trial, o options, log io.Writer) error {
	for _, t := range trials {
		t.size = max(1, int(float64(t.size)*o.scale))
		if err := t.tune(ctx, o.dir, log); err != nil {
			return err
		}
	}
	for round := range o.rounds {
		for _, t := range trials {
			f, err := t.run(ctx, o.dir, log, fmt.Sprintf("round %d/%d", round+1, o.rounds))
			if err != nil {
				return err
			}
			t.rounds = append(t.rounds, f)
		}
	}
	return nil
}

// tune gives a tuned trial the slots with which its rate is highest.
func (t *trial) tune(ctx context.Context, dir string, log io.Writer) error {
	if !t.tuned {
		return nil
	}
	short := *t
	best := 0.0
	short.size = max(1, t.size/tuningDivisor)
	for _, slots := range t.system.slots {
		short.slots = slots
		f, err := short.run(ctx, dir, log, "tuning")
		if err != nil {
			return err
		}
		if f[rate] > best {
			best = f[rate]
			t.slots = short.slots
		}
	}
	return nil
}

// run measures once, and logs the figures.
func (t *trial) run(ctx context.Context, dir string, log io.Writer, stage string) (figures, error) {
	began := time.Now()
	stolen := watchSteal()
	f, err := t.onFreshStore(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("%s, %s: %w", t.name, t.system.name, err)
	}
	var list []string
	for _, m := range slices.Sorted(maps.Keys(f)) {
		list = append(list, fmt.Sprintf("%s %s", m, rounded(f[m])))
	}
	fmt.Fprintf(log, "%s: %s, %s (%s), in %.1f s with %.0f%% stolen: %s\n",
		stage, t.name, t.system.name, t.setup(), time.Since(began).Seconds(), stolen(), strings.Join(list, ", "))
	return f, nil
}

func (t *trial) onFreshStore(ctx context.Context, parent string) (_ figures, err error) {
	s, err := t.system.newStore(parent)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	q, err := t.system.open(ctx, s.address())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, q.Close()) }()

	debug.FreeOSMemory() // the last trial's garbage is not this one's to collect
	return t.measure(ctx, &testbed{queue: q, system: t.system, store: s, size: t.size, slots: t.slots, kinds: t.kinds})
}

// setup says how big the trial is.
func (t *trial) setup() string {
	s := counted(t.size, "job")
	if t.unit != "" {
		s = counted(t.size, t.unit)
	}
	if t.slots > 0 {
		s += ", " + counted(t.slots, "slot")
	}
	return s
}

// backlog fills the store, and lets it settle.
func (tb *testbed) backlog(ctx context.Context, job bench.Job, keys int) error {
	if err := tb.fill(ctx, job, keys); err != nil {
		return err
	}
	return tb.store.settle()
}

// fill adds as many jobs as the testbed's size, spread over the given number of keys and over its kinds.
func (tb *testbed) fill(ctx context.Context, job bench.Job, keys int) error {
	added := 0
	for batch := range bench.Backlog(job, tb.size, keys) {
		for i := range batch {
			batch[i].Kind = (added + i) % max(1, tb.kinds)
		}
		added += len(batch)
		if err := tb.Add(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}
