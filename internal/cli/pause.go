package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.switchCommand("paused", (*weir.Client).Pause, (*weir.Client).PauseKey, &cobra.Command{
		Use:   "pause QUEUE",
		Short: "Stop starting the jobs of a queue, or of a key in it",
		Long: `Stop all workers from starting the jobs of a queue or, with --key, of one key in
it. Running jobs go on, and jobs can still be added.`,
		Example: `  weir pause mail
  weir pause mail --key acme`,
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.switchCommand("resumed", (*weir.Client).Resume, (*weir.Client).ResumeKey, &cobra.Command{
		Use:   "resume QUEUE",
		Short: "Undo a pause",
		Long:  "Undo the pause of a queue or, with --key, of one key. Neither undoes the other.",
		Example: `  weir resume mail
  weir resume mail --key acme`,
		SuggestFor: []string{"unpause"},
	})
}

// switchCommand completes cmd, which has its help.
func (a *app) switchCommand(
	did string,
	forQueue func(c *weir.Client, ctx context.Context, queue string) error,
	forKey func(c *weir.Client, ctx context.Context, queue, key string) error,
	cmd *cobra.Command,
) *cobra.Command {
	key := cmd.Flags().String("key", "", "only key `K`; \"\" is the default key")
	cmd.Args, cmd.ValidArgsFunction = takes(1, 1), a.completeOneQueue
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.configure(cmd, args[0], *key, did, func(ctx context.Context, c *weir.Client) error {
			if cmd.Flags().Changed("key") {
				return forKey(c, ctx, args[0], *key)
			}
			return forQueue(c, ctx, args[0])
		})
	}
	return cmd
}
