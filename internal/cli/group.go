package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
)

func (a *app) groupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "group",
		Short: "Close, watch or cancel a group of jobs",
		Long: `A group begins when a job joins it with 'weir add --group NAME', and is named
within that job's key. Once it is closed and all of its members have ended, it is
done, and its final job is added exactly once.`,
		Example: `  weir add row --from rows.csv --key acme --group import-7
  weir group close import-7 --key acme --then report
  weir group wait import-7 --key acme`,
		SuggestFor: []string{"batch"},
		Args:       cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: close, show, wait, cancel, ls or rm")
		},
	}
	cmd.AddCommand(
		a.groupCloseCommand(),
		a.groupShowCommand(),
		a.groupWaitCommand(),
		a.groupCancelCommand(),
		a.groupLsCommand(),
		a.groupRmCommand(),
	)
	return cmd
}

// A group is the one that a command is about.
type group struct {
	flow.GroupRef
	client *weir.Client
}

func (g group) ofKey() weir.Groups { return g.client.Groups(g.Key) }

func (g group) get(ctx context.Context) (*weir.GroupInfo, error) { return g.ofKey().Get(ctx, g.Name) }

// elsewhere names the other keys that have a group of this name. It is only a hint, so after an error it returns "".
func (g group) elsewhere(ctx context.Context) string {
	var keys []string
	for other, err := range g.client.AllGroups(ctx) {
		if err == nil && other.Name == g.Name && other.Key != g.Key {
			keys = append(keys, strconv.Quote(other.Key))
		}
	}
	slices.Sort(keys)
	switch len(keys) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("key %s has a group of that name; name it with --key", keys[0])
	default:
		return fmt.Sprintf("these keys have a group of that name: %s; name one with --key", listNames(keys))
	}
}

// groupNamed returns the group that a name and the flag --key stand for. Without that flag, a job's
// command means its own key if it names its own group, or the group that it follows.
func (a *app) groupNamed(cmd *cobra.Command, name, key string) flow.GroupRef {
	isOwn := name == a.jobVariable("WEIR_GROUP") || name == a.jobVariable("WEIR_FINAL_OF")
	if isOwn && !cmd.Flags().Changed("key") {
		key = a.jobVariable("WEIR_KEY")
	}
	return flow.GroupRef{Key: key, Name: name}
}

// onGroup makes cmd take the name and the key of an existing group, and call run with it.
func (a *app) onGroup(cmd *cobra.Command, run func(context.Context, group) error) *cobra.Command {
	key := cmd.Flags().String("key", "", "the key `K` of the group's members")
	cmd.Args = argCount(1, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		return a.withExistingClient(ctx, func(c *weir.Client) error {
			g := group{GroupRef: a.groupNamed(cmd, args[0], *key), client: c}
			err := run(ctx, g)
			if errors.Is(err, weir.ErrNoGroup) {
				return fmt.Errorf("there is no %v; %s", g, cmp.Or(g.elsewhere(ctx), "'weir group ls' lists them"))
			}
			return err
		})
	}
	return cmd
}

func (a *app) groupCloseCommand() *cobra.Command {
	var then string
	var job jobFlags
	cmd := &cobra.Command{
		Use:   "close NAME [--then KIND [JSON]]",
		Short: "Let no more members join, and name the final job",
		Long: `Close a group, so that only its running members can add more. With --then, a job
of that kind is added once all members have ended, in whatever state.

--key names the group's key, which is also the final job's. The other flags of
'weir add' describe the final job. Closing a group again in the same way does
nothing, and a group with no members is done at once.`,
		Example: `  weir group close import-7
  weir group close import-7 --key acme --then report '{"to":"ann@example.com"}'`,
		Args: argCount(1, 2),
	}
	cmd.Flags().Var(into(&then, parseNonEmpty), "then", "add a job of `KIND` when all members have ended")
	job.define(cmd)
	asJSON := defineGroupJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkCloseFlags(cmd, args); err != nil {
			return err
		}
		payload, err := a.payload(args[1:])
		if err != nil {
			return err
		}
		// Without --then, the spec serves only to read --key.
		spec := weir.Define[json.RawMessage](cmp.Or(then, "any"), job.allOptions()...).Spec(payload)
		if err := spec.Err(); err != nil {
			return err
		}
		ref := a.groupNamed(cmd, args[0], spec.Key())
		var final []weir.Spec
		if then != "" {
			final = append(final, spec.With(weir.Key(ref.Key)))
		}
		return a.closeGroup(cmd.Context(), ref, final, *asJSON)
	}
	return cmd
}

func checkCloseFlags(cmd *cobra.Command, args []string) (err error) {
	if cmd.Flags().Changed("then") {
		return checkUniqueFlags(cmd)
	}
	if len(args) > 1 {
		return usagef("unexpected argument %q; to name a final job, write --then KIND [JSON]", args[1])
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"key", "json", "store"}, flag.Name) {
			err = usagef("--%s describes the final job; name its kind with --then", flag.Name)
		}
	})
	return err
}

func (a *app) closeGroup(ctx context.Context, ref flow.GroupRef, final []weir.Spec, asJSON bool) error {
	closeIt := func(c *weir.Client) error {
		if len(final) == 0 {
			return c.Groups(ref.Key).Close(ctx, ref.Name)
		}
		return c.CloseGroup(ctx, ref.Name, final...) // This also notices members that were added without their key.
	}
	if err := tryOnScratchStore(closeIt); err != nil {
		return err
	}
	return a.withClient(ctx, func(c *weir.Client) error {
		g := group{GroupRef: ref, client: c}
		err := closeIt(c)
		if invalid, ok := errors.AsType[*weir.InvalidError](err); ok && invalid.Field == "group" {
			if hint := g.elsewhere(ctx); hint != "" {
				return usagef("there is no %v; %s", g, hint)
			}
		}
		if err != nil {
			return err
		}
		return a.reportChange(ctx, g, "closed", asJSON)
	})
}

func defineGroupJSON(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the group as a JSON object")
}

// reportChange says what has been done to a group, and how it stands now. did is the verb's past tense.
func (a *app) reportChange(ctx context.Context, g group, did string, asJSON bool) error {
	info, err := g.get(ctx)
	switch {
	case errors.Is(err, weir.ErrDenied) && !asJSON: // a server's token may allow closing but not reading
		a.console.say("%s %v", did, g)
		return nil
	case err != nil:
		return fmt.Errorf("%s %v, but %w", did, g, err)
	}
	a.console.say("%s %v: %s", did, g, cmp.Or(memberCounts(info), "it has no members"))
	if info.Total == 0 {
		if hint := g.elsewhere(ctx); hint != "" {
			a.console.say("note: %s", hint)
		}
	}
	if asJSON {
		return writeJSON(a.stdout, info)
	}
	return nil
}

func (a *app) groupCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel NAME",
		Short: "Close a group, and cancel its unfinished members",
		Long: `Close a group if it is open, and cancel its unfinished members, also those that
they still add. If it has a final job, that runs once they have ended.`,
		Example: "  weir group cancel import-7 --key acme",
	}
	asJSON := defineGroupJSON(cmd)
	return a.onGroup(cmd, func(ctx context.Context, g group) error {
		if err := g.ofKey().Cancel(ctx, g.Name); err != nil {
			return err
		}
		return a.reportChange(ctx, g, "cancelled", *asJSON)
	})
}

func (a *app) groupRmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm NAME",
		Short: "Forget a group and free its name, but keep its jobs",
		Long: `Forget a group that has no unfinished member, and free its name. Otherwise a
group is forgotten a week after it is done, and kept if it is never closed.`,
		Example: "  weir group rm import-7 --key acme",
	}
	return a.onGroup(cmd, func(ctx context.Context, g group) error {
		err := g.ofKey().Delete(ctx, g.Name)
		if errors.Is(err, weir.ErrGroupBusy) {
			return fmt.Errorf("%w; wait for it, or use 'weir group cancel'", err)
		}
		if err == nil {
			a.console.say("deleted %v", g)
		}
		return err
	})
}
