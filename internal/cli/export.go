package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/archive"
	"github.com/weir/weir/internal/store"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write all jobs, settings and schedules as JSON Lines",
		Long: `Write the store's jobs, settings and schedules to FILE, or to standard output.
'weir import' restores them into any store. A FILE that ends in .gz is
compressed and read back. It has its name only once it is whole.

The store may be in use, but the export is then not of one moment.`,
		Example: `  weir export backup.jsonl.gz
  weir export | weir import - --store postgres://app@db.example.com/shop`,
		SuggestFor:        []string{"backup", "dump"},
		Args:              takes(0, 1),
		ValidArgsFunction: completeFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, _, release := catchInterrupts(cmd.Context())
			defer release()
			s, err := openExisting(ctx, a.location())
			if err != nil || s == nil { // an empty file could pass for a backup
				return cmp.Or(err, errors.New("there is no store to export; --store or WEIR_STORE names one"))
			}
			return thenClose(s, func(s weir.Store) error { return a.export(ctx, store.Of(s), cmp.Or(append(args, "-")...)) })
		},
	}
}

func (a *app) export(ctx context.Context, s store.Store, path string) error {
	progress, stop := a.countJobs()
	counts, err := a.writeExport(ctx, s, path, progress)
	if stop(); err != nil {
		return fmt.Errorf("export: %w", cmp.Or(context.Cause(ctx), err))
	}
	a.console.say("exported %s", describeCounts(counts))
	return nil
}

func (a *app) writeExport(ctx context.Context, s store.Store, path string, progress func(int)) (archive.Counts, error) {
	if path == "-" {
		return archive.Export(ctx, s, a.stdout, progress)
	}
	if _, err := os.Lstat(path); err == nil { // it might be the store itself
		return archive.Counts{}, fmt.Errorf("%s is there already; remove it, or name another file", path)
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return archive.Counts{}, err
	}
	defer func() { _ = root.Close() }()
	return archive.Save(ctx, s, root, filepath.Base(path), progress)
}

// countJobs shows how many jobs have been dealt with, until stop is called.
func (a *app) countJobs() (done func(jobs int), stop func()) {
	var sofar atomic.Int64
	return func(jobs int) { sofar.Store(int64(jobs)) },
		a.console.showProgress(func() progress { return progress{note: plural(int(sofar.Load()), "job")} })
}

func describeCounts(c archive.Counts) string {
	return fmt.Sprintf("%s, %s, and the settings of %s and %s",
		plural(c.Jobs, "job"), plural(c.Schedules, "schedule"), plural(c.Queues, "queue"), plural(c.Keys, "key"))
}

func (a *app) importCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Restore an export into the store",
		Long: `Restore an export or a backup from FILE, or from standard input. A file that is
cut or damaged is refused whole. Importing a file again adds nothing twice, so an
import that was stopped can be repeated.`,
		Example: `  weir import backup.jsonl.gz --dry-run
  weir import backup.jsonl.gz --store redis://localhost`,
		SuggestFor:        []string{"restore", "load"},
		Args:              takes(0, 1),
		ValidArgsFunction: completeFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && isTerminal(a.stdin) {
				return usagef("missing FILE")
			}
			file, closeFile, err := a.openTwice(cmp.Or(append(args, "-")...))
			if err != nil {
				return err
			}
			defer closeFile()
			ctx, _, release := catchInterrupts(cmd.Context())
			defer release()
			counts, err := archive.Check(ctx, io.NewSectionReader(file, 0, 1<<62))
			if err != nil {
				return errors.New("nothing was imported: " + err.Error()) // a bad value in a file is not bad usage
			} else if dryRun {
				fmt.Fprintln(a.stdout, "the file is sound, and has", describeCounts(counts))
				return nil
			}
			return a.withStore(ctx, func(s weir.Store) error { return a.restore(ctx, store.Of(s), file) })
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only check the file, and say what it has")
	return cmd
}

// openTwice opens a file that is to be read twice. It keeps what comes from a pipe in a temporary one.
func (a *app) openTwice(path string) (file *os.File, closeFile func(), err error) {
	if file = a.stdin; path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, nil, err
		}
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, func() { _ = file.Close() }, nil
	}
	defer func(pipe *os.File) { _ = pipe.Close() }(file)
	kept, err := os.CreateTemp("", "weir-import-")
	if err != nil {
		return nil, nil, err
	}
	_ = os.Remove(kept.Name()) // where that works, not even a kill leaves it behind
	closeFile = func() { _, _ = kept.Close(), os.Remove(kept.Name()) }
	if _, err = io.Copy(kept, file); err != nil {
		closeFile()
		return nil, nil, err
	}
	return kept, closeFile, nil
}

func (a *app) restore(ctx context.Context, s store.Store, file *os.File) error {
	progress, stop := a.countJobs()
	done, err := archive.Import(ctx, s, io.NewSectionReader(file, 0, 1<<62), progress)
	stop()
	a.console.say("imported %s", describeCounts(done.Added))
	if notes := listCounts(
		count{done.Skipped, "of the file's jobs had been imported before"}, count{done.Renumbered, "got new ids"},
		count{done.Taken, "of its schedules had names that were taken"},
	); notes != "" {
		a.console.say("%s", notes)
	}
	if err != nil {
		return fmt.Errorf("the import is not finished; running it again goes on from here: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}
