package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) tenantCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tenant",
		Short: "Set a key's weight and limits over all queues, pause it, or erase it",
		Long: `Manage tenants. A tenant is a key over all queues, including those that appear
later. It has the settings of its plan, except where it has its own.`,
		Example: `  weir tenant set acme --plan pro
  weir tenant ls`,
		SuggestFor: []string{"key"},
	}
	return withSubcommands(cmd,
		a.tenantSetCommand(),
		a.tenantLsCommand(),
		a.tenantShowCommand(),
		a.tenantPauseCommand("pause", "Stop starting a tenant's jobs, in every queue", "paused", (*weir.Client).PauseTenant),
		a.tenantPauseCommand("resume", "Undo a tenant's pause", "resumed", (*weir.Client).ResumeTenant),
		a.tenantEraseCommand(),
	)
}

// withSubcommands completes a command that does nothing by itself.
func withSubcommands(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	var verbs []string
	for _, sub := range subcommands {
		verbs = append(verbs, sub.Name())
	}
	last := len(verbs) - 1
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		return usagef("say what to do: %s or %s", strings.Join(verbs[:last], ", "), verbs[last])
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

func (a *app) tenantSetCommand() *cobra.Command {
	var plan string
	var terms termsFlags
	cmd := &cobra.Command{
		Use:   "set KEY",
		Short: "Change a tenant's plan, weight or limits",
		Long: `Change the settings of a key over all queues. They hold across all workers, and
apply to jobs that are already there. Other settings stay as they are.

A tenant's own setting beats its plan's. The value none goes back to the plan's,
and unlimited exempts the tenant from the plan's limit.`,
		Example: `  weir tenant set acme --plan pro
  weir tenant set acme --concurrency 50 --rate 100/s
  weir tenant set acme --concurrency none`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if anyGiven(cmd, "plan", "weight", "concurrency", "rate", "burst", "max-backlog") == "" {
				return usagef("nothing to set; 'weir tenant set --help' lists the settings")
			}
			s, err := terms.tenantValues()
			if err != nil {
				return err
			}
			set := func(c *weir.Client) error { return c.SetTenant(cmd.Context(), args[0], s) }
			if err := tryOnScratchStore(set); err != nil {
				return err
			}
			s.Plan = plan
			if plan == "none" {
				s.Plan = weir.DefaultPlan
			}
			return a.change(cmd.Context(), set, "changed the settings of tenant %q", args[0])
		},
	}
	cmd.Flags().Var(into(&plan, parseNonEmpty), "plan", "put it on the plan `NAME` (initially default, as with none)")
	terms.define(cmd)
	return cmd
}

// change makes a change to the store, which it creates if need be, and confirms it.
func (a *app) change(ctx context.Context, change func(*weir.Client) error, format string, args ...any) error {
	return a.withClient(ctx, a.confirming(change, format, args...))
}

func (a *app) confirming(change func(*weir.Client) error, format string, args ...any) func(*weir.Client) error {
	return func(c *weir.Client) error {
		if err := change(c); err != nil {
			return err
		}
		a.console.say(format, args...)
		return nil
	}
}

// tenantPauseCommand returns a command that calls change with a key. did is the verb's past tense.
func (a *app) tenantPauseCommand(
	verb, short, did string, change func(*weir.Client, context.Context, string) error,
) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " KEY",
		Short:   short,
		Example: "  weir tenant " + verb + " acme",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run := func(c *weir.Client) error { return change(c, cmd.Context(), args[0]) }
			if err := tryOnScratchStore(run); err != nil {
				return err
			}
			return a.change(cmd.Context(), run, "%s tenant %q", did, args[0])
		},
	}
}

func (a *app) tenantLsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List the keys that have a tenant's settings or unfinished jobs",
		Example: "  weir tenant ls",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				tenants, err := c.Tenants(cmd.Context())
				if err != nil {
					return err
				}
				header := []string{"KEY", "PLAN", "SCHEDULED", "READY", "RUNNING", "WEIGHT", "LIMITS", ""}
				return printList(a, "tenants", tenants, asJSON, header, tenantRow)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

// printList prints a table, or one JSON object a line. noun names the items.
func printList[T any](a *app, noun string, items []T, asJSON bool, header []string, row func(*T) []string) error {
	if asJSON {
		for i := range items {
			if err := writeJSON(a.stdout, items[i]); err != nil {
				return err
			}
		}
		return nil
	}
	if len(items) == 0 {
		a.console.say("no %s found", noun)
		return nil
	}
	t := newTable(a.stdout, header...)
	for i := range items {
		t.add(row(&items[i])...)
	}
	t.flush()
	return nil
}

func tenantRow(t *weir.TenantInfo) []string {
	note := ""
	if t.Paused {
		note = "paused"
	}
	counts := []string{strconv.Itoa(t.Scheduled), strconv.Itoa(t.Ready), strconv.Itoa(t.Running)}
	return slices.Concat([]string{cmp.Or(t.Key, `""`), t.Settings.Plan}, counts, termsCells(t.InForce), []string{note})
}

func (a *app) tenantShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show KEY",
		Short:   "Show a tenant's jobs and settings, and where each setting comes from",
		Example: "  weir tenant show acme",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				tenant, err := c.Tenant(cmd.Context(), args[0])
				switch {
				case err != nil:
					return err
				case asJSON:
					return writeJSON(a.stdout, tenant)
				}
				a.printTenant(&tenant)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

func (a *app) printTenant(t *weir.TenantInfo) {
	source := func(isInherited bool) string {
		if isInherited {
			return ""
		}
		return " (its own)"
	}
	count := func(n int) string {
		if n <= 0 {
			return "none"
		}
		return strconv.Itoa(n)
	}
	own := &t.Settings
	fields := [][2]string{
		{"key", cmp.Or(t.Key, `""`)},
		{"plan", own.Plan},
		{"paused", cmp.Or(yesOrNothing(t.Paused), "no")},
		{"jobs", fmt.Sprintf("%d scheduled, %d ready, %d running", t.Scheduled, t.Ready, t.Running)},
		{"weight", weightText(t.InForce.Weight) + source(own.Weight == weir.Inherit)},
		{"concurrency", count(t.InForce.Concurrency) + source(own.Concurrency == weir.Inherit)},
		{"rate", t.InForce.Rate.String() + source(own.Rate.Count == weir.Inherit)},
		{"max backlog", count(t.InForce.MaxBacklog) + source(own.MaxBacklog == weir.Inherit)},
	}
	table := newTable(a.stdout, fields[0][:]...)
	for _, field := range fields[1:] {
		table.add(field[:]...)
	}
	table.flush()
}

func (a *app) tenantEraseCommand() *cobra.Command {
	var isSure, asJSON bool
	cmd := &cobra.Command{
		Use:   "erase KEY --yes",
		Short: "Stop a tenant's jobs, and delete all that the store has of it",
		Long: `Stop a key's running jobs, and delete its jobs, results, unique names, schedules,
settings and history, in every queue. This cannot be undone. Stop adding jobs
for the key first.

If it is cut off, the tenant stays paused. Run it again to finish.`,
		Example: "  weir tenant erase acme --yes",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !isSure {
				return usagef("this deletes all jobs, schedules and settings of %q for good; add --yes to go ahead", args[0])
			}
			s, err := a.openOrFail(cmd.Context(), "erase a tenant from")
			if err != nil {
				return err
			}
			return useAndClose(s, func(s weir.Store) error {
				erased, err := a.client(a.audited(s), nil).EraseTenant(cmd.Context(), args[0])
				switch {
				case err != nil:
					return err
				case asJSON:
					return writeJSON(a.stdout, erased)
				}
				a.console.say("erased tenant %q, with %s and %s",
					args[0], plural(erased.Jobs, "job"), plural(erased.Schedules, "schedule"))
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&isSure, "yes", false, "go ahead")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the counts as a JSON object")
	return cmd
}
