package cli

import (
	"context"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
)

// linkFlags are the flags of "add" that tie a job to others. They make no sense for a schedule.
type linkFlags struct {
	group  string
	after  []int64
	anyway bool
}

func (f *linkFlags) define(cmd *cobra.Command) {
	addAfter := func(list string) error {
		ids, err := parseIDs(list)
		f.after = append(f.after, ids...)
		return err
	}
	flags := cmd.Flags()
	flags.Var(into(&f.group, parseNonEmpty), "group", "join its key's group `NAME`; see 'weir group'")
	flags.Var(flagFunc(addAfter), "after",
		"wait for the jobs `ID[,ID]`, and be cancelled unless all succeed (repeatable)")
	flags.BoolVar(&f.anyway, "anyway", false, "with --after, run however those jobs end")
}

// link returns the flags' options, and the context in which to add the jobs. If this process is the command of a
// member, that context lets them join the member's group even if it is closed.
func (a *app) link(cmd *cobra.Command, f linkFlags) (ctx context.Context, options []weir.Option) {
	ctx = cmd.Context()
	if len(f.after) > 0 {
		options = append(options, weir.After(f.after...))
	}
	if f.anyway {
		options = append(options, weir.Anyway())
	}
	if f.group == "" {
		return ctx, options
	}
	options = append(options, weir.Group(f.group))
	if f.group != a.jobVariable("WEIR_GROUP") {
		return ctx, options
	}
	own := flow.GroupRef{Key: a.jobVariable("WEIR_KEY"), Name: f.group}
	if !cmd.Flags().Changed("key") {
		options = append(options, weir.Key(own.Key))
	}
	id, _ := strconv.ParseInt(a.jobVariable("WEIR_JOB_ID"), 10, 64) // To a server, 0 is no member.
	return context.WithValue(ctx, flow.MemberKey{}, flow.RunningMember{ID: id, Group: own}), options
}

// jobVariable returns a variable that "weir work" has set for the command that runs this process.
// It returns "" if there is no such worker, or if --store names another store than that worker's.
func (a *app) jobVariable(name string) string {
	workersStore := os.Getenv("WEIR_STORE")
	isOtherStore := workersStore != withheldStore && workersStore != locationForCommands(a.location(), true)
	if os.Getenv("WEIR_JOB_ID") == "" || isOtherStore {
		return ""
	}
	return os.Getenv(name)
}

func groupOf(spec weir.Spec) flow.GroupRef { return flow.GroupRef{Key: spec.Key(), Name: spec.Group()} }
