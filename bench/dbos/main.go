// Command dbos is the peer of the workload "steps". "fill" adds workflows of three steps that do nothing.
// "drain" runs them, and prints how long that took.
//
// It is a module of its own, so that the other benchmarks neither compile DBOS nor take on its versions of libraries.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite"
)

const (
	name       = "bench" // of the application, its queue and its workflow
	stepCount  = 3
	pollEvery  = 5 * time.Millisecond
	stuckAfter = time.Minute
)

var (
	url   = flag.String("url", "", "the database")
	jobs  = flag.Int("jobs", 1, "how many workflows")
	slots = flag.Int("slots", 1, "how many run at once")
)

var stepsRun atomic.Int64

func main() {
	flag.Parse()
	command, isKnown := map[string]func(dbos.Context) error{"fill": fill, "drain": drain}[flag.Arg(0)]
	if !isKnown {
		log.Fatal("usage: dbos [flags] fill|drain")
	}
	ctx, err := dbos.NewContext(context.Background(), dbos.Config{
		AppName:     name,
		DatabaseURL: *url,
		Logger:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		log.Fatal(err)
	}
	dbos.RegisterWorkflow(ctx, workflow, dbos.WithWorkflowName(name))
	if err := errors.Join(command(ctx), dbos.Shutdown(ctx, stuckAfter)); err != nil {
		log.Fatal(err)
	}
}

func workflow(ctx dbos.Context, n int) (int, error) {
	step := func(context.Context) (int, error) {
		stepsRun.Add(1)
		return n, nil
	}
	for range stepCount {
		if _, err := dbos.RunAsStep(ctx, step); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func fill(ctx dbos.Context) error {
	_, err := dbos.RegisterQueue(ctx, name,
		dbos.WithWorkerConcurrency(*slots), dbos.WithQueueBasePollingInterval(20*time.Millisecond))
	for i := 0; i < *jobs && err == nil; i++ {
		_, err = dbos.Enqueue[int](ctx, name, name, 123)
	}
	return err
}

// drain leaves the database alone until the last step has run, so as not to get in the way.
func drain(ctx dbos.Context) error {
	if err := dbos.Launch(ctx); err != nil {
		return err
	}
	began := time.Now()
	movedAt := began
	want := int64(stepCount * *jobs)
	for ran, succeeded := int64(0), 0; succeeded < *jobs; time.Sleep(pollEvery) {
		if now := stepsRun.Load(); now != ran {
			ran = now
			movedAt = time.Now()
		}
		if ran > want || time.Since(movedAt) > stuckAfter {
			return fmt.Errorf("%d workflows ran %d steps, and %d succeeded", *jobs, ran, succeeded)
		}
		if ran < want {
			continue
		}
		var err error
		succeeded, err = countSucceeded(ctx)
		if err != nil {
			return err
		}
	}
	fmt.Println(time.Since(began))
	return nil
}

func countSucceeded(ctx dbos.Context) (int, error) {
	rows, err := dbos.GetWorkflowAggregates(ctx, dbos.GetWorkflowAggregatesInput{
		GroupByStatus: true,
		SelectCount:   true,
		Status:        []dbos.WorkflowStatusType{dbos.WorkflowStatusSuccess},
	})
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return int(*rows[0].Count), nil
}
