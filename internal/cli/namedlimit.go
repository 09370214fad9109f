package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) limitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "limit",
		Short: "Name a limit that several queues share",
		Long: `Manage named limits. One counts the jobs of all the queues that use it, in total
and for each key. When it is scarce, keys share it by weight.`,
		Example: `  weir limit set llm --rate 90000/1m --concurrency 20
  weir set summarize --uses llm
  weir add summarize '{"doc":7}' --cost llm=1200`,
	}
	return withSubcommands(cmd, a.limitSetCommand(), a.limitLsCommand(), a.limitSnoozeCommand(), a.limitRmCommand())
}

// namedLimitFlags are the flags for the settings of a named limit.
type namedLimitFlags struct{ total, perKey limitFlags }

func (f *namedLimitFlags) define(cmd *cobra.Command) {
	f.total.defineForStarts(cmd, "", "")
	f.perKey.defineForStarts(cmd, "key-", "for each key, ")
}

func (f *namedLimitFlags) values() (s weir.LimitSettings, err error) {
	s.Concurrency, s.Rate, _ = f.total.values(weir.NoLimit)
	s.KeyConcurrency, s.KeyRate, _ = f.perKey.values(weir.NoLimit)
	return s, cmp.Or(f.total.check(), f.perKey.check())
}

func (a *app) limitSetCommand() *cobra.Command {
	var flags namedLimitFlags
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create or change a named limit",
		Long: `Create or change a named limit. Other settings stay as they are, and the value
none clears one. 'weir set QUEUE --uses NAME' puts a queue under it.

A job counts as 1, or as its --cost. The cost counts against the rates or, if
the limit has no rate, against its concurrency.`,
		Example: `  weir limit set llm --rate 90000/1m --key-rate 30000/1m
  weir limit set crm --concurrency 10 --key-concurrency 2`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if uses, _ := parseUses(args[0]); args[0] != "" && !slices.Equal(uses, args) {
				return usagef("choose another name: --uses would not take %.40q for one limit", args[0])
			}
			s, err := flags.values()
			if err != nil {
				return err
			}
			set := func(c *weir.Client) error { return c.SetLimit(cmd.Context(), args[0], s) }
			if err := tryOnScratchStore(set); err != nil {
				return err
			}
			return a.change(cmd.Context(), set, "set limit %q", args[0])
		},
	}
	flags.define(cmd)
	return cmd
}

func (a *app) limitLsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List the named limits, and the queues that use them",
		Example: "  weir limit ls",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				limits, err := c.Limits(cmd.Context())
				if err != nil {
					return err
				}
				return printList(a, "limits", limits, asJSON, []string{"LIMIT", "SETTINGS", "IN USE", "QUEUES", ""}, limitRow)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func limitRow(l *weir.LimitInfo) []string {
	s := &l.Settings
	settings := slices.Concat(
		describeLimits("", s.Concurrency, s.Rate, 0),
		describeLimits("key-", s.KeyConcurrency, s.KeyRate, 0),
	)
	inUse := "-"
	if s.Concurrency > 0 {
		inUse = strconv.Itoa(l.InUse)
	}
	note := ""
	if l.SnoozedFor > 0 {
		note = "snoozed for " + shortDuration(l.SnoozedFor)
	}
	return []string{l.Name, strings.Join(settings, ", "), inUse, strings.Join(l.Queues, ", "), note}
}

func (a *app) limitSnoozeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snooze NAME DUR",
		Short: "Hold every queue that uses a limit for some time",
		Long: `Start no job of the queues that use a limit for DUR from now. This replaces any
earlier snooze, so 0 ends one. Pauses stay as they are.`,
		Example: "  weir limit snooze llm 10m",
		Args:    argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := parseDuration(args[1])
			if err != nil {
				return usagef("invalid duration %.40q: %v", args[1], err)
			}
			snooze := func(c *weir.Client) error { return c.SnoozeLimit(cmd.Context(), args[0], d) }
			did := fmt.Sprintf("snoozed limit %q for %v", args[0], d)
			if d == 0 {
				did = fmt.Sprintf("ended any snooze of limit %q", args[0])
			}
			return a.withExistingClient(cmd.Context(), a.confirming(snooze, "%s", did))
		},
	}
}

func (a *app) limitRmCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Short:   "Delete a named limit that no queue uses",
		Example: "  weir limit rm llm",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			remove := func(c *weir.Client) error { return c.DeleteLimit(cmd.Context(), args[0]) }
			return a.withExistingClient(cmd.Context(), a.confirming(remove, "deleted limit %q", args[0]))
		},
	}
}

// parseUses reads the names of limits, with commas between them. It returns an empty list for "none".
func parseUses(s string) ([]string, error) {
	if s == "none" {
		return []string{}, nil
	}
	names := strings.Split(s, ",")
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}
	if slices.Contains(names, "") {
		return nil, errors.New("write the names of limits with commas between them, or none")
	}
	return names, nil
}
