package main

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

// This file lets the workloads of groups and steps use weir's own API, which the peers do not share.

// benchKind is the kind of the jobs that a [weirQueue] adds.
var benchKind = weir.Define[bench.Job](queueName)

// handler is what a job does before it counts as run.
type handler func(ctx context.Context, job *weir.Job[bench.Job]) error

// handledQueue is a weirQueue whose workers have a handler.
type handledQueue struct {
	weirQueue
	client *weir.Client // of its workers
	handle handler
}

func (q handledQueue) Work(ctx context.Context, w bench.Work) error {
	run := func(ctx context.Context, job *weir.Job[bench.Job]) error {
		if err := q.handle(ctx, job); err != nil {
			return err
		}
		w.Run(job.Args)
		return nil
	}
	worker := weir.Worker{
		Client:      q.client,
		Concurrency: w.Slots,
		Handlers:    []weir.Handler{benchKind.Handle(run)},
	}
	return worker.Run(ctx)
}

// handledBy returns a copy of a testbed of weir's, whose workers in this process have a handler.
func (tb *testbed) handledBy(h handler) *testbed {
	handled := *tb
	handled.queue = handledQueue{tb.queue.(weirQueue), tb.client(), h}
	return &handled
}

// fillWith is [testbed.fill] for plain jobs that have an option.
func (tb *testbed) fillWith(ctx context.Context, option weir.Option, keys int) error {
	client := tb.client()
	kind := weir.Define[bench.Job](queueName, option)
	for batch := range bench.Backlog(bench.Plain(), tb.size, keys) {
		specs := make([]weir.Spec, len(batch))
		for i, job := range batch {
			specs[i] = kind.Spec(job, weir.Key(job.Key))
		}
		if _, err := client.Enqueue(ctx, specs...); err != nil {
			return err
		}
	}
	return nil
}
