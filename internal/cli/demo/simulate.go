package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/timing"
	"github.com/weir/weir/store/sqlite"
)

// task is the payload of every made-up job.
type task struct {
	Event string `json:"event"`
	User  int    `json:"user"`
}

var (
	webhook = weir.Define[task]("webhook", weir.Queue("webhooks"), weir.Attempts(4), weir.Backoff(5*time.Second))
	email   = weir.Define[task]("email", weir.Attempts(3))
	export  = weir.Define[task]("export", weir.Queue("exports"))
	invoice = weir.Define[task]("invoice", weir.Queue("invoices")) // which no worker serves

	tenants = []string{"alder", "birch", "cedar", "hazel", "larch", "maple", "rowan", "willow"}
)

// These tenants play special roles.
const (
	paying   = "alder" // has a higher weight
	flooding = "maple" // adds huge batches
	failing  = "cedar" // has an endpoint that is often down
	limited  = "hazel" // has a rate limit and a backlog limit

	anyTenant = "" // makes randomJobs pick a tenant for each job
)

// Simulate keeps a made-up workload running in a temporary store until show returns. The workload has
// steady tenants, a tenant that floods its queue, a tenant whose jobs fail, and workers that lose their connection.
func Simulate(ctx context.Context, show func(context.Context, weir.Store) error) (err error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return fmt.Errorf("make a temporary store: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "jobs.db")
	db, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	q := quietClient(db)
	if err := setUp(ctx, q); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer stop()
		return show(ctx, db)
	})
	g.Go(func() error { return produce(ctx, q) })
	g.Go(func() error { return runDisconnectingWorkers(ctx, path) })
	for _, w := range []weir.Worker{
		{Name: "web-1", Concurrency: 12, Handlers: []weir.Handler{webhook.Handle(deliver)}},
		{Name: "web-2", Concurrency: 12, Handlers: []weir.Handler{webhook.Handle(deliver)}},
		{Name: "mail-1", Concurrency: 8, Handlers: []weir.Handler{email.Handle(send)}},
		{Name: "batch-1", Concurrency: 4, Handlers: []weir.Handler{export.Handle(writeRows)}},
	} {
		w.Client = q
		w.Grace = -1
		g.Go(func() error { return w.Run(ctx) })
	}
	return g.Wait()
}

func quietClient(s weir.Store) *weir.Client {
	return weir.New(s, &weir.Config{Logger: slog.New(slog.DiscardHandler)})
}

// setUp adds the workload's first jobs, its settings and its schedules.
func setUp(ctx context.Context, q *weir.Client) error {
	retention := weir.QueueSettings{Keep: 10 * time.Minute, KeepFailed: time.Hour}
	schedule := func(name, cron, zone string, job weir.Spec) error {
		_, err := q.SetSchedule(ctx, weir.Schedule{Name: name, Cron: cron, Zone: zone, Job: job})
		return err
	}
	_, err := q.Enqueue(ctx, randomJobs(invoice, anyTenant, 12)...)
	return errors.Join(
		err,
		q.SetQueue(ctx, "webhooks", retention),
		q.SetQueue(ctx, "email", retention),
		q.SetKey(ctx, "webhooks", paying, weir.KeySettings{Weight: 3}),
		q.SetKey(ctx, "webhooks", limited, weir.KeySettings{Rate: weir.Rate{Count: 12}, MaxBacklog: 500}),
		schedule("usage", "@every 20s", "", randomJob(export, paying)),
		schedule("digest:birch", "30 7 * * mon-fri", "Europe/Paris", randomJob(email, "birch")),
		schedule("nightly:rowan", "0 3 * * *", "Asia/Tokyo", randomJob(export, "rowan")),
	)
}

func randomJob(kind weir.Kind[task], tenant string) weir.Spec {
	if tenant == anyTenant {
		tenant = tenants[rand.N(len(tenants))]
	}
	events := []string{"order.created", "order.paid", "user.updated"}
	payload := task{Event: events[rand.N(len(events))], User: 1000 + rand.N(9000)}
	return kind.Spec(payload, weir.Key(tenant))
}

func randomJobs(kind weir.Kind[task], tenant string, n int) (jobs []weir.Spec) {
	for range n {
		jobs = append(jobs, randomJob(kind, tenant))
	}
	return jobs
}

const ticksPerSecond = 10

// produce adds jobs at every tick until ctx ends. It drops the batches that a full backlog refuses.
func produce(ctx context.Context, q *weir.Client) error {
	for tick := 0; timing.Sleep(ctx, time.Second/ticksPerSecond) == nil; tick++ {
		for _, jobs := range batchesAt(tick) {
			_, err := q.Enqueue(ctx, jobs...)
			if err != nil && ctx.Err() == nil && !errors.Is(err, weir.ErrBacklogFull) {
				return err
			}
		}
	}
	return nil
}

// batchesAt returns the jobs to add at a tick: a steady flow, and now and then a burst.
func batchesAt(tick int) [][]weir.Spec {
	const (
		second = ticksPerSecond
		minute = 60 * second
	)
	emailLoad := tick / (15 * second) % 4 // rises in four steps each minute
	batches := [][]weir.Spec{
		randomJobs(webhook, anyTenant, 6+rand.N(8)),
		randomJobs(webhook, paying, 4),
		randomJobs(email, anyTenant, rand.N(2+emailLoad)),
	}
	if tick%(5*minute) == 0 {
		batches = append(batches, randomJobs(webhook, flooding, 24_000))
	}
	if tick%(90*second) == 5*second {
		batches = append(batches, randomJobs(webhook, paying, 3000), randomJobs(webhook, "willow", 1000))
	}
	if tick%(6*second) == 0 {
		batches = append(batches, randomJobs(export, anyTenant, 1))
	}
	return batches
}

// runDisconnectingWorkers runs one worker after another, and cuts each off from the store while it works.
func runDisconnectingWorkers(ctx context.Context, path string) error {
	for n := 1; timing.Sleep(ctx, 2*time.Minute) == nil; n++ {
		db, err := sqlite.Open(context.WithoutCancel(ctx), path)
		if err != nil {
			return err
		}
		cut := time.AfterFunc(30*time.Second, func() { _ = db.Close() })
		w := weir.Worker{
			Client:      quietClient(db),
			Name:        fmt.Sprint("spot-", n),
			Concurrency: 2,
			Grace:       -1,
			Handlers:    []weir.Handler{export.Handle(writeRows)},
		}
		_ = w.Run(ctx)  // it is meant to fail
		if cut.Stop() { // ctx has ended before the store was closed
			return db.Close()
		}
	}
	return nil
}

func deliver(ctx context.Context, job *weir.Job[task]) error {
	err := timing.Sleep(ctx, 40*time.Millisecond+rand.N(70*time.Millisecond))
	isOutage := time.Now().Minute()%3 != 0 // two minutes out of three
	switch {
	case err != nil:
		return err
	case job.Key == failing && isOutage && rand.N(3) > 0:
		return fmt.Errorf("POST https://%s.example/hooks/%d: 503 Service Unavailable", job.Key, job.Args.User)
	case rand.N(200) == 0:
		return fmt.Errorf("no answer after %dms: context deadline exceeded", 5000+rand.N(20))
	default:
		return job.SetResult(map[string]int{"status": 200})
	}
}

func send(ctx context.Context, job *weir.Job[task]) error {
	switch {
	case job.Args.User%400 == 0:
		panic("the template has no field Name")
	case job.Args.User%60 == 0:
		return weir.Permanent(fmt.Errorf("550 there is no mailbox user%d@%s.example", job.Args.User, job.Key))
	default:
		return timing.Sleep(ctx, rand.N(400*time.Millisecond))
	}
}

func writeRows(ctx context.Context, job *weir.Job[task]) error {
	rows := int64(3 * job.Args.User)
	for done := int64(0); done < rows; done += 500 {
		job.Report(weir.Progress{Done: done, Total: rows, Note: "rows"})
		if err := timing.Sleep(ctx, 400*time.Millisecond); err != nil {
			return err
		}
	}
	return job.SetResult(map[string]int64{"rows": rows})
}
