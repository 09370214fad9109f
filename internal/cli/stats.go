package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) statsCommand() *cobra.Command {
	var asJSON bool
	var keysOf string
	keyLimit := 20
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count each queue's jobs by state",
		Long: `Count each queue's jobs by state. Finished jobs count for as long as they are
kept. OLDEST is how long the longest-waiting ready job has been due.

With --keys, list a queue's busiest keys, each with its jobs, its weight, the
limits that it is under, and what blocks it. TIME is how long its jobs have held
workers' slots in about the last minute, SHARE is its part of the queue's time,
and WAIT is how long those jobs waited to start, on average.`,
		Example: `  weir stats
  weir stats --keys mail
  weir stats --json | jq '.queues[] | {name, ready}'`,
		SuggestFor: []string{"queues"},
		Args:       argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if keysOf == "" && cmd.Flags().Changed("limit") {
				return usagef("--limit is for the keys of one queue; name it with --keys")
			}
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				if keysOf != "" {
					return a.listKeys(cmd.Context(), c, keysOf, keyLimit, asJSON)
				}
				queues, err := c.Stats(cmd.Context())
				switch {
				case err != nil:
					return err
				case asJSON:
					return writeJSON(a.stdout, map[string]any{"queues": queues})
				}
				a.printStats(queues)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object, with each queue's settings too")
	cmd.Flags().Var(into(&keysOf, parseNonEmpty), "keys", "list the busiest keys of `QUEUE`")
	cmd.Flags().Var(into(&keyLimit, parseCount), "limit", "with --keys, list at most `N` keys; 0 is all (default 20)")
	completeFlag(cmd, "keys", a.completeOneQueue)
	return cmd
}

func (a *app) printStats(queues []weir.QueueStats) {
	if len(queues) == 0 {
		a.console.say("no queues found")
		return
	}
	t := newTable(a.stdout,
		"QUEUE", "SCHEDULED", "READY", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED", "OLDEST", "")
	for _, q := range queues {
		row := []string{q.Name}
		for _, n := range countsByState(q) {
			row = append(row, strconv.Itoa(n))
		}
		row = append(row, oldestText(q.Ready, q.OldestReady), strings.Join(queueNotes(q), ", "))
		t.add(row...)
	}
	t.flush()
}

// oldestText returns how long the oldest ready job has waited, or "-" if no job is ready.
func oldestText(ready int, waited time.Duration) string {
	if ready == 0 {
		return "-"
	}
	return age(waited)
}

// queueNotes lists what may keep a queue's jobs waiting.
func queueNotes(q weir.QueueStats) (notes []string) {
	if q.Paused {
		notes = append(notes, "paused")
	} else if q.Blocked > 0 {
		notes = append(notes, listCounts(count{q.Blocked, "blocked by key"}))
	}
	s := q.Settings
	if *s.Ordered {
		notes = append(notes, "ordered")
	}
	if s.Share == weir.ShareJobs {
		notes = append(notes, "share jobs")
	}
	if len(s.Uses) > 0 {
		notes = append(notes, "uses "+strings.Join(s.Uses, ","))
	}
	notes = append(notes, describeLimits("", s.Concurrency, s.Rate, s.MaxBacklog)...)
	return append(notes, describeLimits("key-", s.KeyConcurrency, s.KeyRate, s.KeyMaxBacklog)...)
}

// countsByState returns a queue's counts in the order of [weir.States].
func countsByState(q weir.QueueStats) []int {
	return []int{q.Scheduled, q.Ready, q.Running, q.Succeeded, q.Failed, q.Cancelled, q.Expired}
}

func queueNames(queues []weir.QueueStats) (names []string) {
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}

// noteEmptyQueues points out the named queues that have no jobs, since such a
// name may be misspelled.
func (a *app) noteEmptyQueues(ctx context.Context, c *weir.Client, names ...string) error {
	queues, err := c.Stats(ctx)
	switch {
	case errors.Is(err, weir.ErrDenied):
		return nil
	case err != nil:
		return err
	}
	isEmpty := func(q weir.QueueStats) bool { return slices.Max(countsByState(q)) == 0 }
	used := queueNames(slices.DeleteFunc(queues, isEmpty))
	hint := ""
	if len(used) > 0 {
		hint = "; the queues with jobs are: " + listNames(used)
	}
	for _, name := range names {
		if !slices.Contains(used, name) {
			a.console.say("queue %q has no jobs%s", name, hint)
		}
	}
	return nil
}
