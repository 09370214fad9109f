package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storeurl"
)

// OpenReadOnly opens the store in the file at path for reading, which works where [Open] cannot:
// on a full disk, or in a directory that the user may not write. It creates and migrates
// nothing, and every call that writes fails. Other processes can go on using the file.
func OpenReadOnly(ctx context.Context, path string) (*Store, error) {
	if err := storeurl.CheckPath(path); err != nil {
		return nil, fmt.Errorf("open SQLite store for reading: %w", err)
	}
	s, err := openReadOnly(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("open SQLite store %q for reading: %w", path, err)
	}
	return s, nil
}

func openReadOnly(ctx context.Context, path string) (*Store, error) {
	path, err := locate(ctx, path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	file := &readOnlyFile{path: path}
	e := &engine{writer: refusingWriter(file.refusal), readOnly: true, withReadPool: file.withReadPool}
	e.clock.Store(new(time.Now))
	e.close = sync.OnceValue(func() error {
		close(e.writer.closing)
		return nil
	})

	format, err := e.Format(ctx)
	switch {
	case err != nil:
		return nil, err
	case format.Version == 0:
		return nil, store.ErrNoStore
	case format.Check() != nil:
		return nil, format.Check()
	}
	return &Store{store.NewHandle(e)}, nil
}

// readOnlyFile reads a database without creating or growing any file.
type readOnlyFile struct {
	path string
	// mu allows one read at a time. Closing a connection that takes no locks would drop the locks of any other.
	mu sync.Mutex
}

// walHeaderBytes is the size of a WAL that has no page.
const walHeaderBytes = 32

// refusal returns the error for a call that writes. If the directory cannot be written, it says why.
func (f *readOnlyFile) refusal() error {
	if cause := probeDirectory(f.path); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: %s could be opened only for reading", store.ErrReadOnly, f.path)
}

// withReadPool calls read with a new connection each time, so that it can adapt as writers come and go.
//
// SQLite's locks are in the -shm file. If that file is missing or cannot be used, nobody has the database
// open. withReadPool then reads without locks, and reads again if the files have changed meanwhile.
func (f *readOnlyFile) withReadPool(ctx context.Context, read func(*sql.DB) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ctx.Err() == nil {
		before, err := statFiles(f.path)
		if err != nil {
			return err
		}
		if before[walFile] != nil && before[shmFile] != nil {
			if err := f.connect("mode=ro", read); !isFileAccessError(err) {
				return err
			}
		}

		readErr := f.connect(lockFreeOptions(before), read)
		after, err := statFiles(f.path)
		if err != nil {
			return err
		}
		if isUnchanged(before[mainFile], after[mainFile]) && isUnchanged(before[walFile], after[walFile]) {
			return readErr
		}
	}
	return ctx.Err()
}

// connect calls read with a pool that is opened with these URI parameters, and closes the pool.
func (f *readOnlyFile) connect(options string, read func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", fileURI(f.path)+"?"+options)
	if err != nil {
		return err
	}
	return errors.Join(read(db), db.Close())
}

// lockFreeOptions returns the URI parameters with which SQLite reads the files without locks or a -shm file.
func lockFreeOptions(files fileSet) string {
	if files.size(walFile) <= walHeaderBytes {
		return "mode=ro&immutable=1" // this ignores the WAL
	}
	vfs := "unix-none"
	if runtime.GOOS == "windows" {
		vfs = "win32-none"
	}
	// In exclusive mode SQLite indexes the WAL in its own memory.
	return "mode=ro&vfs=" + vfs + "&_pragma=locking_mode(exclusive)"
}

// isUnchanged compares two descriptions of a file. Either is nil if the file was missing.
func isUnchanged(before, after fs.FileInfo) bool {
	if before == nil || after == nil {
		return before == after
	}
	return os.SameFile(before, after) && before.Size() == after.Size() && before.ModTime().Equal(after.ModTime())
}
