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
	"github.com/weir/weir/internal/command"
)

func (a *app) workCommand() *cobra.Command {
	// A command is slow next to the store, so claiming ahead would gain nothing,
	// and would leave jobs that never started held by a worker that is killed.
	w := weir.Worker{Concurrency: runtime.NumCPU(), Grace: 25 * time.Second, Window: -1}
	var drain bool
	cmd := &cobra.Command{
		Use:   "work QUEUE... [flags] -- COMMAND [ARG...]",
		Short: "Run a command for each job",
		Long: `Run a command for each job of the queues. No shell is involved.

{{field}} in an argument is replaced by that field of the payload. The command
also gets the payload on standard input, and WEIR_JOB_ID, WEIR_KIND, WEIR_QUEUE,
WEIR_KEY and WEIR_ATTEMPT in its environment. For a job of 'weir cron', WEIR_TICK
is the time that it was meant for.

Exit status 0 is a success, with standard output as the job's result. 65 fails
the job for good. Any other is retried, with the end of standard error as the
job's error.

The first Ctrl-C starts no more jobs and lets the running ones finish. The second
kills them and hands them back, with no attempt spent.`,
		Example: `  weir work sum -c 8 --drain -- sha256sum '{{line}}'
  weir work mail sms -- ./send.py
  weir work zip --drain -- sh -c 'gzip < "$1" > "$1.gz"' sh '{{file}}'`,
		SuggestFor:        []string{"run"},
		Args:              checkWorkArgs,
		ValidArgsFunction: a.completeWork,
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			template, err := command.Parse(args[dash:])
			if err != nil {
				return usageError{err}
			}
			w.Queues = slices.Compact(slices.Sorted(slices.Values(args[:dash])))
			if w.Grace == 0 {
				w.Grace = -1 // to the library, 0 is the default
			}
			return a.work(cmd.Context(), w, template, drain)
		},
	}
	flags := cmd.Flags()
	flags.VarP(into(&w.Concurrency, positive(parseCount)), "concurrency", "c", "run up to `N` commands at once (default the number of CPUs)")
	flags.BoolVar(&drain, "drain", false, "exit once no job is ready, running or due within a minute")
	flags.Var(into(&w.Lease, positive(parseDuration)), "lease", "if this worker dies, others get its jobs after `DUR` (default 15s)")
	flags.Var(into(&w.Grace, parseDuration), "grace", "give running jobs `DUR` after Ctrl-C, or 0 for none (default 25s)")
	return cmd
}

func checkWorkArgs(cmd *cobra.Command, args []string) error {
	const example = "as in: weir work sum -- sha256sum '{{line}}'"
	switch dash := cmd.ArgsLenAtDash(); {
	case dash == 0 || len(args) == 0:
		return usagef("missing QUEUE; name one before the --, %s", example)
	case dash < 0 || dash == len(args):
		return usagef("missing COMMAND; give one after --, %s", example)
	}
	return nil
}

// work completes w, and runs it.
func (a *app) work(ctx context.Context, w weir.Worker, template *command.Template, drain bool) error {
	runner, err := command.NewRunner(template, weir.MaxResult)
	if err != nil {
		return err
	}
	stop, halt, release := catchInterrupts(ctx)
	defer release() // which ends halt too
	defer func() { _ = runner.Close() }()
	context.AfterFunc(halt, func() { _ = runner.Close() })

	host, _ := os.Hostname() // a name without it will do
	w.Name, w.Halt = fmt.Sprintf("%s:%d", host, os.Getpid()), halt.Done()
	w.Handlers = []weir.Handler{commandHandler(halt, runner, a.console.logger())}
	if err := checkWorker(ctx, w); err != nil {
		return err
	}

	withStore := a.withStore
	if drain {
		withStore = a.withExistingStore
	}
	return withStore(ctx, func(store weir.Store) error {
		s := &shift{console: a.console, worker: &w, tally: newTally(w.Queues, drain), drain: drain}
		w.Client = a.client(store, s.tally.record)
		if err := a.noteEmptyQueues(ctx, w.Client, w.Queues...); err != nil {
			return err
		}
		return s.run(ctx, stop, halt)
	})
}

// checkWorker has the library check w, by running it for no time.
func checkWorker(ctx context.Context, w weir.Worker) error {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return rehearse(func(c *weir.Client) error {
		w.Client = c
		err := w.Run(ctx)
		if invalid, ok := errors.AsType[*weir.InvalidError](err); ok {
			return invalid
		}
		return err
	})
}
