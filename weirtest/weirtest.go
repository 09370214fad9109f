// Package weirtest helps to test code that adds or handles jobs, with no
// database. Inside a [testing/synctest] bubble, delays and backoff take no time.
package weirtest

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/rig"
	"github.com/weir/weir/store/memory"
)

// NewClient returns a client of a new store in memory. Unless config has a
// logger, it logs to t. A nil config means the defaults. The store takes part in transactions: see [Tx].
func NewClient(t testing.TB, config *weir.Config) *weir.Client {
	return weir.New(store.NewHandle(rig.Of(memory.New())), withLogger(t, config))
}

// withLogger returns a copy of config that has a logger.
func withLogger(t testing.TB, config *weir.Config) *weir.Config {
	var c weir.Config
	if config != nil {
		c = *config
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	return &c
}

// Job is a job with its arguments decoded.
type Job[T any] struct {
	*weir.JobInfo
	Args T
}

// Enqueued returns the jobs of a kind that are waiting to run, in the order in
// which they were added.
func Enqueued[T any](t testing.TB, c *weir.Client, kind weir.Kind[T]) []Job[T] {
	t.Helper()
	var jobs []Job[T]
	filter := weir.Filter{Kinds: kind.Names(), States: []weir.State{weir.Scheduled, weir.Ready}}
	for info, err := range c.List(t.Context(), filter) {
		check(t, err)
		check(t, info.CodecError)
		job := Job[T]{JobInfo: info}
		check(t, exactjson.Unmarshal(info.Payload, &job.Args))
		jobs = append(jobs, job)
	}
	return jobs
}

// Drain runs c's jobs with the handlers, one at a time, as [weir.Worker.Drain] does. If one
// is a batch handler, as many run at once as on a worker at its defaults.
func Drain(t testing.TB, c *weir.Client, handlers ...weir.Handler) {
	t.Helper()
	w := weir.Worker{Client: c, Handlers: handlers, Concurrency: 1, Window: -1}
	err := w.Drain(t.Context())
	if invalid, ok := errors.AsType[*weir.InvalidError](err); ok && invalid.Field == "concurrency" {
		// A batch handler needs more than one slot.
		w.Concurrency = 0
		err = w.Drain(t.Context())
	}
	check(t, err)
}

// Run gives the handler one attempt at one job, at once, under a real worker.
// It returns the job as that attempt left it, and the attempt's error: what the
// handler returned, a panic, or a payload that does not fit. A snooze is no
// error: it leaves the job scheduled. For a config, a later attempt or steps, use a [Harness].
func Run(t testing.TB, handler weir.Handler, spec weir.Spec) (*weir.JobInfo, error) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()

	var c *weir.Client
	var end weir.Event
	c = NewClient(t, &weir.Config{OnEvent: func(e weir.Event) {
		switch e.Type {
		case weir.EventEnqueued:
		case weir.EventStarted: // Pausing the queue prevents a second attempt.
			if err := c.Pause(ctx, e.Queue); err != nil {
				t.Error(err)
			}
		default:
			end = e
			stop()
		}
	}})
	receipts, err := c.Enqueue(ctx, spec.With(weir.Delay(0)))
	check(t, err)
	w := weir.Worker{Client: c, Handlers: []weir.Handler{handler}, Queues: []string{spec.Queue()}}
	check(t, w.Run(ctx))

	job, err := c.Get(t.Context(), receipts[0].ID)
	check(t, err)
	return job, end.Err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("weirtest: %v", err)
	}
}
