package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) showCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a job, its steps and history, and why it is waiting",
		Example: `  weir show 42
  weir show 42 --json | jq -j .result`,
		SuggestFor: []string{"get", "info"},
		Args:       argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				job, err := c.Explain(cmd.Context(), id)
				switch {
				case err != nil:
					return err
				case asJSON:
					return writeJSON(a.stdout, job)
				}
				a.printJob(job)
				a.printSteps(job.Steps)
				a.printHistory(job.History)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

func (a *app) printJob(job *weir.JobInfo) {
	state := string(job.State)
	if job.Cancelling {
		state += ", and asked to stop"
	}
	a.printFields([]field{
		{"id", strconv.FormatInt(job.ID, 10)},
		{"state", state},
		{"waiting", reasonsText(job.Waiting)},
		{"kind", job.Kind},
		{"queue", job.Queue},
		{"key", job.Key},
		{"unique", uniqueText(job)},
		{"sequence", job.Sequence},
		{"group", job.Group},
		{"after", idsText(job.After)},
		{"parent", idText(job.Parent)},
		{"final of", finalOfText(job.FinalOf)},
		{"added for", endingText(job.Failure)},
		{"on failure", job.OnFailure},
		{"priority", strconv.Itoa(job.Priority)},
		{"urgent", yesOrNothing(job.Urgent)},
		{"costs", costsText(job.Costs)},
		{"attempts", fmt.Sprintf("%d of %d", job.AttemptsSpent, job.MaxAttempts)},
		{"stalls", fmt.Sprintf("%d of %d", job.Stalls, job.MaxStalls)},
		{"backoff", job.Backoff.String()},
		{"timeout", durationText(job.Timeout)},
		{"worker", job.Worker},
		{"created", timestamp(job.CreatedAt)},
		{"updated", timestamp(job.UpdatedAt)},
		{"due", timestamp(job.RunAt)},
		{"started", timestamp(job.StartedAt)},
		{"finished", timestamp(job.FinishedAt)},
		{"expires", timestamp(job.ExpiresAt)},
		{"meta", metaText(job.Meta)},
		{"payload", string(job.Payload)},
		{"progress", progressText(job.Progress)},
		{"checkpoint", string(job.Checkpoint)},
		{"signals", signalsText(job.Signals)},
		{"result", resultText(job.Result)},
		{"error", job.Error},
	})
}

type field struct{ name, value string }

// printFields prints names and values in two columns. It leaves out the fields whose value is empty.
func (a *app) printFields(fields []field) {
	const margin = 12
	for _, f := range fields {
		if value := strings.TrimSuffix(f.value, "\n"); value != "" {
			fmt.Fprintf(a.stdout, "%-*s%s\n", margin, f.name, indent(escapeLines(value), margin))
		}
	}
}

func (a *app) printHistory(history []weir.HistoryEntry) {
	fmt.Fprintln(a.stdout, "\nhistory")
	for _, e := range history {
		line := timestamp(e.At) + "  " + string(e.Event)
		if e.Attempt > 0 {
			line += fmt.Sprintf(", attempt %d", e.Attempt)
		}
		if e.Worker != "" {
			line += ", on " + escape(e.Worker)
		}
		if e.Error != "" {
			line += "\n" + escapeLines(e.Error)
		}
		fmt.Fprintln(a.stdout, " ", indent(line, 6))
	}
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05.000 MST")
}

func durationText(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func uniqueText(job *weir.JobInfo) string {
	if job.UniqueFor > 0 {
		return fmt.Sprintf("%s (until %v after a success)", job.Unique, job.UniqueFor)
	}
	return job.Unique
}

func reasonsText(reasons []weir.Reason) string {
	var text strings.Builder
	for _, reason := range reasons {
		fmt.Fprintln(&text, reason.Text)
	}
	return text.String()
}

func metaText(meta map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		fmt.Fprintf(&text, "%s=%s\n", name, escape(meta[name]))
	}
	return text.String()
}

func costsText(costs map[string]int64) string {
	var text strings.Builder
	for _, limit := range slices.Sorted(maps.Keys(costs)) {
		fmt.Fprintf(&text, "%s=%d\n", limit, costs[limit])
	}
	return text.String()
}

func yesOrNothing(isSet bool) string {
	if isSet {
		return "yes"
	}
	return ""
}

func progressText(p *weir.Progress) string {
	if p == nil {
		return ""
	}
	text := strconv.FormatInt(p.Done, 10)
	if p.Total > 0 {
		text += fmt.Sprintf(" of %d", p.Total)
	}
	if p.Note != "" {
		text += ": " + p.Note
	}
	return text
}
