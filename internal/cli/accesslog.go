package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/weir/weir/internal/event/hook"
)

// An accessLog writes a server's requests as lines of JSON. A slow disk or pipe holds up no request.
type accessLog struct {
	hook.Log
	path string // "-" for standard output

	mu   sync.Mutex
	file io.WriteCloser // nil for standard output
}

func (a *app) openAccessLog(path string) (*accessLog, error) {
	l := &accessLog{path: path}
	var out io.Writer = l
	if path == "-" {
		out = a.stdout.file
	}
	l.Log = hook.NewLog(slog.New(slog.NewJSONHandler(out, nil)))
	return l, l.reopen()
}

func (l *accessLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Write(line)
}

// reopen goes on in a new file if the old one has been moved away. If that fails, the old file stays in use.
func (l *accessLog) reopen() error {
	if l.path == "-" {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = l.file.Close() // Nothing is buffered.
	}
	l.file = file
	return nil
}

// close writes the records that are still queued.
func (l *accessLog) close(ctx context.Context) {
	l.Flush(context.WithoutCancel(ctx))
	if l.file != nil {
		_ = l.file.Close() // Nothing is buffered.
	}
}
