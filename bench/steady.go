package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

const (
	steadyRate    = 300 // jobs a second
	steadyKeys    = 1000
	steadyWorkers = 4
	// steadyPadding brings a payload to about 1 kB.
	steadyPadding = 930
	// warmUpDivisor is how many times shorter than the measured load is the warm-up.
	warmUpDivisor = 6
	// recordingTime is how long the workers get to store their last outcomes.
	// Asking the store when they have would add to its CPU time.
	recordingTime = 300 * time.Millisecond
)

const jobCPU metric = "CPU µs a job"

func steadyRows(l lineup) []row {
	t := trial{name: "Steady", measure: steady, size: 12 * steadyRate, slots: 100, kinds: 40}
	ours := l.ours(t)
	var peers []*trial
	if l.untuned != nil {
		peer := t
		peer.system = l.untuned
		peers = append(peers, &peer)
	}

	limited := l.ours(t)
	limited.name = "Steady, key concurrency 10"
	limited.measure = steadyUnder(weir.QueueSettings{KeyConcurrency: 10})
	underLimit := costAndWaitRows(limited, []*trial{ours})
	for i := range underLimit {
		underLimit[i].versus = "no limit"
		underLimit[i].target = timesAtLeast(1 / 1.2)
	}
	return slices.Concat(costAndWaitRows(ours, peers), underLimit)
}

func costAndWaitRows(ours *trial, theirs []*trial) []row {
	return []row{
		{title: ours.name + ", CPU", unit: microsAJob, ours: series{ours, jobCPU}, theirs: seriesOf(theirs, jobCPU)},
		waitRow("median wait", startP50, ours, theirs, target{}),
	}
}

// steadyUnder is [steady] with the given settings on each of weir's queues.
func steadyUnder(settings weir.QueueSettings) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		if err := tb.queue.(weirQueue).SetKinds(ctx, tb.kinds, settings); err != nil {
			return nil, err
		}
		return steady(ctx, tb)
	}
}

// steady measures the CPU time and the waits of an application's ordinary load, which builds no backlog.
func steady(ctx context.Context, tb *testbed) (f figures, err error) {
	err = tb.withFleet(ctx, slices.Repeat([]int{tb.slots}, steadyWorkers), nil, func(workers []worker) (err error) {
		f, err = tb.measureSteady(ctx, workers)
		return err
	})
	return f, err
}

func (tb *testbed) measureSteady(ctx context.Context, workers []worker) (figures, error) {
	clock, err := tb.steadyClock(ctx, workers)
	if err != nil {
		return nil, err
	}
	all := combined(workers)
	load := newSteadyLoad(tb.kinds)
	added := 0
	play := func(n int, job func(int) bench.Job) error {
		if err := tb.streamWithGaps(ctx, n, load.gap, job); err != nil {
			return err
		}
		added += n
		_, err := all.await(ran(added))
		time.Sleep(recordingTime)
		return err
	}
	if err := play(max(1, tb.size/warmUpDivisor), load.job); err != nil {
		return nil, fmt.Errorf("warm up: %w", err)
	}

	f := figures{}
	used, err := clock.during(func() error { return play(tb.size, load.timedJob) })
	if err == nil {
		f[jobCPU] = float64(used.Microseconds()) / float64(tb.size)
	} else if !errors.Is(err, errNoServerClock) {
		return nil, err
	}

	whole := *tb
	whole.size = added
	s, err := whole.drained(ctx, all)
	if err != nil {
		return nil, err
	}
	f[startP50] = millis(s.ToStart, 0.5)
	f[startP99] = millis(s.ToStart, 0.99)
	return f, checkEachRanOnce(s.Numbers, tb.size)
}

// steadyClock returns the clock of the store's server. Without one, the producer
// and the workers do the store's work, so it returns theirs.
func (tb *testbed) steadyClock(ctx context.Context, workers []worker) (cpuClock, error) {
	if server, ok := tb.store.(serverStore); ok {
		return serverClock(ctx, server)
	}
	clocks := []cpuClock{ownCPU}
	for _, w := range workers {
		clocks = append(clocks, w.cpu)
	}
	return sumOfClocks(clocks...), nil
}

// combined returns a worker whose status has the runs and the timed jobs of all the given ones.
func combined(workers []worker) worker {
	return func() (sum status, err error) {
		for _, w := range workers {
			s, err := w()
			if err != nil {
				return sum, err
			}
			sum.Runs += s.Runs
			sum.ToStart = append(sum.ToStart, s.ToStart...)
			sum.Numbers = append(sum.Numbers, s.Numbers...)
		}
		return sum, nil
	}
}

// checkEachRanOnce checks that the numbers of the jobs that ran have each number below n once.
func checkEachRanOnce(numbers []int, n int) error {
	runs := map[int]int{}
	for _, number := range numbers {
		runs[number]++
	}
	for number := range n {
		if runs[number] != 1 {
			return fmt.Errorf("job %d had %d runs", number, runs[number])
		}
	}
	return nil
}

// steadyLoad makes the same jobs, at the same moments, for every system.
type steadyLoad struct {
	random *rand.Rand
	keys   *rand.Zipf
	kinds  int
}

func newSteadyLoad(kinds int) steadyLoad {
	const exponent = 1.1
	random := seeded()
	return steadyLoad{random: random, keys: rand.NewZipf(random, exponent, 1, steadyKeys-1), kinds: kinds}
}

// gap returns the time until the next job. The arrivals are a Poisson process.
func (l steadyLoad) gap() time.Duration {
	return time.Duration(l.random.ExpFloat64() * float64(time.Second) / steadyRate)
}

// job returns a job that takes 15 to 25 ms. Its padding is random, so that no store gains by compressing it.
func (l steadyLoad) job(number int) bench.Job {
	padding := make([]byte, steadyPadding)
	for i := range padding {
		padding[i] = 'a' + byte(l.random.IntN(26))
	}
	return bench.Job{
		N:     number,
		Sleep: 15*time.Millisecond + time.Duration(l.random.Int64N(int64(10*time.Millisecond))),
		Pad:   string(padding),
		Key:   bench.Key(int(l.keys.Uint64())),
		Kind:  l.random.IntN(l.kinds),
	}
}

func (l steadyLoad) timedJob(number int) bench.Job {
	job := l.job(number)
	job.Since = time.Now()
	return job
}
