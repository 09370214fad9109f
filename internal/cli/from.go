package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/input"
)

// fileFlags are the flags that name a file of records, and say how to read it.
type fileFlags struct {
	input.Options
	path   string // "-" for standard input
	dryRun bool
}

// fileFlagNames are the flags that have no meaning without --from.
var fileFlagNames = []string{
	"format", "null", "encoding", "skip-lines", "delimiter", "columns", "skip-footer",
	"key-field", "unique-field", "sequence-field", "dry-run",
}

func (f *fileFlags) define(cmd *cobra.Command) {
	f.defineReading(cmd)
	flags := cmd.Flags()
	flags.Var(into(&f.UniqueField, parseNonEmpty), "unique-field", "take each job's unique name from its field `F`")
	flags.Var(into(&f.SequenceField, parseNonEmpty), "sequence-field", "take each job's sequence from its field `F`")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the file's first jobs and the counts, and add nothing")
}

// defineReading defines the flags that "add" shares with "run".
func (f *fileFlags) defineReading(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(into(&f.path, parseNonEmpty), "from", "add a job for each record of `FILE`, or - for standard input")
	flags.StringVar((*string)(&f.Format), "format", "",
		"the file's format `F`: jsonl, json, csv or lines (default by its name)")
	flags.BoolVarP(&f.Null, "null", "0", false, "read names that end in NUL, as find -print0 writes them")
	flags.Var(into(&f.Encoding, input.ParseEncoding), "encoding",
		"the file's encoding `NAME`, such as windows-1252 (default utf-8)")
	flags.Var(into(&f.SkipLines, parseOptionalCount), "skip-lines",
		"pass over the file's first `N` lines (default: any title above a CSV header)")
	flags.Var(into(&f.Delimiter, input.ParseDelimiter), "delimiter",
		"the character `C` between CSV cells, or tab, or none (default: inferred)")
	flags.Var(into(&f.Columns, input.ParseColumns), "columns",
		"name the columns of a CSV file that has no header, as `A,B,C`")
	flags.Var(into(&f.SkipFooter, parseOptionalCount), "skip-footer", "pass over the last `N` rows of a CSV file")
	flags.Var(into(&f.KeyField, parseNonEmpty), "key-field", "take each job's key from its field `F`")

	completeFlag(cmd, "from", completeFile)
	completeFlag(cmd, "format", oneOf(input.JSONL, input.JSON, input.CSV, input.Lines))
	completeFlag(cmd, "delimiter", oneOf("tab", "none"))
}

// parseOptionalCount parses a flag for which 0 differs from leaving the flag out.
func parseOptionalCount(s string) (*int, error) {
	n, err := parseCount(s)
	return &n, err
}

// addFrom adds a job for each record of a file.
func (a *app) addFrom(ctx context.Context, kind weir.Kind[json.RawMessage], flags *addFlags) error {
	f := flags.file
	file, err := a.openInput(f.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	if f.path != "-" {
		f.Name = f.path
	}
	// The first Ctrl-C stops the reading but lets a commit finish, so that its outcome is known.
	reading, committing, release := catchInterrupts(ctx)
	defer release()

	in := newCountingReader(file)
	stopBar := a.showReading(in, func() string { return "checking" })
	reader, err := newReader(reading, in.reader(), f.Options)
	stopBar()
	switch {
	case errors.Is(err, input.ErrFormat):
		return usageError{err}
	case err != nil:
		return fmt.Errorf("%w\nno jobs were added", err)
	}

	src := &source{reader: reader, kind: kind, keyed: f.KeyField != "", named: f.UniqueField != ""}
	if f.dryRun {
		return a.preview(reading, src, in)
	}
	return a.withClientToAdd(reading, flags, func(c *weir.Client) error {
		l := &loader{to: c, stdout: a.stdout, console: a.console, rejects: rejects{console: a.console}}
		stopBar := a.showReading(in, func() string { return plural(int(l.added.Load()), "job") + " added" })
		err := l.run(reading, committing, src)
		stopBar()
		reported := l.report(kind.Spec(nil).Queue(), err)
		if src.keyed && flags.links.group != "" && l.added.Load() > 0 {
			a.console.say("note: each key has its own group %q, to be closed with --key; 'weir group ls' lists them",
				flags.links.group)
		}
		if err != nil && !src.named && l.added.Load() > 0 {
			a.console.say("to go on, add only the rest: " +
				"these jobs have no unique names, so the same input would add them twice")
		}
		return reported
	})
}

// showReading shows how much of the input has been read.
func (a *app) showReading(in *countingReader, note func() string) (stop func()) {
	return a.console.showProgress(func() progress {
		return progress{done: in.read.Load(), total: in.size, note: note()}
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

// newReader calls [input.NewReader], but returns when ctx ends even if that call is blocked on a silent pipe.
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

// A countingReader tracks how far a file has been read, for the progress bar.
type countingReader struct {
	file      *os.File
	isRegular bool
	size      int64 // 0 if it is not known
	read      atomic.Int64
}

func newCountingReader(f *os.File) *countingReader {
	c := &countingReader{file: f}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		c.isRegular = true
		c.size = info.Size()
	}
	return c
}

// reader returns c as a reader that has a Seek method only if the file can be read twice.
func (c *countingReader) reader() io.Reader {
	if c.isRegular {
		return c
	}
	return struct{ io.Reader }{c}
}

func (c *countingReader) Read(b []byte) (int, error) {
	n, err := c.file.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func (c *countingReader) Seek(offset int64, whence int) (int64, error) {
	position, err := c.file.Seek(offset, whence)
	c.read.Store(position)
	return position, err
}
