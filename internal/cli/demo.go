package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/demo"
	"github.com/weir/weir/server"
)

const (
	demoWorkerFlag    = "worker"
	demoSceneDuration = 4 * time.Second
)

func (a *app) demoCommand() *cobra.Command {
	var worker, serve bool
	address := defaultListen
	cmd := &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Watch weir share out real work and survive a killed worker",
		Long: `Checksum the files under DIR, by default Go's source tree, with one key for each
top-level folder. The jobs go through a temporary store and real worker
processes, one of which is killed on the way.

The demo then checks that small keys did not wait for the big one, that the
killed worker's jobs came back and that every checksum is right, and exits 1 if
not. It only reads DIR, and does not touch your store.

Last, it measures what a tenant gets beside one whose jobs are slow, of many
kinds or hanging, with weir and with a first-in, first-out queue.
'weir bench --scene' has more such scenes.

With --serve it instead keeps a made-up workload running behind the dashboard.`,
		Example: `  weir demo
  weir demo ~/src
  weir demo --serve`,
		Args:              argCount(0, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case worker:
				return demo.Work(a.stdin)
			case serve && len(args) > 0:
				return usagef("--serve makes up its own work, and takes no directory")
			case serve:
				return a.serveDemo(cmd.Context(), address)
			case anyGiven(cmd, "listen") != "":
				return usagef("--listen goes with --serve")
			}
			dir := ""
			if len(args) > 0 {
				dir = args[0]
			}
			return a.demo(cmd.Context(), dir)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "serve the dashboard of a made-up workload, until Ctrl-C")
	cmd.Flags().Var(into(&address, parseNonEmpty), "listen",
		"with --serve, listen on `ADDR` (default "+defaultListen+")")
	cmd.Flags().BoolVar(&worker, demoWorkerFlag, false, "be one of the demo's worker processes")
	cmd.Flags().Lookup(demoWorkerFlag).Hidden = true
	return cmd
}

func (a *app) demo(ctx context.Context, dir string) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program, to start workers: %w", err)
	}
	ctx, _, release := catchInterrupts(ctx)
	defer release()
	d := demo.Demo{
		Dir:           dir,
		Worker:        []string{self, "demo", "--" + demoWorkerFlag},
		SceneDuration: demoSceneDuration,
		Say:           a.console.say,
		Out:           a.stdout,
		Progress:      func(total int) (func(int), func()) { return a.console.showCount("checksum", total) },
	}
	err = d.Run(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

func (a *app) serveDemo(ctx context.Context, address string) error {
	listener, err := (&serveFlags{listen: address}).openListener()
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	stop, halt, release := catchInterrupts(ctx)
	defer release()
	return demo.Simulate(stop, func(stop context.Context, s weir.Store) error {
		return a.serveStore(stop, halt, s, server.Config{}, listener, reloader{})
	})
}
