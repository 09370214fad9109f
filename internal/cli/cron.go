package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) cronCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cron",
		Short: "Add jobs on a schedule",
		Long: `Manage schedules. They are kept in the store, and any running worker fires them,
whatever its queues. However many workers there are, a tick adds one job.`,
		Example: `  weir cron set nightly '0 3 * * *' backup --tz Europe/Berlin
  weir cron ls`,
		SuggestFor: []string{"schedule"},
	}
	return withSubcommands(cmd,
		a.cronSetCommand(),
		a.cronLsCommand(),
		a.cronShowCommand(),
		a.cronChangeCommand("pause", "Stop a schedule's ticks", "paused", (*weir.Client).PauseSchedule),
		a.cronChangeCommand("resume", "Undo a pause; the ticks in between are not made up", "resumed",
			(*weir.Client).ResumeSchedule),
		a.cronRunCommand(),
		a.cronChangeCommand("rm", "Delete a schedule, but not its jobs", "deleted", (*weir.Client).DeleteSchedule),
	)
}

func (a *app) cronSetCommand() *cobra.Command {
	var s weir.Schedule
	var job jobFlags
	cmd := &cobra.Command{
		Use:   "set NAME SPEC KIND [JSON]",
		Short: "Create or change a schedule",
		Long: `Create a schedule, or replace the one with this name. Setting the same schedule
again does nothing.

SPEC is minute, hour, day, month and weekday, as for cron, with the seconds first
if there are six fields; or a word such as @daily; or an interval such as 90s.
A Quartz or AWS EventBridge expression means the same here, or is refused if it
is ambiguous.`,
		Example: `  weir cron set nightly '0 3 * * *' backup --tz Europe/Berlin --overlap skip
  weir cron set digest-acme '30 9 * * mon-fri' digest '{"team":"sales"}' --key acme
  weir cron set poll 30s poll --jitter 5s --missed none`,
		Args: argCount(3, 4),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkUniqueFlags(cmd); err != nil {
				return err
			}
			payload, err := a.payload(args[3:])
			if err != nil {
				return err
			}
			s.Name = args[0]
			s.Cron = cronExpression(args[1])
			s.Job = weir.Define[json.RawMessage](args[2], job.allOptions()...).Spec(payload)
			return a.setSchedule(cmd.Context(), s)
		},
	}
	defineScheduleFlags(cmd, &s, &job)
	return cmd
}

func defineScheduleFlags(cmd *cobra.Command, s *weir.Schedule, job *jobFlags) {
	flags := cmd.Flags()
	flags.Var(into(&s.Zone, parseNonEmpty), "tz", "read SPEC in time `ZONE`, such as America/New_York (default UTC)")
	flags.Var(into(&s.Jitter, parseDuration), "jitter", "delay each job by a random time below `DUR`")
	flags.Var(into((*string)(&s.Missed), parseNonEmpty), "missed",
		"`WHICH` ticks to make up after a time with no worker: latest, all\nor none (default latest)")
	flags.Var(into(&s.Window, positive(parseDuration)), "window",
		"with --missed all, go back no further than `DUR` (default 24h)")
	flags.Var(into((*string)(&s.Overlap), parseNonEmpty), "overlap",
		"`WHAT` a tick does while an earlier one's job is unfinished: allow,\nskip or wait (default allow)")
	job.define(cmd)
	completeFlag(cmd, "missed", oneOf(weir.MissedLatest, weir.MissedAll, weir.MissedNone))
	completeFlag(cmd, "overlap", oneOf(weir.OverlapAllow, weir.OverlapSkip, weir.OverlapWait))
}

// cronExpression translates what only the command line accepts: an interval without "@every", or in days.
// It returns any other spec unchanged.
func cronExpression(spec string) string {
	interval := strings.TrimSpace(strings.TrimPrefix(spec, "@every "))
	d, err := parseDuration(interval)
	if err != nil {
		return spec
	}
	if daysTerm.MatchString(interval) {
		interval = strings.Replace(d.String(), "h0m0s", "h", 1)
	}
	return "@every " + interval
}

func (a *app) setSchedule(ctx context.Context, s weir.Schedule) error {
	var changed bool
	set := func(c *weir.Client) (err error) {
		changed, err = c.SetSchedule(ctx, s)
		return err
	}
	if err := tryOnScratchStore(set); err != nil {
		return err
	}
	return a.withClient(ctx, func(c *weir.Client) error {
		if err := set(c); err != nil {
			return err
		}
		info, err := c.Schedule(ctx, s.Name)
		if err != nil {
			return err
		}
		if info.Cron != strings.Join(strings.Fields(s.Cron), " ") {
			a.console.say("read %q as %q", s.Cron, info.Cron)
		}
		if changed {
			a.console.say("set schedule %q; next: %s", s.Name, nextText(info))
		} else {
			a.console.say("schedule %q is unchanged; next: %s", s.Name, nextText(info))
		}
		return nil
	})
}

// cronChangeCommand returns a command that calls change with a schedule's name. did is the verb's past tense.
func (a *app) cronChangeCommand(
	verb, short, did string, change func(*weir.Client, context.Context, string) error,
) *cobra.Command {
	return a.scheduleCommand(verb, short, func(ctx context.Context, c *weir.Client, name string) error {
		if err := change(c, ctx, name); err != nil {
			return err
		}
		a.console.say("%s schedule %q", did, name)
		return nil
	})
}

func (a *app) cronRunCommand() *cobra.Command {
	run := func(ctx context.Context, c *weir.Client, name string) error {
		receipt, err := c.RunSchedule(ctx, name)
		if err != nil {
			return err
		}
		a.noteDuplicate(receipt)
		fmt.Fprintln(a.stdout, receipt.ID)
		return nil
	}
	return a.scheduleCommand("run", "Add a schedule's job now, and print its id", run)
}

// scheduleCommand returns a command that takes the name of an existing schedule.
func (a *app) scheduleCommand(
	verb, short string, run func(ctx context.Context, c *weir.Client, name string) error,
) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NAME",
		Short:   short,
		Example: "  weir cron " + verb + " nightly",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withExistingClient(ctx, func(c *weir.Client) error { return run(ctx, c, args[0]) })
		},
	}
}

// tickTime writes a time in the zone of its schedule.
func tickTime(t time.Time) string { return t.Format("Mon 2006-01-02 15:04:05 MST") }

// nextText says when a schedule ticks next, or why it does not.
func nextText(s *weir.ScheduleInfo) string {
	const overdueAfter = 5 * time.Second
	switch {
	case s.Paused:
		return "paused"
	case s.Error != "":
		return "unreadable"
	case len(s.Next) == 0:
		return "never"
	case time.Since(s.Next[0]) > overdueAfter:
		return tickTime(s.Next[0]) + " (overdue)"
	default:
		return tickTime(s.Next[0])
	}
}
