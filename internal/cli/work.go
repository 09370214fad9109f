package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/command"
	"github.com/weir/weir/internal/cli/webhook"
	"github.com/weir/weir/store/memory"
)

type workFlags struct {
	weir.Worker
	drain, stdin, noResult, literal bool
	url, metrics                    string
	passEnv                         []string
}

func (a *app) workCommand() *cobra.Command {
	f := workFlags{Worker: weir.Worker{
		Concurrency: runtime.NumCPU(),
		Grace:       25 * time.Second,
		// No prefetching. Commands are slow compared with the store, so it would gain nothing,
		// and a killed worker would hold jobs that it never started.
		Window: -1,
	}}
	cmd := &cobra.Command{
		Use:   "work QUEUE... [flags] {-- COMMAND [ARG...] | --url URL}",
		Short: "Run a command for each job, or deliver each to a URL",
		Long: `Run a command for each job of the queues. No shell is involved.

{{field}} in an argument is replaced by that field of the payload. A command with
no placeholder gets the payload on standard input. It also gets WEIR_JOB_ID,
WEIR_KIND, WEIR_QUEUE, WEIR_KEY and WEIR_ATTEMPT in its environment, but none of
weir's secrets. For a job from 'weir cron', WEIR_TICK is its scheduled time.
WEIR_GROUP, WEIR_FINAL_OF, WEIR_FAILURE_ID and WEIR_AFTER_FILE tell of its group,
the group that it follows, the job that has failed and the results it waited for.

Exit status 0 is a success, and up to 1 MiB of standard output becomes the job's
result. Status 65 fails the job for good. After any other status the job is
retried, and the end of standard error becomes its error.

With --url, each payload is POSTed there instead, and signed as a Standard
Webhook with the secret in WEIR_WEBHOOK_SECRET. A 2xx answer is a success.

The first Ctrl-C starts no more jobs and lets the running ones finish. The second
kills them and hands them back, with no attempt spent.

With --drain, the exit status is 0 only if the queues are done: it is 1 if a job
has failed or is paused, if a queue does not exist, or after Ctrl-C.`,
		Example: `  weir work sum -c 8 --drain -- sha256sum '{{line}}'
  weir work mail sms -- ./send.py
  weir work zip --drain -- sh -c 'gzip < "$1" > "$1.gz"' sh '{{file}}'
  weir work mail -c 50 --url https://app.example.com/jobs`,
		Args:              checkWorkArgs,
		ValidArgsFunction: a.completeWork,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.work(cmd, args, &f) },
	}
	f.define(cmd)
	return cmd
}

func (f *workFlags) define(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.VarP(into(&f.Concurrency, positive(parseCount)), "concurrency", "c",
		"run up to `N` jobs at once (default the number of CPUs)")
	flags.Var(into(&f.Reserve, parseCount), "reserve",
		"make any one key leave `N` slots to the others, or 0 for none (default a fifth)")
	flags.BoolVar(&f.drain, "drain", false, "exit once no job is ready, running or due within a minute")
	flags.Var(into(&f.Lease, positive(parseDuration)), "lease",
		"if this worker dies, others get its jobs after `DUR` (default 15s)")
	flags.Var(into(&f.Grace, parseDuration), "grace",
		"give running jobs `DUR` after Ctrl-C, or 0 for none (default 25s)")
	flags.BoolVar(&f.stdin, "stdin", false, "give the payload on standard input even to a command with placeholders")
	flags.BoolVar(&f.noResult, "no-result", false,
		"discard standard output, or a webhook's answer, and store no result")
	flags.BoolVar(&f.literal, "literal", false, "pass on text that looks like another tool's placeholder, such as {}")
	flags.Var(appendTo(&f.passEnv), "pass-env",
		"let commands have the secret in `NAME`, such as WEIR_TOKEN or WEIR_STORE (repeatable)")
	completeFlag(cmd, "pass-env", oneOf(secretVariables...))
	flags.Var(into(&f.url, parseNonEmpty), "url", "POST each job to `URL`, in place of a command")
	flags.Var(into(&f.metrics, parseNonEmpty), "metrics",
		"serve /metrics and /healthz on `ADDR`, to anyone who can reach it")
}

func checkWorkArgs(cmd *cobra.Command, args []string) error {
	const example = "as in: weir work sum -- sha256sum '{{line}}'"
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash == 0 || len(args) == 0:
		return usagef("missing QUEUE; name one before the --, %s", example)
	case cmd.Flags().Changed("url"):
		if dash >= 0 {
			return usagef("give a command or --url, not both")
		}
		if flag := anyGiven(cmd, "stdin", "literal", "pass-env"); flag != "" {
			return usagef("--%s is for a command, not for --url", flag)
		}
	case dash < 0 || dash == len(args):
		return usagef("missing COMMAND; give one after --, %s", example)
	}
	return nil
}

func (a *app) work(cmd *cobra.Command, args []string, f *workFlags) error {
	if f.Grace == 0 {
		f.Grace = -1 // the library would take 0 for its default
	}
	if f.Reserve == 0 && cmd.Flags().Changed("reserve") {
		f.Reserve = -1 // likewise
	}
	ctx := cmd.Context()
	stops, release := newShutdown(ctx)
	defer release()
	f.Halt = stops.halt.Done()
	if f.url != "" {
		f.Queues = args
		return a.deliverWebhooks(ctx, stops, f)
	}
	dash := cmd.ArgsLenAtDash()
	f.Queues = args[:dash]
	return a.runCommands(ctx, stops, f, args[dash:])
}

func (a *app) runCommands(ctx context.Context, stops *shutdown, f *workFlags, args []string) error {
	if err := checkPassEnv(f.passEnv); err != nil {
		return err
	}
	template, err := command.Parse(args, f.literal)
	if _, foreign := errors.AsType[*command.ForeignError](err); foreign {
		err = a.suggestPlaceholders(ctx, f.Queues, err)
	}
	if err != nil {
		return usageError{err}
	}

	return a.withWorker(ctx, f, descriptorsPerCommand, func(r *workerRun) error {
		options := command.Options{
			Env:         commandEnvironment(os.Environ(), a.location(), f.passEnv),
			Stdin:       f.stdin || !template.HasPlaceholders(),
			ReapOrphans: true,
		}
		if !f.noResult {
			options.MaxStdout = weir.MaxResult
		}
		runner, err := command.NewRunner(template, options)
		if err != nil {
			return err
		}
		defer func() { _ = runner.Close() }()
		context.AfterFunc(stops.halt, func() { _ = runner.Close() })

		log := a.console.logger()
		h := &commandHandler{
			runner:     runner,
			keepResult: !f.noResult,
			guard:      &attemptGuard{stops: stops, log: log, giveUpAfter: commandGiveUpAfter},
			mismatches: newMismatchChecker(template, r.worker.Client, f.drain, stops, log),
			log:        log,
		}
		return r.run(ctx, stops, weir.HandleAny(h.handle))
	})
}

func (a *app) deliverWebhooks(ctx context.Context, stops *shutdown, f *workFlags) error {
	sender, err := webhook.New(f.url, os.Getenv("WEIR_WEBHOOK_SECRET"), f.Concurrency)
	switch {
	case errors.Is(err, webhook.ErrSecret):
		return usagef("set WEIR_WEBHOOK_SECRET to what the receiver verifies with: %w, "+
			"as in whsec_$(openssl rand -base64 32)", err)
	case err != nil:
		return usageError{err}
	}
	sender.DiscardBody = f.noResult
	return a.withWorker(ctx, f, descriptorsPerDelivery, func(r *workerRun) error {
		guard := &attemptGuard{stops: stops, log: a.console.logger(), giveUpAfter: deliveryGiveUpAfter}
		return r.run(ctx, stops, webhookHandler(sender, guard))
	})
}

// withWorker opens the store, sets up everything of the worker except its handler, and calls run.
func (a *app) withWorker(ctx context.Context, f *workFlags, descriptorsPerJob int, run func(*workerRun) error) error {
	w := &f.Worker
	host, _ := os.Hostname() // the name is still usable without the host
	w.Name = fmt.Sprintf("%s:%d", host, os.Getpid())
	w.Queues = slices.Compact(slices.Sorted(slices.Values(w.Queues)))
	if err := checkWorker(ctx, *w); err != nil {
		return err
	}
	w.Concurrency = a.fitConcurrency(w.Concurrency, descriptorsPerJob)

	a.console.makeNonBlocking()
	withStore := a.withStore
	if f.drain {
		withStore = a.withExistingStore
	}
	return withStore(ctx, func(store weir.Store) error {
		if _, isScratch := store.(*memory.Store); isScratch {
			return errReported // withExistingStore has said that the store is missing
		}
		r := &workerRun{console: a.console, store: store, worker: w, tally: newTally(w.Queues, f.drain), drain: f.drain}
		onEvent := r.tally.record
		if f.metrics != "" {
			observe, stopServing, err := a.serveMetrics(store, w.Queues, f.metrics)
			if err != nil {
				return err
			}
			defer stopServing()
			onEvent = func(e weir.Event) {
				r.tally.record(e)
				observe(e)
			}
		}
		w.Client = a.client(store, onEvent)
		if err := a.noteEmptyQueues(ctx, w.Client, w.Queues...); err != nil {
			return err
		}
		return run(r)
	})
}

// checkWorker has the library validate w, by running it on a scratch store with a context that has already ended.
func checkWorker(ctx context.Context, w weir.Worker) error {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	w.Handlers = []weir.Handler{weir.HandleAny(func(context.Context, *weir.Run) error { return nil })}
	return tryOnScratchStore(func(c *weir.Client) error {
		w.Client = c
		err := w.Run(ctx)
		if invalid, ok := errors.AsType[*weir.InvalidError](err); ok {
			return invalid
		}
		return err
	})
}
