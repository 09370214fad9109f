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
