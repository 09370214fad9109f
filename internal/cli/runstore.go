package cli

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/weir/weir"
)

// withStore calls f once it has opened the store that the user has named, or else a private one in the
// user's cache. The usual default is in the working directory, where "find | weir run" would hand its files
// to the command.
func (w *runWorker) withStore(ctx context.Context, f func() error) error {
	use := func(s weir.Store) error {
		w.opened = s
		w.client = w.app.client(s, nil)
		return f()
	}
	if _, isSet := os.LookupEnv("WEIR_STORE"); isSet || w.store != "" {
		return w.app.withStore(ctx, use)
	}
	path, err := privateStorePath()
	if err != nil {
		return fmt.Errorf("cannot keep the run in the user's cache: %w\nname a file for it with --store", err)
	}
	w.store = path
	w.isStorePrivate = true
	defer shrinkIfUnused(ctx, path)
	return w.app.withStore(ctx, use)
}

// privateStorePath returns a path with the machine's name in it, since machines that share a home directory
// cannot share a SQLite file.
func privateStorePath() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	host, _ := os.Hostname() // the path is still usable without the host
	dir := filepath.Join(cache, "weir")
	return filepath.Join(dir, "runs-"+url.PathEscape(host)+".db"), os.MkdirAll(dir, 0o700)
}

// shrinkIfUnused gives back the space of a SQLite file that is mostly empty, as it is after a run with much output.
// It does nothing while another process has the file open. It ignores errors, since the next run tries again.
func shrinkIfUnused(ctx context.Context, path string) {
	const worthShrinking = 16 << 20
	if info, err := os.Stat(path); err != nil || info.Size() < worthShrinking {
		return
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=locking_mode(exclusive)")
	if err != nil {
		return
	}
	defer func() { _ = db.Close() }()
	const query = "SELECT freelist_count > page_count * 0.75 FROM pragma_freelist_count, pragma_page_count"
	var isMostlyEmpty bool
	if db.QueryRowContext(ctx, query).Scan(&isMostlyEmpty) == nil && isMostlyEmpty {
		_, _ = db.ExecContext(ctx, "VACUUM")
	}
}
