package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/archive"
	"github.com/weir/weir/internal/store"
)

type importFlags struct {
	queues []string
	dryRun bool
}

func (a *app) importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Restore an export into the store",
		Long: `Restore an export or a backup from FILE, or from standard input. Nothing is
imported if the file is truncated or damaged, or has jobs that the store already
has. --queue takes only some queues, such as one that was deleted by mistake.

To resume an import that was stopped, run it again. It adds nothing twice.`,
		Example: `  weir import backup.jsonl.gz --dry-run
  weir import backup.jsonl.gz --store redis://localhost
  weir import backup.jsonl.gz --queue mail`,
		SuggestFor:        []string{"restore", "load"},
		Args:              argCount(0, 1),
		ValidArgsFunction: completeFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := fileArgument(args)
			switch {
			case err != nil:
				return err
			case len(args) == 0 && isTerminal(a.stdin):
				return usagef("missing FILE")
			}
			file, closeFile, err := a.openRereadable(path)
			if err != nil {
				return err
			}
			defer closeFile()
			ctx, _, release := catchInterrupts(cmd.Context())
			defer release()
			if f.dryRun {
				return a.previewImport(ctx, file, f.queues)
			}
			return a.importFile(ctx, file, f.queues)
		},
	}
	flags := cmd.Flags()
	flags.Var(appendNonEmptyTo(&f.queues), "queue", "only the jobs, settings and schedules of queue `Q` (repeatable)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only check the file, and say what the import would do")
	return cmd
}

// fromStart returns a new reader of the whole file, whatever has been read from the file before.
func fromStart(file *os.File) io.Reader { return io.NewSectionReader(file, 0, 1<<62) }

// previewImport implements "import --dry-run". It fails only if the file is not sound, and not if the store would
// refuse the import: scripts check a backup next to the store that it came from, which already has its jobs.
func (a *app) previewImport(ctx context.Context, file *os.File, queues []string) error {
	counts, err := archive.Check(ctx, fromStart(file))
	if err != nil {
		return errors.New(err.Error()) // not wrapped, so that a bad value in the file is not taken for bad usage
	}
	fmt.Fprintln(a.stdout, "the file is sound, and has", describeCounts(counts))

	preview := func(s weir.Store) error {
		plan, err := prepareImport(ctx, s, file, queues)
		if err != nil {
			return err
		}
		a.console.say("would import %s", describeCounts(plan.Expected.Added))
		a.noteImport(plan, plan.Expected)
		return nil
	}
	existing, err := openExisting(ctx, a.location())
	if existing != nil {
		err = useAndClose(existing, preview)
	} else if err == nil {
		err = withScratchStore(preview)
	}
	if err != nil {
		a.console.say("an import into this store would fail: %v", err)
	}
	return context.Cause(ctx)
}

func (a *app) importFile(ctx context.Context, file *os.File, queues []string) error {
	restore := func(s weir.Store) error { return a.importInto(ctx, a.audited(s), file, queues) }
	existing, err := openExisting(ctx, a.location())
	if err != nil {
		return err
	}
	if existing != nil {
		return useAndClose(existing, restore)
	}
	// A store is created only for a file that can be imported.
	err = withScratchStore(func(s weir.Store) error {
		_, err := prepareImport(ctx, s, file, queues)
		return err
	})
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}
	return a.withStore(ctx, restore)
}

func prepareImport(ctx context.Context, s weir.Store, file *os.File, queues []string) (*archive.Plan, error) {
	plan, err := archive.Prepare(ctx, store.Of(s), fromStart(file), queues)
	if err == nil {
		return plan, nil
	}
	message := err.Error()
	if overlap, ok := errors.AsType[*archive.OverlapError](err); ok {
		message += "\nto go back to the file's jobs of a queue, delete those that are left, and import it with --queue"
		if len(overlap.Absent) > 0 {
			message += "\n--queue can restore these, of which the store has none: " + listNames(overlap.Absent)
		}
	}
	return nil, errors.New(message) // not wrapped, so that a bad value in the file is not taken for bad usage
}

func (a *app) importInto(ctx context.Context, s weir.Store, file *os.File, queues []string) error {
	plan, err := prepareImport(ctx, s, file, queues)
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}

	progress, stop := a.countJobs()
	done, err := plan.Import(ctx, fromStart(file), progress)
	stop()
	a.console.say("imported %s", describeCounts(done.Added))
	a.noteImport(plan, done)
	if err != nil {
		return fmt.Errorf("the import is not finished; running it again goes on from here: %w",
			cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// noteImport says what an import leaves out or changes.
func (a *app) noteImport(plan *archive.Plan, done archive.Imported) {
	notes := listCounts(
		count{done.Skipped, "of the file's jobs had been imported before"},
		count{done.Renumbered, "got new ids"},
		count{done.Cancelled, "cancelled, as other unfinished jobs have their unique names"},
		count{done.Taken, "of its schedules had names that were taken"},
	)
	if notes != "" {
		a.console.say("%s", notes)
	}
	if plan.Repeated {
		a.console.say("a whole file is imported only once; --queue restores a queue that has been deleted since")
	}
}

// openRereadable opens a file that will be read more than once. It copies a pipe into a temporary file.
func (a *app) openRereadable(path string) (file *os.File, closeFile func(), err error) {
	file = a.stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return nil, nil, err
		}
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, func() { _ = file.Close() }, nil
	}
	defer func(pipe *os.File) { _ = pipe.Close() }(file)
	return copyToTemporaryFile(file)
}

// copyToTemporaryFile returns a file with all of r's content. remove closes and deletes the file.
func copyToTemporaryFile(r io.Reader) (file *os.File, remove func(), err error) {
	temp, err := os.CreateTemp("", "weir-import-")
	if err != nil {
		return nil, nil, err
	}
	// On systems that can delete an open file, doing so now leaves nothing behind even if the process is killed.
	_ = os.Remove(temp.Name())
	remove = func() {
		_ = temp.Close()
		_ = os.Remove(temp.Name())
	}
	if _, err := io.Copy(temp, r); err != nil {
		remove()
		return nil, nil, err
	}
	return temp, remove, nil
}
