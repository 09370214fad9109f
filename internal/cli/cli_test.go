package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/testing/compat"
)

func TestCommandsAreDocumented(t *testing.T) {
	var reference []byte
	for _, page := range []string{"audit", "cli", "commands", "config", "input", "run", "server"} {
		text, err := os.ReadFile("../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		reference = append(reference, text...)
	}
	all := new(app).subcommands()
	for _, cmd := range all {
		all = append(all, cmd.Commands()...)
	}
	for _, cmd := range all {
		if !strings.Contains(cmd.Example, "weir "+cmd.CommandPath()) {
			t.Errorf("the help of %s has no example", cmd.Name())
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !strings.Contains(string(reference), "--"+f.Name) {
				t.Errorf("the docs do not mention %s --%s", cmd.Name(), f.Name)
			}
		})
	}
}

func TestNoCommandOrFlagIsGone(t *testing.T) {
	var lines []string
	for commands := []*cobra.Command{new(app).root()}; len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		commands, lines = append(commands, cmd.Commands()...), append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				lines = append(lines, cmd.CommandPath()+" --"+f.Name)
			}
			if f.Shorthand != "" {
				lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand)
			}
		})
	}
	compat.Check(t, "cli.txt", lines)
}
