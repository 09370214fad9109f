package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/command"
	"github.com/weir/weir/internal/cli/input"
	"github.com/weir/weir/internal/cli/runs"
	"github.com/weir/weir/internal/store"
)

type runFlags struct {
	file           fileFlags
	options        []weir.Option
	rate           weir.Rate
	name, join     string
	concurrency    int
	grace          time.Duration
	inOrder, halt  bool
	fresh          bool
	stdin, literal bool
	passEnv        []string
}

// ownerFlagNames are the flags that only the process which reads the input can act on.
var ownerFlagNames = slices.Concat(fileFlagNames,
	[]string{"from", "keep-order", "halt", "name", "fresh", "attempts", "backoff", "timeout", "rate"})

func (a *app) runCommand() *cobra.Command {
	f := runFlags{concurrency: runtime.NumCPU(), grace: 25 * time.Second, options: []weir.Option{weir.Attempts(1)}}
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command for each line of input, in parallel, and resume if stopped",
		Long: `Run a command for each record of standard input or of a file: lines, names that
end in NUL, CSV or JSON. No shell is involved. Each job's output is printed whole.

  {}    the record      a/b.wav        {//}  its directory             a
  {.}   no extension    a/b            {/.}  its name, no extension    b
  {/}   its name        b.wav          {{field}}  a field of CSV or JSON

A command with no placeholder gets a line as its last argument, and a row or an
object on standard input.

If a run is stopped or killed, or some of its jobs fail, the same command line
resumes it: jobs that have succeeded do not run again, and their output is
printed again. A run in which every job has succeeded leaves nothing to resume.
Without --store or WEIR_STORE, runs are kept in the user's cache directory.

The exit status is 0 only if every job has succeeded.`,
		Example: `  find . -name '*.wav' -print0 | weir run -0 -c 8 -k -- flac {} -o {.}.flac
  weir run --from urls.txt --attempts 3 --timeout 1m --rate 5/s -- curl -fsSO
  weir run --from users.csv --key-field company -- ./invite '{{email}}'
  weir run --store postgres://db/app --name encode --from films.txt -- ./encode
  weir run --store postgres://db/app --join encode -- ./encode`,
		SuggestFor: []string{"parallel", "xargs", "each", "map"},
		Args:       checkRunArgs,
		RunE:       func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args, &f) },
	}
	f.define(cmd)
	return cmd
}

func (f *runFlags) define(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(into(&f.concurrency, positive(parseCount)), "concurrency", "c",
		"run up to `N` jobs at once (default the number of CPUs)")
	flags.BoolVarP(&f.inOrder, "keep-order", "k", false, "print output in the order of the input")
	flags.BoolVar(&f.halt, "halt", false, "start no more jobs once one has failed")
	flags.Var(option(&f.options, parseInt, weir.Attempts), "attempts", "run a job that fails up to `N` times (default 1)")
	flags.Var(option(&f.options, parseDuration, weir.Backoff), "backoff",
		"wait `DUR` for the first retry, then twice as long (default 1s)")
	flags.Var(option(&f.options, parseDuration, weir.Timeout), "timeout", "stop a command after `DUR`")
	flags.Var(into(&f.rate, parseRate), "rate", "start at most `N/DUR` jobs over all workers, as in 10/s")
	flags.Var(into(&f.grace, parseDuration), "grace", "give running jobs `DUR` after Ctrl-C, or 0 for none (default 25s)")
	flags.BoolVar(&f.fresh, "fresh", false, "start over, even if there is a run to resume")
	flags.Var(into(&f.name, parseNonEmpty), "name", "call the run and its queue `NAME` (default: from the command line)")
	flags.Var(into(&f.join, parseNonEmpty), "join", "read no input, and work on the run `NAME` of another process")
	flags.BoolVar(&f.stdin, "stdin", false, "give each record on standard input, as JSON")
	flags.BoolVar(&f.literal, "literal", false, "pass on {} and the like as text; {{field}} is still replaced")
	flags.Var(appendTo(&f.passEnv), "pass-env",
		"let commands have the secret in `NAME`, such as WEIR_TOKEN or WEIR_STORE (repeatable)")
	completeFlag(cmd, "pass-env", oneOf(secretVariables...))

	f.file.defineReading(cmd)
	flags.Lookup("from").Usage = "read the records from `FILE` (default standard input)"
	flags.Lookup("format").Usage = "the input's format `F`: jsonl, json, csv or lines (default by its name, or lines)"
}

func checkRunArgs(cmd *cobra.Command, args []string) error {
	const example = "as in: ls | weir run -- wc -c {}"
	switch {
	case len(args) == 0:
		return usagef("missing COMMAND; give one after --, %s", example)
	case cmd.ArgsLenAtDash() != 0:
		return usagef("put -- before the command, so that its flags are not taken for weir's, %s", example)
	}
	if flag := anyGiven(cmd, ownerFlagNames...); flag != "" && cmd.Flags().Changed("join") {
		return usagef("--%s is for the process that starts the run, not for --join", flag)
	}
	return nil
}

func (a *app) run(ctx context.Context, args []string, f *runFlags) error {
	if err := f.check(ctx); err != nil {
		return err
	}
	template, err := command.ParseShort(args, f.literal, f.stdin)
	if err != nil {
		return usageError{err}
	}
	stops, release := newShutdown(ctx)
	defer release()
	w := &runWorker{app: a, flags: f, template: template, kind: runs.Kind(args), stops: stops}
	if f.join != "" {
		return w.withStore(ctx, func() error { return w.join(ctx) })
	}

	file, err := a.openInput(cmp.Or(f.file.path, "-"))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	f.file.OrLines = true
	if file != a.stdin {
		f.file.Name = f.file.path
	}
	in := newCountingReader(file)
	reader, err := newReader(stops.signalled, in.reader(), f.file.Options)
	switch {
	case errors.Is(err, input.ErrFormat):
		return usageError{err}
	case err != nil:
		return fmt.Errorf("%w\nno command was run", err)
	}

	return w.withStore(ctx, func() error {
		o := &runOwner{runWorker: w, isPiped: !in.isRegular, rejects: rejects{console: a.console}}
		if err := o.begin(args); err != nil {
			return err
		}
		kind := weir.Define[json.RawMessage](w.kind, append(f.options, weir.Queue(o.run.Name))...)
		return o.complete(ctx, &source{reader: reader, kind: kind, keyed: f.file.KeyField != ""})
	})
}

// check has the library validate the flags, before any store is opened.
func (f *runFlags) check(ctx context.Context) error {
	name := cmp.Or(f.name, f.join, "any")
	return cmp.Or(
		runs.CheckName(name),
		checkPassEnv(f.passEnv),
		weir.Define[json.RawMessage]("any", f.options...).Spec(nil).Err(),
		checkWorker(ctx, weir.Worker{Queues: []string{"any"}, Concurrency: f.concurrency}),
		tryOnScratchStore(func(c *weir.Client) error { return c.SetQueue(ctx, "any", weir.QueueSettings{Rate: f.rate}) }),
	)
}

// begin creates or resumes the run, and says which.
func (o *runOwner) begin(args []string) error {
	f := o.flags
	// Relative paths mean other files in another directory, and any path may on another machine.
	host, _ := os.Hostname()
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("find the working directory: %w", err)
	}
	name := cmp.Or(f.name, runs.DefaultName(slices.Concat([]string{host, dir, f.file.Name}, args)...))

	o.run, err = runs.Begin(o.stops.signalled, runs.Config{
		Store:  store.Of(o.opened),
		Client: o.client,
		Name:   name,
		OrNext: f.name == "",
		Kind:   o.kind,
		Worker: runWorkerName(),
		Fresh:  f.fresh,
		Rate:   f.rate,
		Say:    o.console.say,
	})
	switch {
	case errors.Is(err, runs.ErrInProgress):
		return fmt.Errorf("cannot start run %s: %w; to work on it too, give --join in place of --name", name, err)
	case errors.Is(err, runs.ErrOtherCommand):
		return usagef("cannot resume run %s: %w; repeat that command, or start over with --fresh", name, err)
	case err != nil:
		return fmt.Errorf("cannot start run %s: %w", name, err)
	}

	if resumed := o.run.Resumed; resumed != nil {
		o.console.say("resuming run %s, in which %s; --fresh starts over", o.run.Name, describeResumed(resumed))
	}
	return nil
}

func describeResumed(r *runs.Resumed) string {
	text := plural(r.Succeeded, "job") + " succeeded"
	if r.Failed > 0 {
		text += fmt.Sprintf(" and %d failed", r.Failed)
	}
	return text
}
