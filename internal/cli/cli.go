// Package cli implements the weir command.
//
// Each subcommand is built by a method of [app], usually in a file of the same name. A subcommand writes its results
// to app.stdout and everything else to app.console, and returns an error for [Main] to report. Ctrl-C kills the
// process, unless the subcommand has called [catchInterrupts].
package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api/buildinfo"
)

// An app is one run of the command.
type app struct {
	args    []string
	stdin   *os.File
	stdout  *output
	console *console

	store  string // as given by --store
	parsed bool   // the command line was understood, and a subcommand has begun
}

// Main runs the command with the given arguments, and returns its exit status.
func Main(args []string) int {
	restoreSignal := surviveClosedPipes()
	defer restoreSignal()

	a := &app{args: args, stdin: os.Stdin, stdout: &output{file: os.Stdout}, console: newConsole(args)}
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		err = a.stdout.err
	case !a.parsed && a.stdout.err == nil: // cobra refused the command line
		err = usageError{err}
	}
	return a.exit(cmd, err)
}

func (a *app) subcommands() []*cobra.Command {
	return []*cobra.Command{
		a.addCommand(),
		a.workCommand(),
		a.runCommand(),
		a.lsCommand(),
		a.showCommand(),
		a.waitCommand(),
		a.groupCommand(),
		a.signalCommand(),
		a.statsCommand(),
		a.workersCommand(),
		a.retryCommand(),
		a.cancelCommand(),
		a.deleteCommand(),
		a.urgeCommand(),
		a.setCommand(),
		a.pauseCommand(),
		a.resumeCommand(),
		a.tenantCommand(),
		a.planCommand(),
		a.limitCommand(),
		a.cronCommand(),
		a.auditCommand(),
		a.applyCommand(),
		a.configCommand(),
		a.serveCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.migrateCommand(),
		a.bridgeCommand(),
		a.demoCommand(),
		a.benchCommand(),
	}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "weir",
		Short: "A durable job queue that shares its workers fairly between tenants",
		Long: `weir is a durable job queue that shares its workers fairly between tenants.

Results go to standard output and all else to standard error. The exit status
is 0 for success, 1 for a failure and 2 for bad usage.`,
		Example: `  find . -type f -name '*.go' -print0 | weir add sum --from - -0
  weir work sum --drain -- sha256sum '{{line}}'
  weir ls --state succeeded`,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			a.parsed = true
			if cmd.Name() == cobra.ShellCompRequestCmd {
				return nil
			}
			return refuseMissingValues(cmd, a.args)
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.console)
	root.PersistentFlags().Var(into(&a.store, parseNonEmpty), "store",
		"a SQLite file, or a postgres://, redis:// or http:// `URL` (default $WEIR_STORE, or else "+defaultStore+")")
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	completeFlag(root, "store", completeFile)
	root.AddCommand(a.subcommands()...)
	refuseUnknownTopics(root)
	return root
}

// refuseUnknownTopics makes a wrong argument to cobra's help and completion commands a usage error.
// By default they print their help and succeed.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(*cobra.Command, []string) error {
				return usagef("name a shell: bash, zsh, fish or powershell")
			}
		}
	}
}
