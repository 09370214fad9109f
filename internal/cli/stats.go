package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) statsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count each queue's jobs by state",
		Long: `Count each queue's jobs by state. Finished jobs count for as long as they are
kept. OLDEST is how long the longest-waiting ready job has been due.`,
		Example: `  weir stats
  weir stats --json | jq '.queues[] | {name, ready}'`,
		SuggestFor: []string{"queues"},
		Args:       takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.inspect(cmd.Context(), func(c *weir.Client) error {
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
	return cmd
}

func (a *app) printStats(queues []weir.QueueStats) {
	if len(queues) == 0 {
		a.console.say("no queues found")
		return
	}
	t := newTable(a.stdout, "QUEUE", "SCHEDULED", "READY", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED", "OLDEST", "")
	for _, q := range queues {
		row := []string{q.Name}
		for _, n := range countsByState(q) {
			row = append(row, strconv.Itoa(n))
		}
		oldest, note := "-", listCounts(count{q.Blocked, "paused by key"})
		if q.Ready > 0 {
			oldest = age(q.OldestReady)
		}
		if q.Paused {
			note = "paused"
		}
		t.add(append(row, oldest, note)...)
	}
	t.flush()
}

// countsByState is in the order of [weir.States].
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
	if err != nil {
		return err
	}
	used := queueNames(slices.DeleteFunc(queues, func(q weir.QueueStats) bool { return slices.Max(countsByState(q)) == 0 }))
	hint := ""
	if len(used) > 0 {
		hint = "; the queues with jobs are: " + abridge(strings.Join(used, ", "), 200)
	}
	for _, name := range names {
		if !slices.Contains(used, name) {
			a.console.say("queue %q has no jobs%s", name, hint)
		}
	}
	return nil
}
