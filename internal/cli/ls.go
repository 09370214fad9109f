package cli

import (
	"bufio"
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) lsCommand() *cobra.Command {
	filter := weir.Filter{Limit: 100}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List jobs",
		Long: `List jobs, lowest id first. A job must match every filter that is given, and
any one value of a filter that is repeated. It must match every --meta.

The table abridges long values. --json and 'weir show' give them whole.`,
		Example: `  weir ls --state failed --error timeout
  weir ls --queue mail --key acme --newest --limit 10
  weir ls --key acme --group import-7 --state failed
  weir ls --key acme --meta order=1234
  weir ls --state succeeded --limit 0 --json | jq -j .result`,
		SuggestFor: []string{"jobs"},
		Args:       argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkTimeRange(filter); err != nil {
				return err
			}
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				return a.ls(cmd.Context(), c, filter, asJSON)
			})
		},
	}
	a.filterFlags(cmd, &filter)
	cmd.Flags().Var(into(&filter.Limit, parseCount), "limit", "list at most `N` jobs, or 0 for all (default 100)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func (a *app) ls(ctx context.Context, c *weir.Client, filter weir.Filter, asJSON bool) error {
	add, flush := a.jobTable()
	if asJSON {
		add, flush = a.jobLines()
	}
	most := cmp.Or(filter.Limit, math.MaxInt)
	if most < math.MaxInt {
		filter.Limit++ // to learn whether there are more
	}

	found := 0
	for job, err := range c.List(ctx, filter) {
		if err == nil {
			found++
			if found <= most {
				err = add(job)
			}
		}
		if err != nil {
			if found > 0 {
				flush()
			}
			return err
		}
	}
	if found == 0 {
		a.console.say("no jobs found")
		if len(filter.Queues) > 0 {
			return a.noteEmptyQueues(ctx, c, filter.Queues...)
		}
		return nil
	}
	flush()
	if found > most && a.stdout.err == nil {
		a.console.say("there are more jobs than these %d; --limit 0 lists them all", most)
	}
	return nil
}

func (a *app) jobLines() (add func(*weir.JobInfo) error, flush func()) {
	w := bufio.NewWriter(a.stdout)
	add = func(job *weir.JobInfo) error { return writeJSON(w, job) }
	return add, func() { _ = w.Flush() } // the output keeps its error
}

func (a *app) jobTable() (add func(*weir.JobInfo) error, flush func()) {
	t := newTable(a.stdout, "ID", "STATE", "QUEUE", "KIND", "KEY", "TRIES", "AGE", "PAYLOAD", "OUTCOME")
	add = func(job *weir.JobInfo) error {
		result := strings.TrimSuffix(resultText(job.Result), "\n")
		t.add(
			strconv.FormatInt(job.ID, 10),
			string(job.State),
			job.Queue,
			job.Kind,
			cmp.Or(job.Key, "-"),
			strconv.Itoa(job.AttemptsSpent),
			age(time.Since(job.CreatedAt)),
			string(job.Payload),
			cmp.Or(job.Error, result),
		)
		return a.stdout.err
	}
	return add, t.flush
}
