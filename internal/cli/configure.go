package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

// A configuration is what set, pause or resume does to a queue or a key.
type configuration struct {
	did    string // the start of the sentence that confirms the change, such as "paused"
	change func(context.Context, *weir.Client) error
	check  func(context.Context, *weir.Client) error // if not nil, is tried on a scratch store in place of change
	after  func(context.Context, *weir.Client) error // if not nil, is called after the confirmation
}

// configure makes a change to a queue or, if cmd was given --key, to that key.
func (a *app) configure(cmd *cobra.Command, queue, key string, what configuration) error {
	ctx := cmd.Context()
	check := what.change
	if what.check != nil {
		check = what.check
	}
	if err := tryOnScratchStore(func(c *weir.Client) error { return check(ctx, c) }); err != nil {
		return err
	}
	return a.withClient(ctx, func(c *weir.Client) error {
		if err := what.change(ctx, c); err != nil {
			return err
		}
		if cmd.Flags().Changed("key") {
			a.console.say("%s key %q in queue %q", what.did, key, queue)
		} else {
			a.console.say("%s queue %q", what.did, queue)
		}
		if what.after != nil {
			if err := what.after(ctx, c); err != nil {
				return err
			}
		}
		return a.noteEmptyQueues(ctx, c, queue)
	})
}
