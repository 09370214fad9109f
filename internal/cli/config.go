package cli

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/manifest"
	"github.com/weir/weir/internal/store"
)

func (a *app) configCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Print all settings and schedules as a file for 'weir apply'",
		Long: `Print the store's named limits, plans, tenants, queues and schedules as YAML.
Applying that file changes nothing. It leaves out pauses, and the settings that
have their defaults.`,
		Example: `  weir config > weir.yaml
  weir config --store staging.db | weir apply - --dry-run`,
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingStore(cmd.Context(), func(s weir.Store) error {
				entries, err := manifest.Read(cmd.Context(), store.Of(s), store.DefaultRetentionOf(store.Of(s)))
				if err != nil {
					return err
				}
				return a.printConfig(entries, asJSON)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object, which 'weir apply' also reads")
	return cmd
}

// printConfig prints the entries that can be read, and returns an error that names the others.
func (a *app) printConfig(entries manifest.Entries, asJSON bool) error {
	var unreadable error
	for _, e := range entries.Sorted() {
		if e.Kind == manifest.Schedule && len(e.Fields) == 0 {
			delete(entries, e.ID)
			unreadable = errors.Join(unreadable, fmt.Errorf("%v cannot be read, and is left out; see 'weir cron show'", e))
		}
		if e.Omits != "" {
			a.console.say("note: %v is printed without %s, which a file cannot hold", e, e.Omits)
		}
	}
	if asJSON {
		return errors.Join(writeJSON(a.stdout, entries), unreadable)
	}
	out := bufio.NewWriter(a.stdout)
	entries.WriteYAML(out)
	return errors.Join(out.Flush(), unreadable)
}
