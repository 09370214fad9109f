package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Name a weight and limits that many tenants have",
		Long: `Manage plans. Each tenant of a plan has its weight and limits, over all queues.
The plan named default covers every key that has been given no other, the
default key included.`,
		Example: `  weir plan set default --concurrency 2 --max-backlog 10000
  weir plan set pro --weight 3 --concurrency 10
  weir tenant set acme --plan pro`,
	}
	return withSubcommands(cmd, a.planSetCommand(), a.planLsCommand(), a.planRmCommand())
}

// termsFlags are the flags for the weight and the limits of a plan or a tenant.
type termsFlags struct {
	weight float64
	limits limitFlags
}

func (f *termsFlags) define(cmd *cobra.Command) {
	parse := func(s string) (float64, error) {
		if s == "none" {
			return weir.Inherit, nil
		}
		if _, err := strconv.ParseFloat(s, 64); err != nil {
			return 0, errors.New("write a number from 0.001 to 1000, or none")
		}
		return parseWeight(s)
	}
	cmd.Flags().Var(into(&f.weight, parse), "weight", "a share `W` of the workers, from 0.001 to 1000 (initially 1)")
	f.limits.define(cmd, "", "")
}

// values returns the settings. A limit that was given as "none" is returned as the value of cleared.
func (f *termsFlags) values(cleared int) (weir.PlanSettings, error) {
	s := weir.PlanSettings{Weight: f.weight}
	s.Concurrency, s.Rate, s.MaxBacklog = f.limits.values(cleared)
	return s, f.limits.check()
}

// tenantValues returns the settings as a tenant's own, with no plan.
func (f *termsFlags) tenantValues() (weir.TenantSettings, error) {
	own, err := f.values(weir.Inherit)
	return weir.TenantSettings{
		Weight:      own.Weight,
		Concurrency: own.Concurrency,
		Rate:        own.Rate,
		MaxBacklog:  own.MaxBacklog,
	}, err
}

func (a *app) planSetCommand() *cobra.Command {
	var terms termsFlags
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create or change a plan",
		Long: `Create or change a plan. The limits are for each of its tenants. A change reaches
them all at once, and their waiting jobs too. Other settings stay as they are,
and the value none clears one.`,
		Example: "  weir plan set pro --weight 3 --concurrency 10 --rate 600/1m",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "none" {
				return usagef("choose another name: '--plan none' means the plan default")
			}
			s, err := terms.values(weir.NoLimit)
			if err != nil {
				return err
			}
			set := func(c *weir.Client) error { return c.SetPlan(cmd.Context(), args[0], s) }
			if err := tryOnScratchStore(set); err != nil {
				return err
			}
			return a.change(cmd.Context(), set, "set plan %q", args[0])
		},
	}
	terms.define(cmd)
	return cmd
}

func (a *app) planLsCommand() *cobra.Command {
	var asJSON bool
	row := func(p *weir.PlanInfo) []string { return append([]string{p.Name}, termsCells(p.Settings)...) }
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List the plans",
		Example: "  weir plan ls",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				plans, err := c.Plans(cmd.Context())
				if err != nil {
					return err
				}
				return printList(a, "plans", plans, asJSON, []string{"PLAN", "WEIGHT", "LIMITS"}, row)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

// termsCells returns the columns WEIGHT and LIMITS.
func termsCells(s weir.PlanSettings) []string {
	return []string{weightText(s.Weight), strings.Join(describeLimits("", s.Concurrency, s.Rate, s.MaxBacklog), ", ")}
}

func weightText(weight float64) string { return strconv.FormatFloat(weight, 'f', -1, 64) }

func (a *app) planRmCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Short:   "Delete a plan that no tenant has been given",
		Example: "  weir plan rm trial",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			remove := func(c *weir.Client) error { return c.DeletePlan(cmd.Context(), args[0]) }
			return a.withExistingClient(cmd.Context(), a.confirming(remove, "deleted plan %q", args[0]))
		},
	}
}
