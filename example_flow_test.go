package weir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/store/memory"
)

var silent = slog.New(slog.DiscardHandler)

func drain(ctx context.Context, q *weir.Client, handlers ...weir.Handler) {
	w := weir.Worker{Client: q, Handlers: handlers}
	if err := w.Drain(ctx); err != nil {
		log.Fatal(err)
	}
}

var (
	resize  = weir.Define[string]("resize")
	publish = weir.Define[string]("publish")
)

func addAlbum(ctx context.Context, q *weir.Client, tenant, album string, photos []string) error {
	for _, photo := range photos {
		if _, err := resize.Enqueue(ctx, q, photo, weir.Key(tenant), weir.Group(album)); err != nil {
			return err
		}
	}
	return q.Groups(tenant).Close(ctx, album, publish.Spec(album))
}

var publisher = publish.Handle(func(ctx context.Context, job *weir.Job[string]) error {
	fmt.Println(job.FinalOf.Succeeded, "of", job.FinalOf.Total, "photos are ready")
	for member, err := range job.Members(ctx) {
		if err != nil {
			return err
		}
		fmt.Println("job", member.ID, member.State, member.Error)
	}
	return nil
})

// A group's final job runs once all of its members have ended.
func ExampleGroups() {
	ctx := context.Background()
	q := weir.New(memory.New(), &weir.Config{Logger: silent})
	if err := addAlbum(ctx, q, "acme", "summer", []string{"a.jpg", "b.txt", "c.jpg"}); err != nil {
		log.Fatal(err)
	}
	drain(ctx, q, publisher, resize.Handle(func(_ context.Context, job *weir.Job[string]) error {
		if !strings.HasSuffix(job.Args, ".jpg") {
			return weir.Permanent(errors.New("it is no photo"))
		}
		return nil
	}))
	// Output:
	// 2 of 3 photos are ready
	// job 2 failed it is no photo
}

var (
	fetch = weir.Define[string]("fetch")
	merge = weir.Define[string]("merge")
)

func addReport(ctx context.Context, q *weir.Client) ([]weir.Receipt, error) {
	return q.Enqueue(ctx,
		fetch.Spec("sales", weir.Label("sales")),
		fetch.Spec("costs", weir.Label("costs")),
		merge.Spec("report", weir.AfterLabel("sales", "costs")),
	)
}

var merger = merge.Handle(func(ctx context.Context, job *weir.Job[string]) error {
	parts, err := job.Dependencies(ctx)
	if err != nil {
		return err
	}
	var sales, costs int
	if err := errors.Join(parts[0].Decode(&sales), parts[1].Decode(&costs)); err != nil {
		return err
	}
	return job.SetResult(sales - costs)
})

// A job waits for two others of the same call, and reads their results.
func ExampleAfterLabel() {
	ctx := context.Background()
	q := weir.New(memory.New(), nil)
	receipts, err := addReport(ctx, q)
	if err != nil {
		log.Fatal(err)
	}
	drain(ctx, q, merger, fetch.Handle(func(_ context.Context, job *weir.Job[string]) error {
		return job.SetResult(map[string]int{"sales": 70, "costs": 28}[job.Args])
	}))
	fmt.Println(weir.Result[int](ctx, q, receipts[2].ID))
	// Output: 42 <nil>
}

var (
	alert   = weir.Define[string]("alert")
	thank   = weir.Define[string]("thank")
	invoice = weir.Define[string]("invoice", weir.OnFailure(alert.Spec("an invoice was not sent")))
)

var invoicer = invoice.Handle(func(ctx context.Context, job *weir.Job[string]) error {
	if err := send(ctx, job.Args); err != nil {
		return err
	}
	return job.Then(thank.Spec(job.Args))
})

var alerter = alert.Handle(func(_ context.Context, job *weir.Job[string]) error {
	fmt.Printf("%s: job %d %s: %s\n", job.Args, job.Failure.ID, job.Failure.State, job.Failure.Error)
	return nil
})

func send(_ context.Context, address string) error {
	if !strings.Contains(address, "@") {
		return weir.Permanent(errors.New("no such address"))
	}
	return nil
}

// One job follows a success, and another a failure.
func ExampleOnFailure() {
	ctx := context.Background()
	q := weir.New(memory.New(), &weir.Config{Logger: silent})
	thanker := thank.Handle(func(_ context.Context, job *weir.Job[string]) error {
		fmt.Println("thank you,", job.Args)
		return nil
	})
	for _, address := range []string{"nobody", "ada@example.com"} {
		if _, err := invoice.Enqueue(ctx, q, address); err != nil {
			log.Fatal(err)
		}
		drain(ctx, q, invoicer, alerter, thanker)
	}
	// Output:
	// an invoice was not sent: job 1 failed: no such address
	// thank you, ada@example.com
}

var (
	purchase = weir.Define[string]("purchase")
	ship     = weir.Define[string]("ship")
)

const coolOff = 10 * time.Millisecond

func charge(_ context.Context, item string) (string, error) {
	fmt.Println("charging for", item)
	return "receipt 7", nil
}

var purchaser = purchase.Handle(func(ctx context.Context, job *weir.Job[string]) error {
	receipt, err := weir.Step(ctx, "charge", func(ctx context.Context) (string, error) {
		return charge(ctx, job.Args)
	})
	if err != nil {
		return err
	}
	approved, err := weir.Receive[bool](ctx, "approval", 72*time.Hour)
	if err != nil || !approved {
		return err
	}
	if err := weir.Sleep(ctx, "cool-off", coolOff); err != nil {
		return err
	}
	label, err := weir.Call[string](ctx, "ship", ship.Spec(receipt))
	if err != nil {
		return err
	}
	return job.SetResult(label)
})

// The handler runs four times, and charges once.
func ExampleStep() {
	ctx := context.Background()
	q := weir.New(memory.New(), nil)
	shipper := ship.Handle(func(_ context.Context, job *weir.Job[string]) error {
		return job.SetResult("label for " + job.Args)
	})
	placed, err := purchase.Enqueue(ctx, q, "a teapot")
	if err != nil {
		log.Fatal(err)
	}
	drain(ctx, q, purchaser, shipper)

	if err := q.Signal(ctx, placed.ID, "approval", true); err != nil {
		log.Fatal(err)
	}
	drain(ctx, q, purchaser, shipper)
	fmt.Println(weir.Result[string](ctx, q, placed.ID))
	// Output:
	// charging for a teapot
	// label for receipt 7 <nil>
}
