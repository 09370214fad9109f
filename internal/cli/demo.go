package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/demo"
)

const demoWorkerFlag = "worker"

func (a *app) demoCommand() *cobra.Command {
	var worker bool
	cmd := &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Watch weir share out real work and survive a killed worker",
		Long: `Checksum the files under DIR, by default Go's source tree, with one key for each
top-level folder. The jobs go through a temporary store and real worker
processes, one of which is killed on the way.

The demo then checks that small keys did not wait for the big one, that the
killed worker's jobs came back and that every checksum is right, and exits 1 if
not. It only reads DIR, and does not touch your store.`,
		Example: `  weir demo
  weir demo ~/src`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			if worker {
				return demo.Work(a.stdin)
			}
			return a.demo(cmd.Context(), cmp.Or(args...))
		},
	}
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
		Dir: dir, Worker: []string{self, "demo", "--" + demoWorkerFlag},
		Say: a.console.say, Out: a.stdout,
		Progress: func(total int) (func(int), func()) { return a.console.showCount("checksum", total) },
	}
	err = d.Run(ctx)
	return cmp.Or(context.Cause(ctx), err)
}
