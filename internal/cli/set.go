package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

type setFlags struct {
	key           string
	keySettings   weir.KeySettings
	queueSettings weir.QueueSettings
	limits        limitFlags // of the queue or, with --key, of that key
	keyDefaults   limitFlags // for each key that has no limits of its own
}

func (a *app) setCommand() *cobra.Command {
	var f setFlags
	cmd := &cobra.Command{
		Use:   "set QUEUE",
		Short: "Change the limits and other settings of a queue, or of a key in it",
		Long: `Change the settings of a queue or, with --key, of one key in it. They are kept in
the store, hold across all workers, and apply to jobs that are already there.
Other settings stay as they are.

The value none clears a limit, or restores the weight to 1. A limit set on a key
overrides the queue's --key-... default. Set it to unlimited to exempt the key.`,
		Example: `  weir set mail --concurrency 50 --rate 100/s
  weir set mail --key-concurrency 5 --key-max-backlog 10000
  weir set mail --key acme --weight 3 --rate 600/1m --burst 20
  weir set summarize --uses llm
  weir set reports --share jobs
  weir set ledger --ordered
  weir set mail --keep 7d --keep-failed none`,
		Args:              argCount(1, 1),
		ValidArgsFunction: a.completeOneQueue,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.set(cmd, args[0], &f) },
	}
	f.define(cmd)
	return cmd
}

func (f *setFlags) define(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.key, "key", "", "change the settings of key `K`; \"\" is the default key")
	f.defineWeight(cmd)
	f.defineForQueue(cmd)
}

func (f *setFlags) defineWeight(cmd *cobra.Command) {
	cmd.Flags().Var(into(&f.keySettings.Weight, parseWeight), "weight",
		"the key's share `W` of the queue, from 0.001 to 1000 (initially 1)")
}

func (f *setFlags) defineForQueue(cmd *cobra.Command) {
	queue := &f.queueSettings
	flags := cmd.Flags()
	f.limits.define(cmd, "", "")
	f.keyDefaults.define(cmd, "key-", "for each key, ")
	flags.Var(into(&queue.Uses, parseUses), "uses",
		"count its jobs against the limits `NAME[,NAME]` of 'weir limit', and no others")
	flags.Var(into(&queue.Share, parseShare), "share",
		"`WHAT` the weights divide: time, for the workers' time, or jobs, for the starts (initially time)")
	flags.Var(into(&queue.Ordered, parseSwitch), "ordered",
		"run each key's jobs one at a time, in order; --ordered=false turns this off")
	flags.Lookup("ordered").NoOptDefVal = "true"
	flags.Var(into(&queue.Keep, positiveOrNone(parseDuration)), "keep", "keep succeeded jobs for `DUR` (initially 24h)")
	flags.Var(into(&queue.KeepFailed, positiveOrNone(parseDuration)), "keep-failed",
		"keep failed, cancelled and expired jobs for `DUR` (initially 30d)")
	flags.Var(into(&queue.KeepCount, positiveOrNone(parseCount)), "keep-count",
		"keep at most `N` jobs in each final state (initially 1000000, or 100000 on Redis)")
	completeFlag(cmd, "share", oneOf(weir.ShareTime, weir.ShareJobs))
}

func (f *setFlags) keyValues() weir.KeySettings {
	s := f.keySettings
	s.Concurrency, s.Rate, s.MaxBacklog = f.limits.values(weir.Inherit)
	return s
}

func (f *setFlags) queueValues() weir.QueueSettings {
	s := f.queueSettings
	s.Concurrency, s.Rate, s.MaxBacklog = f.limits.values(weir.NoLimit)
	s.KeyConcurrency, s.KeyRate, s.KeyMaxBacklog = f.keyDefaults.values(weir.NoLimit)
	return s
}

func (a *app) set(cmd *cobra.Command, queue string, f *setFlags) error {
	if err := checkSettings(cmd); err != nil {
		return err
	}
	if err := f.limits.check(); err != nil {
		return err
	}
	if err := f.keyDefaults.check(); err != nil {
		return err
	}
	change := func(ctx context.Context, c *weir.Client) error {
		if cmd.Flags().Changed("key") {
			return c.SetKey(ctx, queue, f.key, f.keyValues())
		}
		return c.SetQueue(ctx, queue, f.queueValues())
	}
	// A scratch store lacks the named limits.
	check := func(ctx context.Context, c *weir.Client) error {
		for _, name := range f.queueSettings.Uses {
			if err := c.SetLimit(ctx, name, weir.LimitSettings{}); err != nil {
				return err
			}
		}
		return change(ctx, c)
	}
	return a.configure(cmd, queue, f.key, configuration{did: "changed the settings of", change: change, check: check})
}

func checkSettings(cmd *cobra.Command) error {
	hasKey := cmd.Flags().Changed("key")
	queueFlag := anyGiven(cmd, "key-concurrency", "key-rate", "key-burst", "key-max-backlog",
		"uses", "share", "ordered", "keep", "keep-failed", "keep-count")
	limit, isKeyDefault := strings.CutPrefix(queueFlag, "key-")
	switch {
	case hasKey && isKeyDefault:
		return usagef("--%s is the default for all keys; for one key, use --%s", queueFlag, limit)
	case hasKey && queueFlag != "":
		return usagef("--%s is a setting of the whole queue; leave out --key", queueFlag)
	case cmd.Flags().Changed("weight") && !hasKey:
		return usagef("--weight is a setting of one key; name it with --key")
	case queueFlag == "" && anyGiven(cmd, "weight", "concurrency", "rate", "burst", "max-backlog") == "":
		return usagef("nothing to set; 'weir set --help' lists the settings, and 'weir stats' shows them")
	}
	return nil
}

func parseShare(s string) (weir.Share, error) {
	if share := weir.Share(s); share == weir.ShareJobs || share == weir.ShareTime {
		return share, nil
	}
	return "", errors.New("write jobs or time")
}

func parseSwitch(s string) (*bool, error) {
	on, err := strconv.ParseBool(s)
	if err != nil && s != "none" {
		return nil, errors.New("write true or false")
	}
	return &on, nil
}

func parseWeight(s string) (float64, error) {
	if s == "none" {
		return 1, nil
	}
	weight, err := strconv.ParseFloat(s, 64)
	switch {
	case err != nil:
		return 0, errors.New("write a number from 0.001 to 1000, or none for 1")
	case weight == 0:
		return 0, errors.New("it must be more than 0; to stop a key, use 'weir pause --key'")
	default:
		return weight, nil
	}
}
