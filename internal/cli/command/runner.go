// Package command runs an external command for each job.
//
// A command runs without a shell, in a process group of its own (on Windows, a
// job object). Nothing in that group outlives the run, nor the worker, even a
// worker that is killed outright.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
)

var errClosed = errors.New("the command runner is closed")

// Options are what all runs of a command have in common.
type Options struct {
	// Env is the environment, as NAME=value pairs.
	Env []string
	// Stdin gives the command the payload on its standard input, which is otherwise empty.
	Stdin bool
	// MaxStdout is how many bytes of standard output are kept. With 0 it goes to the null device.
	MaxStdout int
	// ReapOrphans makes the runner reap the processes that commands leave behind, as init would.
	// Nothing else in this process can then wait for a child.
	ReapOrphans bool
}

// Input is what a command is given for one job.
type Input struct {
	// Payload is the JSON object whose fields fill the placeholders. Without placeholders it can be anything.
	Payload []byte
	// Env holds NAME=value pairs that add to or override those of the [Options].
	Env []string
	// Stdout and Stderr, if they are not nil, are given all that the command writes there. [Output] then has
	// none of it. They must not fail, and are not written to once the run has returned.
	Stdout, Stderr io.Writer
}

// Output is what a command wrote to its standard output.
type Output struct {
	// Stdout is the output, up to the runner's limit.
	Stdout []byte
	// TooLarge reports that there was more.
	TooLarge bool
	// Unfinished reports that there might have been more: the command left a
	// process behind that still had its standard output open when the run ended.
	Unfinished bool
}

// A Runner runs one command, any number of times. It is safe for concurrent use.
type Runner struct {
	template *Template
	options  Options
	dir      string // the working directory's path at the start
	guard    *guard

	// starting lets one command start at a time, since a start needs more file descriptors than a run.
	starting sync.Mutex
}

// NewRunner returns a Runner, which the caller must close. On Unix it starts one watchdog, a /bin/sh.
func NewRunner(t *Template, options Options) (*Runner, error) {
	g, err := newGuard(options.ReapOrphans)
	if err != nil {
		return nil, err
	}
	dir, _ := os.Getwd() // it is needed only if the directory is deleted
	return &Runner{template: t, options: options, dir: dir, guard: g}, nil
}

// Run runs the command and returns once it and the rest of its process group
// have ended. The error is nil for exit status 0. Otherwise it gives the status
// and the end of standard error, and [IsPermanent] tells whether to try again.
// With a [*StartError] or a [*MismatchError], the command was not started.
//
// When ctx ends, the group is sent SIGTERM, and SIGKILL a second later; on
// Windows it is killed at once. The error then wraps [context.Cause], however
// the command exits.
func (r *Runner) Run(ctx context.Context, in Input) (Output, error) {
	if ctx.Err() != nil {
		return Output{}, context.Cause(ctx)
	}
	cmd, err := r.command(in)
	if err != nil {
		return Output{}, permanentError{err}
	}
	cmd.Dir, err = r.workingDirectory()
	if err != nil {
		return Output{}, r.startError(err)
	}
	p, err := r.start(cmd, in)
	if err != nil {
		return Output{}, r.startError(err)
	}

	out, err := p.wait(ctx)
	if stderr := p.stderr.String(); err != nil && stderr != "" {
		err = fmt.Errorf("%w: %s", err, stderr)
	}
	return out, err
}

func (r *Runner) command(in Input) (*exec.Cmd, error) {
	args, err := r.template.expand(in.Payload)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(in.Env, hasNUL); i >= 0 {
		return nil, fmt.Errorf("%q holds a NUL character, which the environment cannot carry", in.Env[i])
	}
	// env must not be nil, or the command would inherit this process's environment.
	env := append([]string{}, r.options.Env...)
	return &exec.Cmd{Path: r.template.path, Args: args, Env: append(env, in.Env...)}, nil
}

// workingDirectory returns "", which stands for this process's working directory. If a deploy has deleted
// that directory, it returns the original path, provided that a new directory has been created there.
func (r *Runner) workingDirectory() (string, error) {
	if _, err := syscall.Getwd(); !errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if _, err := os.Stat(r.dir); err != nil {
		return "", fmt.Errorf("the working directory %q has been deleted", r.dir)
	}
	return r.dir, nil
}

// startError classifies a failure to start. Arguments that are too long are the job's fault, and nothing else is.
func (r *Runner) startError(err error) error {
	if errors.Is(err, errTooLong) {
		err = fmt.Errorf("%w; have the command read large values from the payload, with --stdin", err)
		return permanentError{err}
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok && path.Path == r.template.path {
		err = path.Err
	}
	return &StartError{Program: r.template.path, Err: err}
}

// Close kills, with no grace, the commands that are still running, and makes
// later runs fail. It may be called more than once.
func (r *Runner) Close() error { return r.guard.close() }

func hasNUL(s string) bool { return strings.IndexByte(s, 0) >= 0 }
