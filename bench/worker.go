package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/cli/bench"
)

const (
	pollEvery = 5 * time.Millisecond
	// stuckAfter is how long a worker may run nothing before its trial fails.
	stuckAfter = time.Minute
)

// workerConfig describes a worker.
type workerConfig struct {
	Slots      int
	NoPrefetch bool
	Kinds      int
	Results    bool   // each job sets a result; only weir can
	Serve      string // serveWeir or serveEmpty makes the process an HTTP server instead of a worker
}

// status is what a worker has done so far.
type status struct {
	Runs       int
	ToStart    []time.Duration // for each timed job, the wait until it started
	ToRecorded []time.Duration // for each timed job, the wait until its success was stored
	Numbers    []int           // for each timed job, its N
	Spans      []span          // the runs of traced jobs
	Address    string          // set only by a server

	// These are set only for a worker in a process of its own.
	Group int // the process group that it leads
	Usage usage
}

// span is one run of a handler. End is zero while it lasts.
type span struct {
	Key        string
	Start, End time.Time
}

// worker returns the status of a running worker, or an error once the worker has stopped.
type worker func() (status, error)

// host runs a worker for as long as f takes. [inProcess] and [ownProcess] are the two.
type host func(ctx context.Context, tb *testbed, c workerConfig, f func(worker) error) error

// inProcess runs the worker in this process.
func inProcess(ctx context.Context, tb *testbed, c workerConfig, f func(worker) error) error {
	if c.Results {
		tb = tb.handledBy(setResult)
	}
	var p probe
	work := bench.Work{Slots: c.Slots, NoPrefetch: c.NoPrefetch, Kinds: c.Kinds, Run: p.run, Succeeded: p.succeeded}
	return working(ctx, tb, work, func(ctx context.Context) error {
		return f(func() (status, error) { return p.status(), context.Cause(ctx) })
	})
}

// working runs w for as long as f takes. If w stops first, f's context ends.
func working(ctx context.Context, q queue, w bench.Work, f func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	stopped := make(chan error)
	go func() {
		err := q.Work(ctx, w)
		stop(errors.New("the worker stopped"))
		stopped <- err
	}()
	err := f(ctx)
	stop(nil)
	return errors.Join(err, <-stopped)
}

// await returns the first status that meets the condition.
func (w worker) await(condition func(status) bool) (status, error) {
	runs := 0
	movedAt := time.Now()
	for {
		s, err := w()
		switch {
		case err != nil || condition(s):
			return s, err
		case s.Runs != runs:
			runs = s.Runs
			movedAt = time.Now()
		case time.Since(movedAt) > stuckAfter:
			return s, fmt.Errorf("the worker is stuck after %d runs", runs)
		}
		time.Sleep(pollEvery)
	}
}

// ran returns the condition that a worker has made at least n runs.
func ran(n int) func(status) bool { return func(s status) bool { return s.Runs >= n } }

// probe is the handler of every workload: a job's payload says what to do.
type probe struct {
	runs  atomic.Int64
	timed atomic.Bool // whether any timed job has run; until then, succeeded takes no lock

	mu                  sync.Mutex
	since               map[int64]time.Time
	toStart, toRecorded []time.Duration
	numbers             []int
	spans               []span
}

func (p *probe) run(job bench.Job) {
	if !job.Since.IsZero() {
		p.started(job, time.Since(job.Since))
	}
	if job.Trace {
		defer p.trace(job.Key)()
	}
	time.Sleep(job.Sleep)
	p.runs.Add(1)
}

func (p *probe) trace(key string) (end func()) {
	start := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	i := len(p.spans)
	p.spans = append(p.spans, span{Key: key, Start: start})
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.spans[i].End = time.Now()
	}
}

func (p *probe) started(job bench.Job, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.timed.Swap(true) {
		p.since = map[int64]time.Time{}
	}
	p.since[job.ID] = job.Since
	p.toStart = append(p.toStart, wait)
	p.numbers = append(p.numbers, job.N)
}

func (p *probe) succeeded(id int64) {
	if !p.timed.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if since, ok := p.since[id]; ok {
		p.toRecorded = append(p.toRecorded, time.Since(since))
	}
}

func (p *probe) status() status {
	p.mu.Lock()
	defer p.mu.Unlock()
	return status{
		Runs:       int(p.runs.Load()),
		ToStart:    slices.Clone(p.toStart),
		ToRecorded: slices.Clone(p.toRecorded),
		Numbers:    slices.Clone(p.numbers),
		Spans:      slices.Clone(p.spans),
	}
}
