package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

const defaultBenchSlots = 10

type benchFlags struct {
	config   bench.Config // its Concurrency is 0 unless that flag is given
	scenes   []string
	duration time.Duration
	asJSON   bool
}

func (a *app) benchCommand() *cobra.Command {
	f := benchFlags{
		config:   bench.Config{Jobs: 200_000, Keys: 1, Workers: 1, Phase: a.console.showCount},
		duration: defaultSceneDuration,
	}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure how fast jobs are added and run, or how tenants share workers",
		Long: `Add jobs in batches of 1,000, run them with a handler that does nothing, and
check that all succeeded. Every commit is durable, and history is kept.

It uses a temporary SQLite file, unless --store or WEIR_STORE names a store.
There it uses new queues, bench-..., and deletes their jobs afterwards. The store
remembers for a week that it has had other keys, so its workers keep a reserve.

With --scene it instead measures what tenant B gets beside tenant A, with weir
at its default settings and with a first-in, first-out queue. main stands for
slow, kinds and hang, and all for every scene:
` + sceneHelp(),
		Example: `  weir bench
  weir bench --jobs 1000000 --keys 100 --json
  weir bench --store /mnt/ssd/jobs.db
  weir bench --scene main
  weir bench --scene slow,hang-late --workers 3 --duration 30s`,
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.scenes == nil {
				return a.benchSpeed(cmd, &f)
			}
			if flag := anyGiven(cmd, "jobs", "keys"); flag != "" {
				return usagef("a scene makes up its own jobs; leave out --%s", flag)
			}
			scenes, err := chooseScenes(f.scenes)
			if err != nil {
				return err
			}
			slots := cmp.Or(f.config.Concurrency, defaultSceneSlots)
			stage := bench.Stage{Workers: f.config.Workers, Concurrency: slots, Duration: f.duration}
			return a.benchScenes(cmd.Context(), scenes, stage, f.asJSON)
		},
	}
	f.define(cmd)
	return cmd
}

func (f *benchFlags) define(cmd *cobra.Command) {
	config := &f.config
	count := positive(parseCount)
	flags := cmd.Flags()
	flags.Var(into(&config.Jobs, count), "jobs", fmt.Sprintf("add and run `N` jobs (default %d)", config.Jobs))
	flags.Var(into(&config.Keys, count), "keys",
		fmt.Sprintf("spread the jobs evenly over `N` keys (default %d)", config.Keys))
	flags.VarP(into(&config.Concurrency, count), "concurrency", "c",
		fmt.Sprintf("run `N` jobs at once in each worker (default %d, or %d with --scene)",
			defaultBenchSlots, defaultSceneSlots))
	flags.Var(into(&config.Workers, count), "workers", "run `N` workers, all in this process (default 1)")
	flags.Var(appendTo(&f.scenes), "scene", "play the scenes with these `NAMES`, separated by commas")
	flags.Var(into(&f.duration, positive(parseDuration)), "duration",
		fmt.Sprintf("with --scene, measure each run for `DUR` (default %v)", f.duration))
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object, or one for each scene")
	completeFlag(cmd, "scene", oneOf(sceneNames()...))
}

// benchSpeed implements "weir bench" without --scene.
func (a *app) benchSpeed(cmd *cobra.Command, f *benchFlags) error {
	if anyGiven(cmd, "duration") != "" {
		return usagef("--duration goes with --scene")
	}
	ctx, _, release := catchInterrupts(cmd.Context())
	defer release()
	config := f.config
	config.Concurrency = cmp.Or(config.Concurrency, defaultBenchSlots)
	withStore, isTemporary := a.benchStore()
	run := bench.RunAndRemove
	if isTemporary {
		run = bench.Run
	}
	var result bench.Result
	err := withStore(ctx, func(s weir.Store) (err error) {
		result, err = run(ctx, s, config)
		return err
	})
	switch {
	case err != nil:
		return err
	case f.asJSON:
		return writeJSON(a.stdout, result)
	}
	a.printBench(result)
	return nil
}

// benchStore returns a function that opens the store that is named or, if none is, a new one for each call.
func (a *app) benchStore() (withStore func(context.Context, func(weir.Store) error) error, isTemporary bool) {
	if cmp.Or(a.store, os.Getenv("WEIR_STORE")) == "" {
		return withTemporaryStore, true
	}
	return a.withStore, false
}

func (a *app) printBench(r bench.Result) {
	rate := func(perSecond float64) string { return humanize.Comma(int64(perSecond)) }
	fmt.Fprintf(a.stdout, "jobs     %s (keys: %s, workers: %d, concurrency: %d); all succeeded\n",
		humanize.Comma(int64(r.Jobs)), humanize.Comma(int64(r.Keys)), r.Workers, r.Concurrency)
	fmt.Fprintf(a.stdout, "enqueue  %s jobs/s (%.2f s)\n", rate(r.EnqueuePerSecond), r.EnqueueSeconds)
	fmt.Fprintf(a.stdout, "drain    %s jobs/s (%.2f s)\n", rate(r.DrainPerSecond), r.DrainSeconds)
}

// withTemporaryStore calls f with a store in a file that is then removed.
func withTemporaryStore(ctx context.Context, f func(weir.Store) error) error {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return fmt.Errorf("cannot make a temporary store: %w", err)
	}
	s, err := openStore(ctx, filepath.Join(dir, defaultStore))
	if err == nil {
		err = f(s)
		err = errors.Join(err, s.Close())
	}
	return errors.Join(err, os.RemoveAll(dir))
}
