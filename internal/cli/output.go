package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/term"
)

// errPipeClosed means that whoever read the results has seen enough, as head does.
var errPipeClosed = errors.New("standard output is closed")

// An output is standard output. It keeps its first error for [Main] to report,
// so only a command that could go on for long has to check its writes.
type output struct {
	file *os.File
	err  error
}

func (o *output) Write(b []byte) (int, error) {
	if o.err != nil {
		return 0, o.err
	}
	n, err := o.file.Write(b)
	switch {
	case isClosedPipe(err):
		o.err = errPipeClosed
	case err != nil:
		o.err = fmt.Errorf("cannot write the results: %w", err)
	}
	return n, o.err
}

func isClosedPipe(err error) bool {
	if runtime.GOOS == "windows" {
		const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232)
		return errors.Is(err, brokenPipe) || errors.Is(err, noData)
	}
	return errors.Is(err, syscall.EPIPE)
}

// surviveClosedPipes makes a write to a closed pipe an error, and not the end of
// the process. Ignoring the signal would do too, but commands would inherit that.
func surviveClosedPipes() (restore func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// terminalWidth returns 0 if f is not a terminal, or does not know.
func terminalWidth(f *os.File) int {
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0
	}
	return width
}

// writeJSON writes v on one line.
func writeJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}
