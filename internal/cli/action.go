package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) retryCommand() *cobra.Command {
	bulk := &weir.Bulk{Action: weir.ActionRetry}
	cmd := a.actionCommand(bulk, "retried", &cobra.Command{
		Short: "Run jobs again, now",
		Long: `Make jobs ready now. A finished job gets all its attempts back, and a scheduled
one is only brought forward. A job with steps goes on from the one that failed.

Filters select failed, cancelled and expired jobs, unless --state names others.
A job whose unique name now belongs to another job is skipped and reported.`,
		Example: `  weir retry 42 43
  weir retry --queue mail --error 'connection refused' --dry-run
  weir retry --group import-7 --from-start
  weir retry --all`,
	})
	fromStart := cmd.Flags().Bool("from-start", false,
		"drop a finished job's steps, signals and checkpoint, so that all of it runs again")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *fromStart {
			bulk.Action = weir.ActionRestart
		}
	}
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	bulk := &weir.Bulk{Action: weir.ActionCancel}
	cmd := a.actionCommand(bulk, "cancelled", &cobra.Command{
		Short: "Cancel waiting or running jobs",
		Long: `Cancel jobs. A waiting job ends at once. A running job is stopped by its worker,
and ends as cancelled unless it has succeeded by then.

With --unique, only waiting jobs are cancelled unless --state names others, and
only those of the default key unless --key names others.`,
		Example: `  weir cancel 42
  weir cancel --queue mail --key acme
  weir cancel --queue sync --key acme --unique user-7`,
		SuggestFor: []string{"kill", "stop"},
	})
	byFilter := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f := &bulk.Filter
		if f.Unique == "" {
			return byFilter(cmd, args)
		}
		if f.Keys == nil {
			f.Keys = []string{""}
		}
		otherFlag := anyGiven(cmd,
			"state", "group", "meta", "error", "since", "until", "newest", "limit", "all", "dry-run")
		if len(args) == 0 && len(f.Queues) == 1 && len(f.Keys) == 1 && otherFlag == "" {
			return a.cancelUnique(cmd, f)
		}
		if f.States == nil {
			f.States = []weir.State{weir.Scheduled, weir.Ready}
		}
		return byFilter(cmd, args)
	}
	return cmd
}

// cancelUnique cancels the jobs that wait under a name in one queue and key.
// Unlike a filter, it fails if there is none.
func (a *app) cancelUnique(cmd *cobra.Command, f *weir.Filter) error {
	return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
		ids, err := c.CancelUniqueOf(cmd.Context(), f.Queues[0], f.Keys[0], f.Unique, f.Kinds...)
		for _, id := range ids {
			fmt.Fprintln(a.stdout, "cancelled job", id)
		}
		return err
	})
}

func (a *app) deleteCommand() *cobra.Command {
	return a.actionCommand(&weir.Bulk{Action: weir.ActionDelete}, "deleted", &cobra.Command{
		Short: "Delete jobs and their histories",
		Long:  "Delete jobs and their histories, for good. A running job is stopped by its worker.",
		Example: `  weir delete 42
  weir delete --queue sum --state succeeded
  weir delete --all --dry-run`,
		SuggestFor: []string{"rm", "remove", "purge"},
	})
}

func (a *app) urgeCommand() *cobra.Command {
	return a.actionCommand(&weir.Bulk{Action: weir.ActionUrge}, "urged", &cobra.Command{
		Short: "Put waiting jobs ahead of their keys' other jobs",
		Long: `Make waiting jobs urgent. Each goes ahead of the waiting jobs of its queue, key
and priority, and behind those that were urgent before. Other keys lose nothing.

A job still waits until it is due, and for its turn in its sequence. To make a
scheduled job due now, use 'weir retry'.`,
		Example: `  weir urge 42
  weir urge --key acme --meta order=1234`,
		SuggestFor: []string{"urgent", "bump", "expedite"},
	})
}

// actionCommand adds the flags and behaviour of a bulk action to cmd, which must already have its help texts.
// past is the action's past tense.
func (a *app) actionCommand(bulk *weir.Bulk, past string, cmd *cobra.Command) *cobra.Command {
	action := bulk.Action
	cmd.Use = string(action) + " {ID... | FILTER... | --all}"
	a.filterFlags(cmd, &bulk.Filter)
	flags := cmd.Flags()
	flags.Var(into(&bulk.Filter.Limit, parseCount), "limit", "stop after `N` jobs (default 0, for all)")
	flags.BoolVar(&bulk.All, "all", false, "select every job")
	flags.BoolVar(&bulk.DryRun, "dry-run", false, "only count the jobs, and name those that would be passed over")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		bulk.Filter.IDs, err = parseSelection(*bulk, args)
		if err != nil {
			return err
		}
		ctx, _, release := catchInterrupts(cmd.Context())
		defer release()
		return a.withExistingClient(ctx, func(c *weir.Client) error { return a.apply(ctx, c, *bulk, past) })
	}
	return cmd
}

// parseSelection checks that jobs are selected either by ids or by flags. It returns the distinct ids, if any.
func parseSelection(bulk weir.Bulk, args []string) ([]int64, error) {
	filtered := hasCondition(bulk.Filter) || bulk.All
	switch {
	case len(args) == 0 && !filtered:
		return nil, usagef("say which jobs to %s: give ids, a filter such as --state, or --all", bulk.Action)
	case len(args) > 0 && (filtered || bulk.Filter.Limit > 0 || bulk.Filter.Newest):
		return nil, usagef("give either ids or flags to select jobs, not both")
	}
	if err := checkStates(bulk); err != nil {
		return nil, err
	}
	if err := checkTimeRange(bulk.Filter); err != nil {
		return nil, err
	}
	var ids []int64
	for _, arg := range args {
		id, err := parseID(arg)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// inapplicableStates has the states in which an action does nothing to a job.
var inapplicableStates = map[weir.Action][]weir.State{
	weir.ActionRetry:   {weir.Ready, weir.Running},
	weir.ActionRestart: {weir.Scheduled, weir.Ready, weir.Running},
	weir.ActionCancel:  {weir.Succeeded, weir.Failed, weir.Cancelled, weir.Expired},
	weir.ActionUrge:    {weir.Running, weir.Succeeded, weir.Failed, weir.Cancelled, weir.Expired},
}

// checkStates refuses a --state with which the action could never do anything.
func checkStates(bulk weir.Bulk) error {
	states := bulk.Filter.States
	applies := func(s weir.State) bool { return !slices.Contains(inapplicableStates[bulk.Action], s) }
	if len(states) > 0 && !slices.ContainsFunc(states, applies) {
		return usagef("%s does not apply to %s jobs", bulk.Action, states[0])
	}
	return nil
}

// maxExplained is how many passed-over jobs are reported one by one when a filter has selected them.
const maxExplained = 10

// apply carries out an action and reports on it. It fails if it passes over a job that was selected by its id.
func (a *app) apply(ctx context.Context, c *weir.Client, bulk weir.Bulk, past string) error {
	byID := len(bulk.Filter.IDs) > 0
	passedOver := 0
	bulk.PassedOver = func(id int64, reason error) {
		passedOver++
		if byID || passedOver <= maxExplained {
			a.console.printError(fmt.Errorf("cannot %s job %d: %w", bulk.Action, id, reason))
		}
	}
	progress, stop := a.countJobs()
	bulk.Progress = progress
	done, err := c.Apply(ctx, bulk)
	stop()

	passed := "passed over"
	if bulk.DryRun {
		past = "would " + string(bulk.Action)
		passed = "would pass over"
	}
	if done > 0 || err == nil {
		fmt.Fprintln(a.stdout, past, plural(done, "job"))
	}
	switch {
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	case passedOver > 0 && byID:
		return errReported
	case passedOver > 0:
		a.console.say("%s %s", passed, plural(passedOver, "job"))
	case done == 0 && len(bulk.Filter.Queues) > 0:
		return a.noteEmptyQueues(ctx, c, bulk.Filter.Queues...)
	}
	return nil
}
