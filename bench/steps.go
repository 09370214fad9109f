package main

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

// stepSlots is the concurrency of DBOS, and of weir in the first row.
const stepSlots = 200

func stepRows(l lineup) []row {
	same := l.ours(trial{name: "Three steps, 200 slots", measure: drainSteps, size: 50_000, slots: stepSlots})

	// A job waits for each step's commit, so it needs more slots than a plain one to keep the store busy.
	wider := *l.weir
	wider.slots = []int{stepSlots, 1000, 5000}
	best := &trial{name: "Three steps, best slots", system: &wider, measure: drainSteps, size: 100_000, tuned: true}

	var peers []*trial
	if l.stepPeer != nil {
		peer := trial{name: "Three steps", system: l.stepPeer, measure: drainDBOS, size: 5000, slots: stepSlots}
		peers = append(peers, &peer)
	}
	rows := []row{rateRow(same, peers), rateRow(best, peers)}
	for i := range rows {
		if peers != nil {
			rows[i].target = timesAtLeast(20)
		}
	}
	return rows
}

func drainSteps(ctx context.Context, tb *testbed) (figures, error) {
	if err := tb.backlog(ctx, bench.Plain(), 1); err != nil {
		return nil, err
	}
	return tb.handledBy(threeSteps).timeDrain(ctx, false)
}

func threeSteps(ctx context.Context, job *weir.Job[bench.Job]) error {
	for _, name := range []string{"first", "second", "third"} {
		if _, err := weir.Step(ctx, name, func(context.Context) (int, error) { return job.Args.N, nil }); err != nil {
			return err
		}
	}
	return nil
}
