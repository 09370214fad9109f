package weir_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

// What depends on the store is tested on each one, by internal/testing/storetest.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	task = weir.Define[string]("task")
	raw  = weir.Define[json.RawMessage]("raw")
	idle = task.Handle(func(context.Context, *weir.Job[string]) error { return nil })
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*weir.InvalidError](err); !ok || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an InvalidError with %q", err, text)
	}
}

func TestBadJobsAreRefusedWithTheirBatch(t *testing.T) {
	q := weirtest.NewClient(t, &weir.Config{MaxPayload: 100})
	for want, spec := range map[string]weir.Spec{
		"kind: it is empty":           weir.Define[int]("").Spec(1),
		"make kinds with Define":      {},
		"256 bytes long":              task.Spec("", weir.Key(strings.Repeat("k", 256))),
		"key: \"\\xff\" is not valid": task.Spec("", weir.Key("\xff")),
		"control character":           task.Spec("", weir.Queue("a\nb")),
		"priority: 32768":             task.Spec("", weir.Priority(32768)),
		"attempts: 0":                 weir.Define[int]("k", weir.Attempts(0)).Spec(1, weir.Attempts(1)),
		"max stalls: -1":              task.Spec("", weir.MaxStalls(-1)),
		"backoff: -1s is negative":    task.Spec("", weir.Backoff(-time.Second)),
		"more than 100 years":         task.Spec("", weir.Delay(math.MaxInt64)),
		"100 years away":              task.Spec("", weir.At(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))),
		"metadata: it is":             task.Spec("", weir.Meta("a", strings.Repeat("x", 16<<10))),
		"payload: it is 101 bytes":    task.Spec(strings.Repeat("x", 99)),
		"it is not JSON":              raw.Spec(json.RawMessage("{")),
		"payload: it is not valid":    raw.Spec(json.RawMessage("\"\xff\"")),
		"unsupported type":            weir.Define[chan int]("k").Spec(nil),
	} {
		_, err := q.Enqueue(t.Context(), task.Spec("fine"), spec)
		wantInvalid(t, err, "job 2 of 2")
		wantInvalid(t, err, want)
	}
	_, err := q.Enqueue(t.Context(), make([]weir.Spec, 100_001)...)
	wantInvalid(t, err, "limit is 100000")
	if jobs := weirtest.Enqueued(t, q, task); len(jobs) > 0 {
		t.Errorf("%d jobs were added", len(jobs))
	}
}

func TestBadCallsAreRefused(t *testing.T) {
	q, ctx := weirtest.NewClient(t, nil), t.Context()
	apply := func(b weir.Bulk) error {
		_, err := q.Apply(ctx, b)
		return err
	}
	run := func(w weir.Worker) error {
		w.Client = q
		return w.Run(ctx)
	}
	anyKind := weir.HandleAny(func(context.Context, *weir.Run) error { return nil })
	for want, err := range map[string]error{
		"weight: NaN":            q.SetKey(ctx, "q", "k", weir.KeySettings{Weight: math.NaN()}),
		"weight: 1001":           q.SetKey(ctx, "q", "k", weir.KeySettings{Weight: 1001}),
		"keep: -1h0m0s":          q.SetQueue(ctx, "q", weir.QueueSettings{Keep: -time.Hour}),
		"queue: it is empty":     q.Pause(ctx, ""),
		"selects every job":      apply(weir.Bulk{Action: weir.ActionDelete}),
		`state: "done"`:          apply(weir.Bulk{Action: weir.ActionDelete, Filter: weir.Filter{States: []weir.State{"done"}}}),
		`action: ""`:             apply(weir.Bulk{All: true}),
		"client: it is nil":      new(weir.Worker).Run(ctx),
		"there are none":         run(weir.Worker{}),
		"has no function":        run(weir.Worker{Handlers: []weir.Handler{task.Handle(nil)}}),
		`for the kind "task"`:    run(weir.Worker{Handlers: []weir.Handler{idle, idle}}),
		"needs Worker.Queues":    run(weir.Worker{Handlers: []weir.Handler{anyKind}}),
		"concurrency: -1":        run(weir.Worker{Handlers: []weir.Handler{idle}, Concurrency: -1}),
		"reserve: 4 is not less": run(weir.Worker{Handlers: []weir.Handler{idle}, Concurrency: 4, Reserve: 4}),
		"lease: 15ns is short":   run(weir.Worker{Handlers: []weir.Handler{idle}, Lease: 15}),
	} {
		wantInvalid(t, err, want)
	}
}

func TestOptionsOverrideTheKindsDefaults(t *testing.T) {
	q := weirtest.NewClient(t, nil)
	mail := weir.Define[string]("mail", weir.Queue("out"), weir.Attempts(3), weir.Delay(time.Hour), weir.Meta("a", "1"))
	must(q.Enqueue(t.Context(), mail.Spec("own", weir.Attempts(5), weir.At(time.Unix(0, 0)), weir.Meta("b", "2"), weir.Option{}), mail.Spec("usual")))

	var got []string
	for _, j := range weirtest.Enqueued(t, q, mail) {
		got = append(got, fmt.Sprint(j.Queue, " ", j.MaxAttempts, " ", j.State, " ", j.Meta))
	}
	if diff := cmp.Diff([]string{"out 5 ready map[a:1 b:2]", "out 3 scheduled map[a:1]"}, got); diff != "" {
		t.Error(diff)
	}
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestWhatAHandlerDoesDecidesTheOutcome(t *testing.T) {
	boom := errors.New("boom")
	for name, c := range map[string]struct {
		do    func(context.Context) error
		state weir.State
		spent int
		error string
		delay time.Duration // at least
	}{
		"nil":            {func(context.Context) error { return weir.Permanent(nil) }, weir.Succeeded, 1, "", 0},
		"an error":       {func(context.Context) error { return boom }, weir.Scheduled, 1, "boom", time.Second},
		"a nil pointer":  {func(context.Context) error { return (*nilError)(nil) }, weir.Scheduled, 1, "<nil>", time.Second},
		"permanent":      {func(context.Context) error { return fmt.Errorf("a: %w", weir.Permanent(boom)) }, weir.Failed, 1, "a: boom", 0},
		"retry after":    {func(context.Context) error { return weir.RetryAfter(time.Hour, boom) }, weir.Scheduled, 1, "boom", time.Hour},
		"snooze":         {func(context.Context) error { return weir.Snooze(time.Hour) }, weir.Scheduled, 0, "", time.Hour},
		"endless snooze": {func(context.Context) error { return weir.Snooze(math.MaxInt64) }, weir.Scheduled, 0, "", 99 * 365 * 24 * time.Hour},
		"a panic":        {func(context.Context) error { panic(boom) }, weir.Scheduled, 1, "panic: boom\n\ngoroutine", time.Second},
		"Goexit":         {func(context.Context) error { runtime.Goexit(); return nil }, weir.Scheduled, 1, "Goexit", time.Second},
		"a timeout": {
			func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
			weir.Scheduled, 1, "the job timed out (timeout 1m0s)", time.Second,
		},
		"late success": {func(ctx context.Context) error { <-ctx.Done(); return nil }, weir.Succeeded, 1, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler := task.Handle(func(ctx context.Context, _ *weir.Job[string]) error { return c.do(ctx) })
				job, _ := weirtest.Run(t, handler, task.Spec("", weir.Timeout(time.Minute)))
				if job.State != c.state || job.AttemptsSpent != c.spent || !strings.Contains(job.Error, c.error) || max(0, time.Until(job.RunAt)) < c.delay {
					t.Errorf("got %+v", job)
				}
			})
		})
	}
}

func TestPayloadOfTheWrongTypeIsRetried(t *testing.T) {
	job, err := weirtest.Run(t, idle, weir.Define[int]("task").Spec(1))
	if job.State != weir.Scheduled || !strings.Contains(fmt.Sprint(err), "does not fit string") {
		t.Errorf("got %s, %v", job.State, err)
	}
}

func TestMiddlewareAndEvents(t *testing.T) {
	var mu sync.Mutex
	var got []string
	note := func(words ...any) {
		mu.Lock()
		defer mu.Unlock()
		got = append(got, strings.TrimSpace(fmt.Sprintln(words...)))
	}
	layer := func(name string) weir.Middleware {
		return weir.Middleware{
			Enqueue: func(ctx context.Context, specs []weir.Spec, next weir.EnqueueFunc) ([]weir.Receipt, error) {
				note(name, "sees", specs[0].Kind(), string(specs[0].Payload()))
				return next(ctx, []weir.Spec{specs[0].With(weir.Meta("last", name))})
			},
			Run: func(ctx context.Context, run *weir.Run, next weir.RunFunc) error {
				note(name, "wraps", run.Meta["last"])
				return next(ctx, run)
			},
		}
	}
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, &weir.Config{
			Middleware: []weir.Middleware{layer("outer"), {}, layer("inner")},
			OnEvent:    func(e weir.Event) { note(e.Type, e.ID, e.Key, e.Attempt, e.Waited, e.Ran, e.Delay, e.Err) },
		})
		must(task.Enqueue(t.Context(), q, "a", weir.Key("acme")))
		time.Sleep(time.Second)
		weirtest.Drain(t, q, task.Handle(func(_ context.Context, job *weir.Job[string]) error {
			time.Sleep(2 * time.Second)
			if job.Attempt == 1 {
				return weir.RetryAfter(3*time.Second, errors.New("boom"))
			}
			return nil
		}))
	})
	want := []string{
		`outer sees task "a"`, `inner sees task "a"`, "enqueued 1 acme 0 0s 0s 0s <nil>",
		"started 1 acme 1 1s 0s 0s <nil>", "outer wraps inner", "inner wraps inner", "retrying 1 acme 1 1s 2s 3s boom",
		"started 1 acme 2 0s 0s 0s <nil>", "outer wraps inner", "inner wraps inner", "succeeded 1 acme 2 0s 2s 0s <nil>",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestStoppingAWorker(t *testing.T) {
	obedient := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	deaf := func(context.Context) error { time.Sleep(time.Minute); return nil }
	for name, c := range map[string]struct {
		handle func(context.Context) error
		grace  time.Duration
		haltAt time.Duration
		took   time.Duration
		error  string
	}{
		"default grace":  {obedient, 0, time.Hour, 26 * time.Second, "<nil>"},
		"no grace":       {obedient, -1, time.Hour, time.Second, "<nil>"},
		"halt in grace":  {obedient, 0, 3 * time.Second, 3 * time.Second, "<nil>"},
		"halt by itself": {obedient, 0, time.Millisecond, time.Millisecond, "<nil>"},
		"deaf handler":   {deaf, time.Second, time.Hour, 4 * time.Second, "jobs [1] ignored the shutdown"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q, halt := weirtest.NewClient(t, nil), make(chan struct{})
				id := must(task.Enqueue(t.Context(), q, "")).ID
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				defer time.AfterFunc(c.haltAt, func() { close(halt) }).Stop()

				began := time.Now()
				w := weir.Worker{Client: q, Grace: c.grace, Halt: halt, Handlers: []weir.Handler{
					task.Handle(func(ctx context.Context, _ *weir.Job[string]) error { return c.handle(ctx) }),
				}}
				if err := w.Run(ctx); !strings.Contains(fmt.Sprint(err), c.error) || time.Since(began) != c.took {
					t.Errorf("got %v after %v", err, time.Since(began))
				}
				time.Sleep(time.Minute)
				if job := must(q.Get(t.Context(), id)); job.State != weir.Ready || job.AttemptsSpent != 0 {
					t.Errorf("the job is %s, with %d attempts spent", job.State, job.AttemptsSpent)
				}
			})
		})
	}
}

func TestDrainThatIsCutShortSaysSo(t *testing.T) {
	q := weirtest.NewClient(t, nil)
	must(task.Enqueue(t.Context(), q, ""))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := weir.Worker{Client: q, Handlers: []weir.Handler{idle}}
	if err := w.Drain(ctx); !errors.Is(err, context.Canceled) || len(weirtest.Enqueued(t, q, task)) != 1 {
		t.Errorf("got %v, or the job ran", err)
	}
}

func TestCheckpointAtShutdownIsKept(t *testing.T) {
	q := weirtest.NewClient(t, nil)
	id := must(task.Enqueue(t.Context(), q, "")).ID
	ctx, cancel := context.WithCancel(t.Context())
	w := weir.Worker{Client: q, Grace: -1, Handlers: []weir.Handler{task.Handle(func(ctx context.Context, job *weir.Job[string]) error {
		cancel()
		<-ctx.Done()
		_ = job.Checkpoint(ctx, "my place")
		return ctx.Err()
	})}}
	if err := w.Run(ctx); err != nil {
		t.Fatal(err)
	}
	if got := string(must(q.Get(t.Context(), id)).Checkpoint); got != `"my place"` {
		t.Errorf("the checkpoint is %s", got)
	}
}

func TestWaitingForAResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, nil)
		id := must(task.Enqueue(t.Context(), q, "")).ID
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if _, err := q.Wait(ctx, id); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "still ready") {
			t.Errorf("got %v", err)
		}

		began := time.Now()
		time.AfterFunc(1500*time.Millisecond, func() { _ = q.Cancel(t.Context(), id) })
		_, err := weir.Result[int](t.Context(), q, id)
		if e, ok := errors.AsType[*weir.JobError](err); !ok || e.Job.State != weir.Cancelled || time.Since(began) != 1500*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if _, err := q.Wait(t.Context(), id+1); !errors.Is(err, weir.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	})
}

func TestJSONShapes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, nil)
		id := must(raw.Enqueue(t.Context(), q, json.RawMessage(`{"a":"<b>"}`))).ID
		if err := q.SetQueue(t.Context(), "raw", weir.QueueSettings{Keep: weir.NoLimit}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(1500 * time.Millisecond)

		const at = `"2000-01-01T00:00:00Z"`
		got := []string{string(must(must(q.Get(t.Context(), id)).MarshalJSON())), string(must(json.Marshal(must(q.Stats(t.Context())))))}
		want := []string{
			`{"id":"1","kind":"raw","queue":"raw","key":"","priority":0,"state":"ready","payload":{"a":"<b>"},` +
				`"attempts_spent":0,"max_attempts":25,"stalls":0,"max_stalls":3,"result":null,` +
				`"created_at":` + at + `,"updated_at":` + at + `,"history":[{"at":` + at + `,"event":"enqueued"}],` +
				`"error":null,"run_at":` + at + `,"started_at":null,"finished_at":null,"backoff_seconds":1}`,
			`[{"name":"raw","scheduled":0,"ready":1,"running":0,"succeeded":0,"failed":0,"cancelled":0,"expired":0,"blocked":0,"paused":false,` +
				`"oldest_ready_seconds":1.5,"concurrency":null,"rate":null,"max_backlog":null,` +
				`"key_concurrency":null,"key_rate":null,"key_max_backlog":null,"uses":[],"share":"time","ordered":false,` +
				`"keep_seconds":null,"keep_failed_seconds":2592000,"keep_count":1000000}]`,
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}
