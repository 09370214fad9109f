package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/remote"
)

func (a *app) auditCommand() *cobra.Command {
	filter := audit.Filter{Limit: 100, Newest: true}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List who changed a setting, acted on jobs or erased a tenant",
		Long: `List the latest entries of the audit log, with the newest last. It has what was
done through a server or with this command line: settings and schedules that were
changed, jobs that were retried, cancelled, deleted or urged, and erasures.

Through a server, it takes an admin's token that is not confined.`,
		Example: `  weir audit
  weir audit --job 42
  weir audit --by deploy --since 24h --limit 0 --json`,
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkTimeRange(weir.Filter{Since: filter.Since, Until: filter.Until}); err != nil {
				return err
			}
			return a.withExistingStore(cmd.Context(), func(s weir.Store) error {
				return a.listAudit(cmd.Context(), store.Of(s), filter, asJSON)
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(into(&filter.By, parseNonEmpty), "by", "only entries of the token or user with this `NAME`")
	flags.Var(into(&filter.Queue, parseNonEmpty), "queue", "only entries that name queue `Q`")
	flags.Var(into(&filter.Key, parseNonEmpty), "key", "only entries that name key `K`")
	flags.Var(into(&filter.Job, parseID), "job", "only entries that have the job with this `ID`")
	flags.Var(into(&filter.Since, parsePast), "since", "only entries at or after `TIME`, or a duration ago")
	flags.Var(into(&filter.Until, parsePast), "until", "only entries before `TIME`, or a duration ago")
	flags.Var(into(&filter.Limit, parseCount), "limit", "list the latest `N` entries, or 0 for all (default 100)")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object a line")
	completeFlag(cmd, "queue", a.completeQueue)
	return cmd
}

func (a *app) listAudit(ctx context.Context, s store.Store, filter audit.Filter, asJSON bool) error {
	most := filter.Limit
	if most > 0 {
		filter.Limit++ // to learn whether there are more
	}
	entries, err := audit.Read(ctx, s, filter)
	switch {
	case err != nil:
		return err
	case len(entries) == 0:
		a.console.say("no entries found")
		return nil
	case most > 0 && len(entries) > most:
		entries = entries[:most]
		a.console.say("there are entries before these %d; --limit 0 lists them all", most)
	}
	slices.Reverse(entries)
	if !asJSON {
		a.printAudit(entries)
		return nil
	}
	w := bufio.NewWriter(a.stdout)
	for _, entry := range entries {
		if err := writeJSON(w, entry); err != nil {
			return err
		}
	}
	return w.Flush()
}

func (a *app) printAudit(entries []audit.Entry) {
	t := newTable(a.stdout, "TIME", "BY", "VIA", "FROM", "ACTION", "OF", "DETAILS")
	for _, e := range entries {
		at := e.At.Local().Format(time.DateTime)
		t.add(at, cmp.Or(e.By, "-"), e.Via, cmp.Or(e.From, "-"), e.Action, e.Target(), e.Details())
	}
	t.flush()
}

// audited returns s with its changes recorded under the name of this process's user.
// It leaves a server's store as it is, since the server records them under the token's name.
func (a *app) audited(s weir.Store) weir.Store {
	if _, isRemote := s.(*remote.Store); isRemote {
		return s
	}
	host, _ := os.Hostname() // An entry can do without it.
	actor := audit.Actor{By: userName(), Via: audit.ViaCLI, From: host}
	return store.NewHandle(audit.NewLog(store.Of(s), a.console.logger()).Watch(actor))
}

func userName() string {
	current, err := user.Current()
	if err != nil { // In a container, the user often has no name.
		return fmt.Sprint("uid ", os.Getuid())
	}
	return current.Username
}
