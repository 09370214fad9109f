package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/input"
)

// addFrom adds a job for each record of the named file.
func (a *app) addFrom(ctx context.Context, kind weir.Kind[json.RawMessage], name string, options input.Options) error {
	file, err := a.openInput(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	if name != "-" {
		options.Name = name
	}
	// The first Ctrl-C lets a commit finish, so that its fate is known.
	reading, committing, release := catchInterrupts(ctx)
	defer release()
	in := newMeter(file)
	reader, err := newReader(reading, in, options)
	switch {
	case errors.Is(err, input.ErrFormat):
		return usageError{err}
	case err != nil:
		return fmt.Errorf("%w\nno jobs were added", err)
	}

	src := &source{reader: reader, kind: kind, keyed: options.KeyField != "", named: options.UniqueField != ""}
	return a.change(reading, func(c *weir.Client) error {
		l := &load{to: c, stdout: a.stdout, console: a.console, rejects: rejects{console: a.console}}
		stopBar := a.console.showProgress(func() progress {
			return progress{in.read.Load(), in.size, plural(int(l.added.Load()), "job") + " added"}
		})
		err := l.run(reading, committing, src)
		stopBar()
		reported := l.report(kind.Spec(nil).Queue(), err)
		if err != nil && !src.named && l.added.Load() > 0 {
			a.console.say("to go on, add only the rest: these jobs have no unique names, so the same input would add them twice")
		}
		return reported
	})
}

func (a *app) openInput(name string) (*os.File, error) {
	if name != "-" {
		return os.Open(name)
	}
	if isTerminal(a.stdin) {
		a.console.say("reading records from the terminal, until the end of input")
	}
	return a.stdin, nil
}

// newReader is [input.NewReader], but does not wait for a silent pipe once ctx has ended.
func newReader(ctx context.Context, in io.Reader, options input.Options) (*input.Reader, error) {
	var reader *input.Reader
	opened := make(chan error, 1)
	go func() {
		var err error
		reader, err = input.NewReader(in, options)
		opened <- err
	}()
	select {
	case err := <-opened:
		return reader, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// A meter counts the bytes that are read from a file.
type meter struct {
	file *os.File
	size int64 // 0 if it is not known
	read atomic.Int64
}

func newMeter(f *os.File) *meter {
	m := &meter{file: f}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		m.size = info.Size()
	}
	return m
}

func (m *meter) Read(b []byte) (int, error) {
	n, err := m.file.Read(b)
	m.read.Add(int64(n))
	return n, err
}
