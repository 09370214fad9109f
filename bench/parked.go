package main

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

// The testbed's size is the number of parked jobs. The work beside them is smaller by these divisors.
const (
	parkedDrainDivisor   = 4
	parkedTrickleDivisor = 800
)

// parkedKeys is how many keys the parked jobs have. The drain has the same keys.
const parkedKeys = 100

func parkedRows(l lineup) (rows []row) {
	of := func(name, queue string) *trial {
		return l.ours(trial{name: name, measure: workBesideParked(queue), size: 1_000_000, slots: 100})
	}
	alone := of("Beside no parked job", "")
	for _, t := range []*trial{
		of("Parked jobs in the same queue", queueName),
		of("Parked jobs in another queue", queueName+"-parked"),
	} {
		compare := func(title string, u unit, m metric) row {
			return row{
				title:  t.name + ", " + title,
				unit:   u,
				ours:   series{t, m},
				theirs: []series{{alone, m}},
				versus: "no parked job",
				target: timesAtLeast(0.95),
			}
		}
		rows = append(rows,
			compare("drain", perSecond, rate),
			compare("steady CPU", microsAJob, jobCPU),
			compare("steady median wait", milliseconds, startP50),
		)
	}
	return rows
}

// workBesideParked parks jobs in a queue, unless that is "". It then measures a [steady] load, and a drain.
// One trial does both, since parking the jobs takes most of its time.
func workBesideParked(queue string) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		beside := *tb
		if queue != "" {
			if err := tb.park(ctx, queue); err != nil {
				return nil, fmt.Errorf("park the jobs: %w", err)
			}
			beside.queue = ignoringParked{tb.queue, tb.size}
		}
		beside.kinds = 1
		beside.size = max(1, tb.size/parkedTrickleDivisor)
		f, err := steady(ctx, &beside)
		if err != nil {
			return nil, err
		}
		beside.size = max(1, tb.size/parkedDrainDivisor)
		drained, err := drain(parkedKeys, false)(ctx, &beside)
		f[rate] = drained[rate]
		return f, err
	}
}

// park fills a queue with jobs, and runs each until it sleeps for a day.
func (tb *testbed) park(ctx context.Context, queue string) error {
	if err := tb.fillWith(ctx, weir.Queue(queue), parkedKeys); err != nil {
		return err
	}
	sleep := func(ctx context.Context, _ *weir.Job[bench.Job]) error { return weir.Sleep(ctx, "a day", 24*time.Hour) }
	w := weir.Worker{
		Client:      tb.client(),
		Handlers:    []weir.Handler{benchKind.Handle(sleep)},
		Queues:      []string{queue},
		Concurrency: 2000,
	}
	if err := w.Drain(ctx); err != nil {
		return err
	}
	if err := tb.checkAdded(ctx); err != nil {
		return err
	}
	// Autovacuum would otherwise clean up after the parking in the middle of the measure.
	if p, isPostgres := tb.store.(postgresServer); isPostgres {
		if err := p.Exec("VACUUM"); err != nil {
			return err
		}
	}
	return tb.store.settle()
}

// ignoringParked is a queue whose counts leave out its parked jobs.
type ignoringParked struct {
	queue
	parked int
}

func (q ignoringParked) Count(ctx context.Context) (bench.Counts, error) {
	counts, err := q.queue.Count(ctx)
	counts.Unfinished -= q.parked
	return counts, err
}
