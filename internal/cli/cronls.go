package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) cronLsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List the schedules, with their next and last ticks",
		Long: `List the schedules, with their next and last ticks. A tick is overdue while no
worker is running to fire it.`,
		Example: `  weir cron ls
  weir cron ls --json | jq -r '.next[0]'`,
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return a.withExistingClient(ctx, func(c *weir.Client) error { return a.listSchedules(ctx, c, asJSON) })
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func (a *app) listSchedules(ctx context.Context, c *weir.Client, asJSON bool) error {
	t := newTable(a.stdout, "NAME", "SPEC", "KIND", "KEY", "NEXT", "LAST")
	found := false
	for s, err := range c.Schedules(ctx) {
		if err != nil {
			return err
		}
		if a.stdout.err != nil {
			return a.stdout.err
		}
		found = true
		if asJSON {
			_ = writeJSON(a.stdout, s) // the output keeps its error
			continue
		}
		last := "-"
		if n := len(s.History); n > 0 {
			tick := s.History[n-1]
			last = fmt.Sprintf("%s ago, %s", age(time.Since(tick.At)), tickOutcome(tick))
		}
		if s.Error != "" {
			a.console.say("%s", s.Error)
		}
		t.add(s.Name, cmp.Or(s.Cron, "-"), cmp.Or(s.Job.Kind(), "-"), cmp.Or(s.Job.Key(), "-"), nextText(s), last)
	}
	if !found {
		a.console.say("no schedules found; 'weir cron set' creates one")
	} else if !asJSON {
		t.flush()
	}
	return nil
}

func (a *app) cronShowCommand() *cobra.Command {
	var asJSON bool
	show := func(ctx context.Context, c *weir.Client, name string) error {
		s, err := c.Schedule(ctx, name)
		switch {
		case err != nil:
			return err
		case asJSON:
			return writeJSON(a.stdout, s)
		}
		a.printSchedule(s)
		return nil
	}
	cmd := a.scheduleCommand("show", "Show a schedule, and what became of its latest ticks", show)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

func (a *app) printSchedule(s *weir.ScheduleInfo) {
	next := []string{nextText(s)}
	for _, tick := range s.Next[min(1, len(s.Next)):] { // nextText has covered the first
		next = append(next, tickTime(tick))
	}
	missed := string(s.Missed)
	if s.Window > 0 {
		missed += fmt.Sprint(", within ", s.Window)
	}
	var history strings.Builder
	for _, tick := range s.History {
		fmt.Fprintf(&history, "%s  %s\n", tickTime(tick.At), tickOutcome(tick))
	}
	a.printFields([]field{
		{"name", s.Name},
		{"spec", s.Cron},
		{"zone", s.Zone},
		{"jitter", durationText(s.Jitter)},
		{"missed", missed},
		{"overlap", string(s.Overlap)},
		{"kind", s.Job.Kind()},
		{"queue", s.Job.Queue()},
		{"key", s.Job.Key()},
		{"sequence", s.Job.Sequence()},
		{"urgent", yesOrNothing(s.Job.Urgent())},
		{"costs", costsText(s.Job.Costs())},
		{"on failure", s.Job.OnFailure()},
		{"payload", string(s.Job.Payload())},
		{"error", s.Error},
		{"next", strings.Join(next, "\n")},
		{"history", history.String()},
	})
}

func tickOutcome(t weir.Tick) string {
	switch {
	case t.Outcome == weir.Skipped:
		return fmt.Sprintf("skipped for job %d", t.Job)
	case t.Outcome == weir.TickRefused:
		return "refused by a full backlog"
	case t.Job != 0:
		return fmt.Sprint("job ", t.Job)
	case !t.Through.IsZero():
		return "missed, as were all through " + tickTime(t.Through)
	default:
		return string(t.Outcome)
	}
}
