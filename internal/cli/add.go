package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/input"
	"github.com/weir/weir/internal/store/valid"
)

type addFlags struct {
	jobFlags
	links linkFlags
	wait  time.Duration // how long to wait for the job to end: 0 is not at all, and weir.NoLimit is for ever
	file  fileFlags
}

func (a *app) addCommand() *cobra.Command {
	var f addFlags
	cmd := &cobra.Command{
		Use:   "add KIND [JSON]",
		Short: "Add a job, or one for each record of a file",
		Long: `Add a job and print its id. The payload is a JSON argument, or - to read it from
standard input. Without one, the payload is {}.

With --from, add a job for each record of a file. A CSV row becomes an object of
strings named by the header, and a line of --format lines becomes {"line":"..."}.
Bad records are reported and the others are added. If the file is ambiguous,
nothing is added, and the message names the flag that resolves it.

Write durations as in 500ms, 30s, 1h30m and 7d.`,
		Example: `  weir add mail '{"to":"ann@example.com"}' --key acme
  weir add report --at '2030-01-31 09:00' --attempts 3
  weir add sync --unique user-7 --on-duplicate replace --in 5s --max-wait 1m
  weir add hook '{"event":"paid"}' --key acme --sequence endpoint-3
  weir add summarize --key acme --urgent --cost tokens=1500
  weir add publish --after 41,42 --on-failure alert
  weir add row --from rows.csv --key acme --group import-7
  weir add resize '{"file":"a.png"}' --wait=30s
  weir add mail --from customers.csv --key-field company --unique-field email
  weir add mail --from export.csv.gz --encoding windows-1252 --dry-run
  find . -type f -name '*.go' -print0 | weir add sum --from - -0`,
		SuggestFor:        []string{"enqueue", "push", "submit"},
		Args:              argCount(1, 2),
		ValidArgsFunction: a.completeOneQueue,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.add(cmd, args, &f) },
	}
	f.define(cmd)
	completeFlag(cmd, "queue", a.completeQueue)
	return cmd
}

func (a *app) add(cmd *cobra.Command, args []string, f *addFlags) error {
	if err := checkAddFlags(cmd, args); err != nil {
		return err
	}
	if f.file.UniqueField != "" {
		f.options = append(f.uniqueFieldDefaults(), f.options...)
	}
	if f.file.SequenceField != "" {
		// Each record's own sequence replaces this one, which only lets the library validate the other flags.
		f.options = append(f.options, weir.Sequence("any"))
	}
	ctx, links := a.link(cmd, f.links)
	kind := weir.Define[json.RawMessage](args[0], append(f.allOptions(), links...)...)
	if err := kind.Spec(nil).Err(); err != nil {
		return err
	}
	if f.file.path != "" {
		return a.addFrom(ctx, kind, f)
	}
	payload, err := a.payload(args[1:])
	if err != nil {
		return err
	}
	return a.addOne(ctx, kind.Spec(payload), f)
}

func (f *addFlags) define(cmd *cobra.Command) {
	f.jobFlags.define(cmd)
	f.links.define(cmd)
	flags := cmd.Flags()
	flags.Var(option(&f.options, parseTime, weir.At), "at", "start at `TIME`: local \"2030-01-31 09:00\", or RFC 3339")
	flags.Var(into(&f.wait, positiveOrNone(parseDuration)), "wait",
		"wait for the end, for at most `DUR`, and print the result")
	flags.Lookup("wait").NoOptDefVal = "none"
	f.file.define(cmd)
}

// uniqueFieldDefaults returns the options that --unique-field implies. Names stay taken for a day after a success,
// so that a file can be added again after some of its jobs have run.
func (f *addFlags) uniqueFieldDefaults() []weir.Option {
	// Each record's own name replaces this one, which only lets the library validate the other flags.
	defaults := []weir.Option{weir.Unique("any")}
	if f.onDuplicate == "" || f.onDuplicate == weir.Skip {
		defaults = append(defaults, weir.UniqueFor(24*time.Hour))
	}
	return defaults
}

func checkAddFlags(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	exclusive := [][2]string{
		{"in", "at"}, {"from", "wait"}, {"key", "key-field"}, {"unique", "unique-field"}, {"sequence", "sequence-field"},
	}
	for _, pair := range exclusive {
		if given(pair[0]) && given(pair[1]) {
			return usagef("give --%s or --%s, not both", pair[0], pair[1])
		}
	}
	if flag := anyGiven(cmd, fileFlagNames...); flag != "" && !given("from") {
		return usagef("--%s describes a file; name one with --from", flag)
	}
	if given("from") && len(args) > 1 {
		return usagef("give a payload or --from, not both")
	}
	if given("from") && given("unique") {
		return usagef("--unique would give every record the same name; " +
			"take each one's from a field, with --unique-field")
	}
	if given("anyway") && !given("after") {
		return usagef("--anyway is for a job that waits for others; name them with --after")
	}
	return checkUniqueFlags(cmd)
}

// payload returns a job's payload, given the arguments that follow the kind: none, JSON, or "-" for standard input.
func (a *app) payload(args []string) ([]byte, error) {
	switch {
	case len(args) == 0:
		return []byte("{}"), nil
	case args[0] != "-":
		return []byte(args[0]), checkPayloadArgument(args[0])
	}
	payload, err := io.ReadAll(io.LimitReader(input.Text(a.stdin, nil), weir.DefaultMaxPayload+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, usagef("the payload is not valid UTF-8")
	case err != nil:
		return nil, fmt.Errorf("read the payload: %w", err)
	case len(payload) > weir.DefaultMaxPayload:
		return nil, usagef("the payload is larger than the limit of %d bytes; for many jobs, use --from -",
			weir.DefaultMaxPayload)
	}
	return payload, nil
}

// checkPayloadArgument refuses an argument that is not JSON, with advice for the usual mistakes in a shell.
func checkPayloadArgument(arg string) error {
	err := valid.Syntax([]byte(arg))
	if err == nil {
		return nil
	}
	advice := `quote it for the shell, as in '{"name":"value"}' or '"text"', or read a file with --from`
	if _, err := parseDuration(arg); err == nil {
		advice = "to bound a wait, write --wait=" + arg
	}
	return usagef("the payload %s is not JSON: %w; %s", abridge(arg, 60), err, advice)
}

// withClientToAdd creates a missing store, unless the new jobs are to wait for some that it would have to have.
func (a *app) withClientToAdd(ctx context.Context, f *addFlags, add func(*weir.Client) error) error {
	if len(f.links.after) > 0 {
		return a.withExistingClient(ctx, add)
	}
	return a.withClient(ctx, add)
}

func (a *app) addOne(ctx context.Context, spec weir.Spec, f *addFlags) error {
	var added []weir.Receipt
	enqueue := func(c *weir.Client) (err error) {
		added, err = c.Enqueue(ctx, spec)
		return err
	}
	if len(f.links.after) == 0 { // A scratch store would lack those jobs.
		if err := tryOnScratchStore(enqueue); err != nil {
			return err
		}
	}
	return a.withClientToAdd(ctx, f, func(c *weir.Client) error {
		err := enqueue(c)
		if errors.Is(err, weir.ErrGroupClosed) {
			return fmt.Errorf("%v is closed, and only its running members can add more", groupOf(spec))
		}
		if err != nil {
			return err
		}
		id := added[0].ID
		a.noteDuplicate(added[0])
		if f.wait != 0 {
			return a.await(ctx, c, id, spec.Queue(), f.wait)
		}
		if _, err := fmt.Fprintln(a.stdout, id); err != nil {
			return fmt.Errorf("added job %d, but %w", id, err)
		}
		return nil
	})
}
