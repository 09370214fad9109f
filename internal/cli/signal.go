package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store/valid"
)

func (a *app) signalCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "signal ID NAME [JSON]",
		Short: "Send a job the signal that one of its steps waits for",
		Long: `Give a job the value that its handler's weir.Receive of that name returns, and
wake it. The value is a JSON argument, or - to read it from standard input.
Without one, it is null.

A signal that comes before the wait is kept. A job takes one signal of each name,
and sending the same one again does nothing.`,
		Example: `  weir signal 42 approval true
  weir signal 42 address '{"city":"Oslo"}'`,
		Args: argCount(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			value, err := a.signalValue(args[2:])
			if err != nil {
				return err
			}
			return a.withExistingClient(cmd.Context(), func(c *weir.Client) error {
				if err := c.Signal(cmd.Context(), id, args[1], value); err != nil {
					return err
				}
				a.console.say("sent %q to job %d", args[1], id)
				return nil
			})
		},
	}
}

// signalValue returns a signal's value, given the arguments that follow its name.
func (a *app) signalValue(args []string) (json.RawMessage, error) {
	switch {
	case len(args) == 0:
		return json.RawMessage("null"), nil
	case args[0] == "-":
		return a.payload(args)
	}
	value := json.RawMessage(args[0])
	if err := valid.Syntax(value); err != nil {
		return nil, usagef(`the value %s is not JSON: %w; quote text for the shell, as in '"text"'`,
			abridge(args[0], 60), err)
	}
	return value, nil
}
