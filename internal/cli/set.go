package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) setCommand() *cobra.Command {
	var (
		key      string
		forKey   weir.KeySettings
		forQueue weir.QueueSettings
	)
	cmd := &cobra.Command{
		Use:   "set QUEUE",
		Short: "Change the settings of a queue, or of a key in it",
		Long: `Change the settings of a queue or, with --key, of one key in it. They are kept in
the store, and apply to jobs that are already there. Other settings stay as they
are. The value none lifts a limit, or restores the weight to 1.`,
		Example: `  weir set mail --key acme --weight 3
  weir set mail --keep 7d --keep-failed none`,
		SuggestFor:        []string{"config"},
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeOneQueue,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkSettings(cmd); err != nil {
				return err
			}
			return a.configure(cmd, args[0], key, "changed the settings of", func(ctx context.Context, c *weir.Client) error {
				if cmd.Flags().Changed("key") {
					return c.SetKey(ctx, args[0], key, forKey)
				}
				return c.SetQueue(ctx, args[0], forQueue)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&key, "key", "", "change the settings of key `K`; \"\" is the default key")
	flags.Var(into(&forKey.Weight, parseWeight), "weight", "the key's share `W` of the starts, from 0.001 to 1000 (at first 1)")
	flags.Var(into(&forQueue.Keep, limit(parseDuration)), "keep", "keep succeeded jobs for `DUR` (at first 24h)")
	flags.Var(into(&forQueue.KeepFailed, limit(parseDuration)), "keep-failed", "keep failed, cancelled and expired jobs for `DUR` (at first 30d)")
	flags.Var(into(&forQueue.KeepCount, limit(parseCount)), "keep-count", "keep at most `N` jobs in each final state (at first 1000000, or 100000 on Redis)")
	return cmd
}

func checkSettings(cmd *cobra.Command) error {
	key, weight := cmd.Flags().Changed("key"), cmd.Flags().Changed("weight")
	switch retention := anyGiven(cmd, "keep", "keep-failed", "keep-count"); {
	case key && retention != "":
		return usagef("--%s is a setting of the whole queue; leave out --key", retention)
	case weight && !key:
		return usagef("--weight is a setting of one key; name it with --key")
	case !weight && retention == "":
		return usagef("nothing to set; give --key and --weight, or --keep, --keep-failed or --keep-count")
	}
	return nil
}

func parseWeight(s string) (float64, error) {
	if s == "none" {
		return 1, nil
	}
	switch weight, err := strconv.ParseFloat(s, 64); {
	case err != nil:
		return 0, errors.New("write a number from 0.001 to 1000, or none for 1")
	case weight == 0:
		return 0, errors.New("it must be more than 0; to stop a key, use 'weir pause --key'")
	default:
		return weight, nil
	}
}

// configure makes a change to a queue or, if cmd was given --key, to that key.
// did begins the sentence that confirms it.
func (a *app) configure(cmd *cobra.Command, queue, key, did string, change func(context.Context, *weir.Client) error) error {
	ctx := cmd.Context()
	if err := rehearse(func(c *weir.Client) error { return change(ctx, c) }); err != nil {
		return err
	}
	return a.change(ctx, func(c *weir.Client) error {
		if err := change(ctx, c); err != nil {
			return err
		}
		if cmd.Flags().Changed("key") {
			a.console.say("%s key %q in queue %q", did, key, queue)
		} else {
			a.console.say("%s queue %q", did, queue)
		}
		return a.noteEmptyQueues(ctx, c, queue)
	})
}
