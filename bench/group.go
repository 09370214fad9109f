package main

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

const groupName = "all"

func groupRows(l lineup) (rows []row) {
	for _, load := range []struct {
		name    string
		size    int
		results bool
	}{{"Group", 1_000_000, false}, {"Group with results", 250_000, true}} {
		of := func(name string, m measure) *trial {
			return l.ours(trial{name: name, measure: m, size: load.size, slots: 100})
		}
		group := of(load.name, drainGroup(load.results))
		plain := of(load.name+", as plain jobs", drainUngrouped(load.results))
		compare := func(title string, u unit, m metric, t target) row {
			return row{
				title:  load.name + ", " + title,
				unit:   u,
				ours:   series{group, m},
				theirs: []series{{plain, m}},
				versus: "plain jobs",
				target: t,
			}
		}
		rows = append(rows,
			compare("drain", perSecond, rate, timesAtLeast(0.5)),
			compare("worker's peak RSS", megabytes, peakRSS, under(100)),
		)
	}
	return rows
}

func setResult(_ context.Context, job *weir.Job[bench.Job]) error { return job.SetResult(job.Args.N) }

// drainGroup times a group from before it is closed until its final job starts.
func drainGroup(results bool) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		if err := tb.fillWith(ctx, weir.Group(groupName), 1); err != nil {
			return nil, err
		}
		if err := tb.store.settle(); err != nil {
			return nil, err
		}
		groups := tb.client().Groups(bench.Key(0))
		began := time.Now()
		if err := groups.Close(ctx, groupName, benchKind.Spec(bench.Plain())); err != nil {
			return nil, err
		}
		f, err := tb.timeProcess(ctx, began, results, func(w worker) (status, error) { return w.await(ran(tb.size + 1)) })
		if err != nil {
			return nil, err
		}
		return f, tb.checkGroup(ctx, groups, results)
	}
}

// drainUngrouped times the jobs of [drainGroup] without their group.
func drainUngrouped(results bool) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		if err := tb.backlog(ctx, bench.Plain(), 1); err != nil {
			return nil, err
		}
		return tb.timeProcess(ctx, time.Now(), results, func(w worker) (status, error) { return tb.drained(ctx, w) })
	}
}

// timeProcess runs a worker process until await returns, and gives its rate since began and its peak memory.
func (tb *testbed) timeProcess(
	ctx context.Context, began time.Time, results bool, await func(worker) (status, error),
) (f figures, err error) {
	err = ownProcess(ctx, tb, workerConfig{Slots: tb.slots, Results: results}, func(w worker) error {
		s, err := await(w)
		f = figures{rate: bench.Rate(tb.size, time.Since(began)), peakRSS: float64(s.Usage.PeakRSS) / 1e6}
		return err
	})
	return f, err
}

// checkGroup checks that the group has counted every member, and kept every result.
func (tb *testbed) checkGroup(ctx context.Context, groups weir.Groups, results bool) error {
	g, err := groups.Get(ctx, groupName)
	if err != nil {
		return err
	}
	if !g.Done || g.Total != tb.size || g.Succeeded != tb.size {
		return fmt.Errorf("a group of %d members ended as %+v", tb.size, *g)
	}
	kept := 0
	for _, err := range groups.Endings(ctx, groupName) {
		if err != nil {
			return err
		}
		kept++
	}
	if results && kept != tb.size {
		return fmt.Errorf("%d members had results, but the group has kept %d", tb.size, kept)
	}
	return nil
}
