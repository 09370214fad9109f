package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

// tenant is a key with a backlog that outlasts its trial.
type tenant struct {
	key       string
	settings  weir.KeySettings
	job       time.Duration
	perSecond int // jobs to add, for each second of the trial
}

// trace is what the handlers of some processes did in a span of time.
type trace struct {
	spans    []span
	from, to time.Time
}

// observe runs the tenants' jobs in three processes, which share the testbed's slots, for its size in seconds.
func (tb *testbed) observe(ctx context.Context, settings weir.QueueSettings, tenants ...tenant) (t trace, err error) {
	q := tb.queue.(weirQueue)
	err = errors.Join(q.SetPaused(ctx, true), q.Set(ctx, settings))
	for _, each := range tenants {
		err = errors.Join(err, q.SetKey(ctx, each.key, each.settings))
	}
	if err != nil {
		return t, err
	}
	return tb.trace(ctx, func(paused bool) error { return q.SetPaused(ctx, paused) }, tenants)
}

// trace is observe for queues that have their settings, and are paused. It spreads each backlog over the kinds.
func (tb *testbed) trace(ctx context.Context, setPaused func(bool) error, tenants []tenant) (t trace, err error) {
	for _, each := range tenants {
		jobs := make([]bench.Job, each.perSecond*(tb.size+1))
		for i := range jobs {
			jobs[i] = bench.Job{Key: each.key, Sleep: each.job, Trace: true, Kind: i % max(1, tb.kinds)}
		}
		err = errors.Join(err, tb.Add(ctx, jobs...))
	}
	if err = errors.Join(err, tb.store.settle()); err != nil {
		return t, err
	}
	err = tb.withFleet(ctx, []int{(tb.slots + 2) / 3, (tb.slots + 1) / 3, tb.slots / 3}, nil, func(all []worker) error {
		err := setPaused(false)
		t.from = time.Now()
		time.Sleep(time.Duration(tb.size) * time.Second)
		t.to = time.Now()
		for _, w := range all {
			s, statusErr := w()
			t.spans = append(t.spans, s.Spans...)
			err = errors.Join(err, statusErr)
		}
		return errors.Join(err, setPaused(true))
	})
	t.spans = slices.DeleteFunc(t.spans, func(s span) bool { return s.Start.After(t.to) })
	for i, s := range t.spans {
		if s.End.IsZero() || s.End.After(t.to) {
			t.spans[i].End = t.to
		}
	}
	slices.SortFunc(t.spans, func(a, b span) int { return a.Start.Compare(b.Start) })
	return t, err
}

func (t trace) of(key string) trace {
	t.spans = slices.DeleteFunc(slices.Clone(t.spans), func(s span) bool { return s.Key != key })
	return t
}

func (t trace) seconds() float64 { return t.to.Sub(t.from).Seconds() }

// meanRunning is how many handlers ran at once, on average.
func (t trace) meanRunning() (n float64) {
	for _, s := range t.spans {
		n += s.End.Sub(s.Start).Seconds() / t.seconds()
	}
	return n
}

func (t trace) mostRunning() (most int) {
	var ends []time.Time
	for _, s := range t.spans {
		ends = append(slices.DeleteFunc(ends, func(end time.Time) bool { return !end.After(s.Start) }), s.End)
		most = max(most, len(ends))
	}
	return most
}

func (t trace) mostInASecond() (most int) {
	from := 0
	for i, s := range t.spans {
		for s.Start.Sub(t.spans[from].Start) >= time.Second {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

// bound is a limit on one key, or on the queue if key is "". A rate has a burst of 1.
type bound struct {
	key                    string
	concurrency, perSecond int
	job                    time.Duration
}

func (b bound) String() string {
	if b.concurrency > 0 {
		return fmt.Sprintf("concurrency %d, %v jobs", b.concurrency, b.job)
	}
	return fmt.Sprintf("rate %d/s", b.perSecond)
}

func (b bound) peak() metric { return metric(b.String() + " peak") }
func (b bound) used() metric { return metric(b.String() + " used") }

func (b bound) startsPerSecond() int {
	return cmp.Or(b.perSecond, b.concurrency*int(time.Second/b.job))
}

// record adds to f the peak of some runs that were under the bound, and how much of it they used.
func (b bound) record(f figures, t trace) {
	if b.concurrency > 0 {
		f[b.peak()] = float64(t.mostRunning())
		f[b.used()] = 100 * t.meanRunning() / float64(b.concurrency)
	} else {
		f[b.peak()] = float64(t.mostInASecond())
		f[b.used()] = 100 * float64(len(t.spans)) / t.seconds() / float64(b.perSecond)
	}
}

// limits measures the peaks under some limits, and how much of each limit was used.
// With flood, it adds a key under no limit, whose jobs take 5 ms.
func limits(flood bool, bounds ...bound) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		var settings weir.QueueSettings
		var tenants []tenant
		for _, b := range bounds {
			each := tenant{key: b.key, job: b.job, perSecond: b.startsPerSecond()}
			rate := weir.Rate{Count: b.perSecond}
			if b.key == "" {
				settings.Concurrency = b.concurrency
				settings.Rate = rate
			} else {
				each.settings = weir.KeySettings{Concurrency: b.concurrency, Rate: rate}
			}
			tenants = append(tenants, each)
		}
		if flood {
			tenants = append(tenants, tenant{key: "flood", job: 5 * time.Millisecond, perSecond: 200 * tb.slots})
		}

		all, err := tb.observe(ctx, settings, tenants...)
		f := figures{}
		for _, b := range bounds {
			b.record(f, all.of(b.key))
		}
		return f, err
	}
}

// boundRows returns the rows of a trial that records some bounds. Each should be used to leastUsed percent.
func boundRows(t *trial, leastUsed float64, bounds ...bound) (rows []row) {
	for _, b := range bounds {
		peak := row{
			title:  fmt.Sprintf("%s, %v, peak", t.name, b),
			unit:   unit{name: "at once"},
			ours:   series{t, b.peak()},
			target: between(1, float64(b.concurrency)),
		}
		if b.perSecond > 0 {
			peak.unit = unit{name: "in a second"}
			peak.target = between(1, float64(b.perSecond+1))
		}
		used := row{
			title:  fmt.Sprintf("%s, %v, used", t.name, b),
			unit:   percent,
			ours:   series{t, b.used()},
			target: between(leastUsed, 100),
		}
		rows = append(rows, peak, used)
	}
	return rows
}

func limitRows(l lineup) (rows []row) {
	add := func(name string, flood bool, bounds ...bound) {
		t := l.ours(trial{name: name, measure: limits(flood, bounds...), size: 10, unit: "second", slots: 30})
		rows = append(rows, boundRows(t, 95, bounds...)...)
	}
	const quick, usual = 5 * time.Millisecond, 100 * time.Millisecond
	keys := []bound{
		{key: "a", concurrency: 5, job: time.Second},
		{key: "b", concurrency: 5, job: usual},
		{key: "c", perSecond: 10, job: quick},
		{key: "d", perSecond: 100, job: quick},
	}
	add("Key", false, keys...)
	add("Key beside a flood", true, keys...)
	add("Queue", false, bound{concurrency: 10, job: usual})
	add("Queue", false, bound{perSecond: 500, job: quick})
	return rows
}

// looseRows compare drains under limits that hold no job back with the same drain under no limit.
func looseRows(l lineup) (rows []row) {
	const (
		keys        = 10
		slots       = 100
		concurrency = 10 * slots
	)
	of := func(name string, queue weir.QueueSettings, firstKey weir.KeySettings) *trial {
		drainUnder := func(ctx context.Context, tb *testbed) (figures, error) {
			q := tb.queue.(weirQueue)
			if err := errors.Join(q.Set(ctx, queue), q.SetKey(ctx, bench.Key(0), firstKey)); err != nil {
				return nil, err
			}
			return drain(keys, false)(ctx, tb)
		}
		return l.ours(trial{name: "Drain, 10 keys, " + name, measure: drainUnder, size: 100_000, slots: slots})
	}
	unlimited := of("no limit", weir.QueueSettings{}, weir.KeySettings{})
	// This is the highest rate that weir accepts. A drain can be faster, so the burst covers the whole backlog.
	highest := weir.Rate{Count: 100_000, Burst: 1_000_000}
	for _, t := range []*trial{
		of("key concurrency 1,000", weir.QueueSettings{KeyConcurrency: concurrency}, weir.KeySettings{}),
		of("queue concurrency 1,000", weir.QueueSettings{Concurrency: concurrency}, weir.KeySettings{}),
		of("queue rate 100,000/s", weir.QueueSettings{Rate: highest}, weir.KeySettings{}),
		of("concurrency 1,000 on one key", weir.QueueSettings{}, weir.KeySettings{Concurrency: concurrency}),
	} {
		r := rateRow(t, []*trial{unlimited})
		r.versus = "no limit"
		r.target = timesAtLeast(0.5)
		rows = append(rows, r)
	}
	return rows
}

// limitedRows measure the cost of a limit that binds on every key.
func limitedRows(l lineup) (rows []row) {
	of := func(name string, settings weir.QueueSettings) row {
		drainUnder := func(ctx context.Context, tb *testbed) (figures, error) {
			if err := tb.queue.(weirQueue).Set(ctx, settings); err != nil {
				return nil, err
			}
			return drain(1000, false)(ctx, tb)
		}
		return rateRow(l.ours(trial{name: "Drain, 1,000 keys, " + name, measure: drainUnder, size: 20_000, slots: 100}), nil)
	}
	return []row{
		of("ordered", weir.QueueSettings{Ordered: new(true)}),
	}
}
