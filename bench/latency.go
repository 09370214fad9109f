package main

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/cli/bench"
)

// The waits of timed jobs, in milliseconds.
const (
	startP50    metric = "start p50"
	startP99    metric = "start p99"
	startMax    metric = "start max"
	recordedP50 metric = "recorded p50"
	recordedP99 metric = "recorded p99"
)

// startLatency times jobs on an idle queue, from before the enqueue call.
func startLatency(on host) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		return tb.timeWaits(ctx, on, func() error {
			return tb.stream(ctx, tb.size, 20*time.Millisecond, func(int) bench.Job { return timed(time.Now()) })
		})
	}
}

// lateness times jobs that are due 1 to 3 s ahead, from when they are due.
func lateness(ctx context.Context, tb *testbed) (figures, error) {
	return tb.timeWaits(ctx, inProcess, func() error {
		jobs := make([]bench.Job, tb.size)
		random := seeded()
		for i := range jobs {
			jobs[i] = timed(time.Now().Add(time.Second + time.Duration(random.Int64N(int64(2*time.Second)))))
			jobs[i].Due = jobs[i].Since
		}
		return tb.Add(ctx, jobs...)
	})
}

// timeWaits measures the waits of the timed jobs that add enqueues, which must be as many as the
// testbed's size. The worker first runs one other job, to prove that it is up.
func (tb *testbed) timeWaits(ctx context.Context, on host, add func() error) (f figures, err error) {
	err = on(ctx, tb, workerConfig{Slots: tb.slots}, func(w worker) error {
		if err := tb.warmUp(ctx, w); err != nil {
			return err
		}
		if err := add(); err != nil {
			return err
		}
		s, err := w.await(ran(1 + tb.size))
		f = startFigures(s)
		return err
	})
	return f, err
}

func (tb *testbed) warmUp(ctx context.Context, w worker) error {
	if err := tb.Add(ctx, bench.Plain()); err != nil {
		return err
	}
	_, err := w.await(ran(1))
	return err
}

// slowMix times the fast jobs among 500 a second, of which a fifth sleep for
// 1 s. On average those fill 100 slots.
func slowMix(noPrefetch bool) measure {
	return func(ctx context.Context, tb *testbed) (f figures, err error) {
		fast := 0
		random := seeded()
		next := func(int) bench.Job {
			job := timed(time.Now())
			if fast > 0 && random.IntN(5) == 0 {
				job.Sleep = time.Second
				job.Since = time.Time{}
			} else {
				fast++
			}
			return job
		}
		err = inProcess(ctx, tb, workerConfig{Slots: tb.slots, NoPrefetch: noPrefetch}, func(w worker) error {
			if err := tb.warmUp(ctx, w); err != nil {
				return err
			}
			if err := tb.stream(ctx, tb.size, 2*time.Millisecond, next); err != nil {
				return err
			}
			s, err := w.await(func(s status) bool { return len(s.ToRecorded) >= fast })
			f = startFigures(s)
			f[recordedP50] = millis(s.ToRecorded, 0.5)
			f[recordedP99] = millis(s.ToRecorded, 0.99)
			return err
		})
		return f, err
	}
}

// stream adds n jobs one by one, the given gap apart on average. The gaps vary,
// or they could fall in step with a system's polling.
func (tb *testbed) stream(ctx context.Context, n int, gap time.Duration, job func(i int) bench.Job) error {
	random := seeded()
	nextGap := func() time.Duration { return gap/2 + time.Duration(random.Int64N(int64(gap))) }
	return tb.streamWithGaps(ctx, n, nextGap, job)
}

// streamWithGaps adds n jobs one by one. A slow call does not hold back
// the next, or it would hide the waits of the jobs behind it.
func (tb *testbed) streamWithGaps(ctx context.Context, n int, gap func() time.Duration, job func(int) bench.Job) error {
	g, adding := errgroup.WithContext(ctx)
	at := time.Now()
	for i := 0; i < n && adding.Err() == nil; i++ {
		at = at.Add(gap())
		time.Sleep(time.Until(at))
		j := job(i)
		g.Go(func() error { return tb.Add(adding, j) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// timed returns a job whose wait is measured from the given time.
func timed(since time.Time) bench.Job {
	job := bench.Plain()
	job.Since = since
	return job
}

// seeded gives every system the same load.
func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 1)) }

func startFigures(s status) figures {
	return figures{startP50: millis(s.ToStart, 0.5), startP99: millis(s.ToStart, 0.99), startMax: millis(s.ToStart, 1)}
}

func millis(waits []time.Duration, q float64) float64 { return quantile(waits, q).Seconds() * 1000 }
