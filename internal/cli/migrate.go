package cli

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/store/postgres"
)

func (a *app) migrateCommand() *cobra.Command {
	var asSQL bool
	var from int
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade the store",
		Long: `Create the store, or bring it up to this version's format. Other commands do
that by themselves, unless a PostgreSQL URL has migrate=false.

With --sql, connect to nothing and print the script for PostgreSQL, for a
migration tool of your own to run in one transaction.`,
		Example: `  weir migrate --store postgres://owner@db.example.com/app
  weir migrate --sql > migrations/0042_weir.sql`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case asSQL:
				return a.printMigration(from)
			case cmd.Flags().Changed("from"):
				return usagef("--from needs --sql")
			default:
				return a.migrate(cmd.Context())
			}
		},
	}
	cmd.Flags().BoolVar(&asSQL, "sql", false, "print the SQL for PostgreSQL, and change nothing")
	cmd.Flags().Var(into(&from, parseCount), "from", "with --sql, start from version `N` of the format (default 0, which is no store)")
	return cmd
}

func (a *app) migrate(ctx context.Context) (err error) {
	if isPostgres(a.location()) {
		err = postgres.Migrate(ctx, a.location())
	} else {
		err = a.withStore(ctx, func(weir.Store) error { return nil })
	}
	if err == nil {
		a.console.say("the store is up to date")
	}
	return err
}

func (a *app) printMigration(from int) error {
	var schema postgres.Option
	if isPostgres(a.location()) {
		_, query, _ := strings.Cut(a.location(), "?")
		if params, _ := url.ParseQuery(query); params.Has("schema") {
			schema = postgres.Schema(params.Get("schema"))
		}
	}
	script, err := postgres.MigrationSQL(from, schema)
	if err != nil {
		return usageError{err}
	}
	fmt.Fprint(a.stdout, script)
	return nil
}
