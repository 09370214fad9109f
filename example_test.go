package weir_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/store/memory"
)

// A key with one job does not wait for another key's backlog.
func Example() {
	ctx := context.Background()
	q := weir.New(memory.New(), nil) // or sqlite.Open(ctx, "jobs.db")
	greet := weir.Define[string]("greet")

	for _, name := range []string{"Ada", "Alan", "Alonzo"} {
		greet.Enqueue(ctx, q, name, weir.Key("big tenant"))
	}
	greet.Enqueue(ctx, q, "Grace", weir.Key("small tenant"))

	w := weir.Worker{Client: q, Concurrency: 1, Handlers: []weir.Handler{
		greet.Handle(func(_ context.Context, job *weir.Job[string]) error {
			fmt.Println("hello,", job.Args)
			return nil
		}),
	}}
	if err := w.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// hello, Ada
	// hello, Grace
	// hello, Alan
	// hello, Alonzo
}

func ExampleClient_SetKey() {
	ctx := context.Background()
	q := weir.New(memory.New(), nil)
	tick := weir.Define[int]("tick")

	var specs []weir.Spec
	for i := range 6 {
		specs = append(specs, tick.Spec(i, weir.Key("A")), tick.Spec(i, weir.Key("b")))
	}
	q.Enqueue(ctx, specs...)
	q.SetKey(ctx, "tick", "A", weir.KeySettings{Weight: 3})
	q.SetQueue(ctx, "tick", weir.QueueSettings{Share: weir.ShareJobs}) // By default, weights divide worker time.

	w := weir.Worker{Client: q, Concurrency: 1, Handlers: []weir.Handler{
		tick.Handle(func(_ context.Context, job *weir.Job[int]) error {
			fmt.Print(job.Key)
			return nil
		}),
	}}
	w.Drain(ctx)
	// Output: AbAAAbAAbbbb
}

// A long task saves its place, reports its progress and leaves a result.
func ExampleResult() {
	ctx := context.Background()
	q := weir.New(memory.New(), nil)
	sum := weir.Define[[]int]("sum")

	handler := sum.Handle(func(ctx context.Context, job *weir.Job[[]int]) error {
		var place struct{ Next, Total int }
		if _, err := job.Restore(&place); err != nil {
			return err
		}
		for place.Next < len(job.Args) {
			place.Total += job.Args[place.Next]
			place.Next++
			job.Report(weir.Progress{Done: int64(place.Next), Total: int64(len(job.Args))})
			if err := job.Checkpoint(ctx, place); err != nil {
				return err
			}
		}
		return job.SetResult(place.Total)
	})

	receipt, _ := sum.Enqueue(ctx, q, []int{1, 2, 3})
	w := weir.Worker{Client: q, Handlers: []weir.Handler{handler}}
	w.Drain(ctx) // usually in another process

	fmt.Println(weir.Result[int](ctx, q, receipt.ID))
	// Output: 6 <nil>
}
