package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/archive"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write all jobs, settings and schedules as JSON Lines",
		Long: `Write the store's jobs, settings and schedules to FILE, or to standard output.
'weir import' restores them into any store. A FILE that ends in .gz is
compressed and read back. The file gets its name only once it is complete.

The store may be in use, but the export is then not a consistent snapshot.`,
		Example: `  weir export backup.jsonl.gz
  weir export | weir import - --store postgres://app@db.example.com/shop`,
		SuggestFor:        []string{"backup", "dump"},
		Args:              argCount(0, 1),
		ValidArgsFunction: completeFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := fileArgument(args)
			if err != nil {
				return err
			}
			ctx, _, release := catchInterrupts(cmd.Context())
			defer release()
			s, err := a.openOrFail(ctx, "export")
			if err != nil {
				return err
			}
			return useAndClose(s, func(s weir.Store) error { return a.export(ctx, store.Of(s), path) })
		},
	}
}

// openOrFail refuses a store that is missing, since an empty export could pass for a backup, and an empty erase for
// one that is done. purpose completes "there is no store to".
func (a *app) openOrFail(ctx context.Context, purpose string) (weir.Store, error) {
	errMissing := fmt.Errorf("there is no store to %s; --store or WEIR_STORE names one", purpose)
	if isRedis(a.location()) { // openExisting would create a missing Redis store
		status, err := a.inspectFormat(ctx)
		if err != nil || status.State == upgrade.Missing {
			return nil, cmp.Or(err, errMissing)
		}
	}
	s, err := openExisting(ctx, a.location())
	if err != nil || s == nil {
		return nil, cmp.Or(err, errMissing)
	}
	return s, nil
}

// fileArgument returns the optional FILE of export and import, or "-" if there is none.
func fileArgument(args []string) (string, error) {
	switch {
	case len(args) == 0:
		return "-", nil
	case args[0] == "":
		return "", usagef("FILE is empty; name a file, or write - for the standard stream")
	case isURL(args[0]):
		return "", usagef("FILE is a URL; name the store with --store")
	default:
		return args[0], nil
	}
}

func (a *app) export(ctx context.Context, s store.Store, path string) error {
	progress, stop := a.countJobs()
	counts, err := a.writeExport(ctx, s, path, progress)
	stop()
	if errors.Is(err, errPipeClosed) { // other commands succeed after a closed pipe, but a partial backup must not
		return errors.New("export: standard output was closed, so the export is not whole")
	}
	if err != nil {
		return fmt.Errorf("export: %w", cmp.Or(context.Cause(ctx), err))
	}
	a.console.say("exported %s", describeCounts(counts))
	return nil
}

func (a *app) writeExport(
	ctx context.Context, s store.Store, path string, progress func(int),
) (archive.Counts, error) {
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

func describeCounts(c archive.Counts) string {
	settings := []string{plural(c.Queues, "queue"), plural(c.Keys, "key")}
	if c.Tenants+c.Plans+c.Limits > 0 {
		settings = append(settings, plural(c.Tenants, "tenant"), plural(c.Plans, "plan"), plural(c.Limits, "limit"))
	}
	last := len(settings) - 1
	jobs := plural(c.Jobs, "job")
	if c.Groups > 0 {
		jobs += ", " + plural(c.Groups, "group")
	}
	return fmt.Sprintf("%s, %s, and the settings of %s and %s",
		jobs, plural(c.Schedules, "schedule"), strings.Join(settings[:last], ", "), settings[last])
}
