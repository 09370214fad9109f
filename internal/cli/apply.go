package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/input"
	"github.com/weir/weir/internal/cli/manifest"
	"github.com/weir/weir/internal/store"
)

type applyFlags struct{ dryRun, prune, asJSON bool }

func (a *app) applyCommand() *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make the settings and schedules match a YAML file",
		Long: `Make the store's named limits, plans, tenants, queues and schedules match a YAML
file, or standard input if FILE is -. It checks the whole file first, and prints
each change. 'weir config' prints such a file.

A setting has the name and the values of its flag. One that an entry leaves out
returns to its default. Jobs and pauses stay as they are.

  limits:
    llm: {rate: 90000/1m}
  plans:
    pro: {weight: 3, concurrency: 10}
  tenants:
    acme: {plan: pro}
  queues:
    summarize:
      uses: [llm]
      keys:
        acme: {weight: 2}
  schedules:
    nightly: {cron: "0 3 * * *", kind: backup, payload: {full: true}}`,
		Example: `  weir apply weir.yaml --dry-run
  weir apply weir.yaml --prune`,
		Args:              argCount(1, 1),
		ValidArgsFunction: completeFile,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.applyFile(cmd.Context(), args[0], f) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "only print the changes")
	flags.BoolVar(&f.prune, "prune", false, "also remove the entries that the file does not name")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object for each change")
	return cmd
}

func (a *app) applyFile(ctx context.Context, path string, f applyFlags) error {
	file, err := a.readManifest(path)
	if err != nil {
		return err
	}
	current, retention, err := a.readSettings(ctx, f.dryRun)
	if err != nil {
		return errors.Join(err, file.Err())
	}

	extras := file.Extras(current)
	kept := maps.Clone(current)
	maps.DeleteFunc(kept, func(id manifest.ID, _ *manifest.Entry) bool {
		return file.Entries[id] != nil || f.prune && extras[id] != nil
	})
	file.CheckReferences(kept)
	wanted, err := rehearse(ctx, file, current, retention)
	if err != nil {
		return err
	}
	if err := file.Err(); err != nil {
		return usageError{err}
	}
	maps.Copy(wanted, kept)

	changes := manifest.Diff(current, wanted)
	if f.dryRun {
		for _, change := range changes {
			a.printChange(change, f.asJSON)
		}
	} else if err := a.makeChanges(ctx, changes, retention, f.asJSON); err != nil {
		return err
	}
	a.summarizeChanges(len(changes), extras, f)
	return nil
}

// readManifest reads and parses a file. If that is YAML at all, it leaves any mistakes in it for later.
func (a *app) readManifest(path string) (*manifest.File, error) {
	name, source := "standard input", a.stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		defer func() { _ = opened.Close() }()
		name, source = path, opened
	}
	data, err := io.ReadAll(io.LimitReader(input.Text(source, nil), manifest.MaxBytes+1))
	text := string(data)
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, usagef("%s:%d: the text is not UTF-8; save it in that encoding", name, strings.Count(text, "\n")+1)
	case err != nil:
		return nil, usageError{err}
	case len(text) > manifest.MaxBytes:
		return nil, usagef("%s is larger than the limit of %d MiB", name, manifest.MaxBytes>>20)
	}
	file, isYAML := manifest.Parse(name, text, settingNames())
	if !isYAML {
		return nil, usageError{file.Err()}
	}
	return file, nil
}

// readSettings returns the store's entries and its default retention. It does not create a missing store.
func (a *app) readSettings(ctx context.Context, noteMissing bool) (manifest.Entries, store.Retention, error) {
	s, err := openExisting(ctx, a.location())
	if err != nil || s == nil {
		if err == nil && noteMissing {
			a.console.say("there is no store yet, so everything in the file is new")
		}
		return manifest.Entries{}, store.DefaultRetention, err
	}
	var entries manifest.Entries
	retention := store.DefaultRetentionOf(store.Of(s))
	err = useAndClose(s, func(s weir.Store) (err error) {
		entries, err = manifest.Read(ctx, store.Of(s), retention)
		return err
	})
	return entries, retention, err
}

// rehearse sets a file's entries on a scratch store, records in the file what the library refuses, and reads the
// entries back. They are then spelt as the real store's are, so that 60s and 1m do not count as a change.
func rehearse(
	ctx context.Context, file *manifest.File, current manifest.Entries, retention store.Retention,
) (wanted manifest.Entries, err error) {
	unchanged := manifest.Entries{}
	err = withScratchStore(func(s weir.Store) (err error) {
		c := weir.New(s, nil)
		for _, e := range file.Entries.Sorted() {
			// A stored schedule stays valid even if it could not be set anew, as when its last year has passed.
			if e.Kind == manifest.Schedule && len(e.Fields) > 0 && e.Equal(current[e.ID]) {
				unchanged[e.ID] = e
				continue
			}
			prepareScratch(ctx, c, e, retention)
			for _, failure := range setEntry(ctx, c, e) {
				file.Refuse(lineOfError(e, failure), "%v: %v", e, failure)
			}
		}
		wanted, err = manifest.Read(ctx, store.Of(s), retention)
		return err
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(wanted, func(id manifest.ID, _ *manifest.Entry) bool { return file.Entries[id] == nil })
	maps.Copy(wanted, unchanged)
	return wanted, nil
}

// prepareScratch gives a scratch store what an entry takes from the real one: the plan or limits that it refers to,
// and the default retention. It ignores errors, which can only be about names that are checked elsewhere.
func prepareScratch(ctx context.Context, c *weir.Client, e *manifest.Entry, retention store.Retention) {
	if e.Kind == manifest.Queue {
		_ = c.SetQueue(ctx, e.Name, weir.QueueSettings{KeepCount: retention.KeepCount})
	}
	references, _ := e.References()
	for _, id := range references {
		_ = setEntry(ctx, c, &manifest.Entry{ID: id})
	}
}

// makeChanges makes the changes in order, and prints each when it is made.
func (a *app) makeChanges(
	ctx context.Context, changes []manifest.Change, retention store.Retention, asJSON bool,
) error {
	return a.withClient(ctx, func(c *weir.Client) error {
		for i, change := range changes {
			var err error
			if change.Deletes() {
				err = deleteEntry(ctx, c, change.ID)
			} else {
				err = errors.Join(setEntry(ctx, c, change.Settings(retention))...)
			}
			if err != nil {
				// The cause is not wrapped, or it could pass for bad usage, which promises that nothing has changed.
				return fmt.Errorf("%s\nmade %d of %s; apply the file again for the rest",
					err.Error(), i, plural(len(changes), "change"))
			}
			a.printChange(change, asJSON)
		}
		return nil
	})
}

func (a *app) printChange(change manifest.Change, asJSON bool) {
	if asJSON {
		_ = writeJSON(a.stdout, change) // Main reports a failed write.
		return
	}
	fmt.Fprintln(a.stdout, change)
}

func (a *app) summarizeChanges(changes int, extras manifest.Entries, f applyFlags) {
	switch {
	case changes == 0:
		a.console.say("nothing to change")
	case f.dryRun:
		a.console.say("would make %s", plural(changes, "change"))
	default:
		a.console.say("made %s", plural(changes, "change"))
	}
	if f.prune || len(extras) == 0 {
		return
	}
	var names []string
	for _, e := range extras.Sorted() {
		names = append(names, e.String())
	}
	a.console.say("not in the file, and kept without --prune: %s", listNames(names))
}
