package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) groupShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show a group's counts, and the members that have not succeeded",
		Example: `  weir group show import-7 --key acme
  weir group show import-7 --endings --json | jq 'select(.state != "succeeded")'`,
	}
	asJSON := defineGroupJSON(cmd)
	endings := cmd.Flags().Bool("endings", false,
		"list the members that have a result or have not succeeded, even if they were pruned")
	return a.onGroup(cmd, func(ctx context.Context, g group) error {
		if *endings {
			return a.listEndings(ctx, g, *asJSON)
		}
		info, err := g.get(ctx)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return writeJSON(a.stdout, info)
		}
		failures, err := g.failures(ctx, info)
		a.printFields([]field{
			{"name", info.Name},
			{"key", info.Key},
			{"state", groupState(info)},
			{"total", strconv.Itoa(info.Total)},
			{"members", memberCounts(info)},
			{"created", timestamp(info.CreatedAt)},
			{"closed", timestamp(info.ClosedAt)},
			{"cancelled", timestamp(info.CancelledAt)},
			{"done", timestamp(info.DoneAt)},
			{"failures", strings.Join(failures, "\n")},
		})
		return err
	})
}

func (a *app) listEndings(ctx context.Context, g group, asJSON bool) error {
	t := newTable(a.stdout, "ID", "STATE", "OUTCOME")
	for ending, err := range g.ofKey().Endings(ctx, g.Name) {
		if err := cmp.Or(err, a.stdout.err); err != nil {
			return err
		}
		if asJSON {
			_ = writeJSON(a.stdout, ending) // the output keeps its error
			continue
		}
		result := strings.TrimSuffix(resultText(ending.Result), "\n")
		t.add(idText(ending.ID), string(ending.State), cmp.Or(ending.Error, result))
	}
	if !asJSON {
		t.flush()
	}
	return nil
}

// failures returns a line for each of the first members that have ended without succeeding, and one for the rest.
func (g group) failures(ctx context.Context, info *weir.GroupInfo) (lines []string, _ error) {
	const maxWidth = 200
	total := info.Failed + info.Cancelled + info.Expired
	if total == 0 {
		return nil, nil
	}
	for ending, err := range g.ofKey().Endings(ctx, g.Name) {
		if err != nil {
			return lines, err
		}
		if ending.State != weir.Succeeded {
			lines = append(lines, abridge(strings.TrimSpace(endingText(&ending)), maxWidth))
		}
		if len(lines) == min(total, maxExplained) {
			break
		}
	}
	if more := total - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; 'weir group show --endings' lists them", more))
	}
	return lines, nil
}

func groupState(info *weir.GroupInfo) string {
	isCancelled := !info.CancelledAt.IsZero()
	switch {
	case isCancelled && info.Done:
		return "cancelled"
	case isCancelled:
		return "cancelling"
	case info.Done:
		return "done"
	case info.Closed:
		return "closed"
	default:
		return "open"
	}
}

// memberCounts returns a list such as "2 ready, 1 failed". It is empty if the group is.
func memberCounts(info *weir.GroupInfo) string {
	return listCounts(
		count{info.Scheduled, "scheduled"},
		count{info.Ready, "ready"},
		count{info.Running, "running"},
		count{info.Succeeded, "succeeded"},
		count{info.Failed, "failed"},
		count{info.Cancelled, "cancelled"},
		count{info.Expired, "expired"},
	)
}

func (a *app) groupWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait NAME",
		Short: "Wait until a group is closed and all of its members have ended",
		Long: `Wait until a group is closed and all of its members have ended. The exit status
is 0 only if all have succeeded. It does not wait for the final job.`,
		Example: "  weir group wait import-7 --key acme --timeout 1h && echo imported",
	}
	limit := defineWaitLimit(cmd)
	asJSON := defineGroupJSON(cmd)
	return a.onGroup(cmd, func(ctx context.Context, g group) error {
		info, err := a.awaitGroup(ctx, g, *limit)
		if err != nil {
			return err
		}
		if *asJSON {
			_ = writeJSON(a.stdout, info) // the output keeps its error
		}
		a.console.say("%v is %s: %s", g, groupState(info), cmp.Or(memberCounts(info), "it has no members"))
		if info.Succeeded == info.Total {
			return nil
		}
		failures, err := g.failures(ctx, info)
		for _, line := range failures {
			fmt.Fprintln(a.console, line)
		}
		return cmp.Or(err, errReported)
	})
}

// awaitGroup returns a group once it is done. It fails if the limit passes or Ctrl-C comes first.
func (a *app) awaitGroup(ctx context.Context, g group, limit time.Duration) (*weir.GroupInfo, error) {
	waiting, release := boundWait(ctx, limit)
	defer release()
	info, err := g.get(ctx)
	if err != nil || info.Done {
		return info, err
	}
	if !info.Closed {
		a.console.say("%v is still open, and is not done before 'weir group close'", g)
	}

	stop := a.showGroupProgress(waiting, g, info)
	info, err = g.ofKey().Wait(waiting, g.Name)
	stop()
	if err == nil || waiting.Err() == nil {
		return info, err
	}
	info, err = g.get(ctx)
	if err != nil || info.Done {
		return info, err
	}
	return nil, fmt.Errorf("%w, and %v is not done: %s; it goes on", context.Cause(waiting), g, memberCounts(info))
}

// showGroupProgress keeps a bar of the members that have ended on a terminal, until stop is called.
func (a *app) showGroupProgress(ctx context.Context, g group, first *weir.GroupInfo) (stop func()) {
	if !isTerminal(a.console.file) {
		return func() {}
	}
	var latest atomic.Pointer[weir.GroupInfo]
	latest.Store(first)
	const pollInterval = 500 * time.Millisecond
	stopPolling := repeat(ctx, pollInterval, func(ctx context.Context) {
		if info, err := g.get(ctx); err == nil { // the wait itself reports an error that lasts
			latest.Store(info)
		}
	})
	stopDrawing := a.console.showProgress(func() progress {
		info := latest.Load()
		return progress{done: int64(info.Total - info.Unfinished), total: int64(info.Total), note: memberCounts(info)}
	})
	return func() {
		stopPolling()
		stopDrawing()
	}
}

func (a *app) groupLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List groups, oldest first",
		Example: `  weir group ls
  weir group ls --key acme --json | jq -r 'select(.closed | not).name'`,
		Args: argCount(0, 0),
	}
	key := cmd.Flags().String("key", "", "only the groups of key `K`; \"\" is the default key")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
			listing := c.AllGroups(cmd.Context())
			if cmd.Flags().Changed("key") {
				listing = c.Groups(*key).List(cmd.Context())
			}
			var groups []*weir.GroupInfo
			for info, err := range listing {
				if err != nil {
					return err
				}
				groups = append(groups, info)
			}
			slices.SortFunc(groups, func(x, y *weir.GroupInfo) int {
				return cmp.Or(x.CreatedAt.Compare(y.CreatedAt), cmp.Compare(x.Key, y.Key), cmp.Compare(x.Name, y.Name))
			})
			a.printGroups(groups, *asJSON)
			return nil
		})
	}
	return cmd
}

// listedGroup hides the counts that a listing does not fill in, so that nobody takes them for zero.
type listedGroup struct {
	*weir.GroupInfo
	Scheduled struct{} `json:"scheduled,omitzero"`
	Ready     struct{} `json:"ready,omitzero"`
	Running   struct{} `json:"running,omitzero"`
}

func (a *app) printGroups(groups []*weir.GroupInfo, asJSON bool) {
	if len(groups) == 0 {
		a.console.say("no groups found; 'weir add --group NAME' begins one")
		return
	}
	if asJSON {
		for _, info := range groups {
			_ = writeJSON(a.stdout, listedGroup{GroupInfo: info}) // the output keeps its error
		}
		return
	}
	t := newTable(a.stdout,
		"NAME", "KEY", "STATE", "TOTAL", "UNFINISHED", "SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED", "AGE")
	for _, info := range groups {
		row := []string{info.Name, cmp.Or(info.Key, "-"), groupState(info)}
		counts := []int{info.Total, info.Unfinished, info.Succeeded, info.Failed, info.Cancelled, info.Expired}
		for _, n := range counts {
			row = append(row, strconv.Itoa(n))
		}
		t.add(append(row, age(time.Since(info.CreatedAt)))...)
	}
	t.flush()
}
