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
	"os"
	"os/exec"
	"slices"
	"strings"
)

// exitPermanent is EX_DATAERR of sysexits.h: the input was wrong.
const exitPermanent = 65

var errClosed = errors.New("the command runner is closed")

// Input is what a command is given for one job.
type Input struct {
	// Payload is the command's standard input, and the JSON object whose fields
	// fill the placeholders. Without placeholders it can be anything.
	Payload []byte
	// Env holds NAME=value pairs that add to or override the worker's environment.
	Env []string
}

// Output is what a command wrote to its standard output.
type Output struct {
	// Stdout is the output, up to the runner's limit.
	Stdout []byte
	// Truncated reports that there was more. The cut does not split a character.
	Truncated bool
}

// A Runner runs one command, any number of times. It is safe for concurrent use.
type Runner struct {
	template  *Template
	maxStdout int
	guard     *guard
}

// NewRunner returns a Runner that keeps up to maxStdout bytes of each run's
// output. The caller must close it. On Unix it starts one watchdog, a /bin/sh.
func NewRunner(t *Template, maxStdout int) (*Runner, error) {
	g, err := newGuard()
	if err != nil {
		return nil, err
	}
	return &Runner{template: t, maxStdout: max(maxStdout, 0), guard: g}, nil
}

// Run runs the command and returns once it and the rest of its process group
// have ended. The error is nil for exit status 0. Otherwise it gives the status
// and the end of standard error, and [IsPermanent] tells whether to try again.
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
	p, err := start(cmd, r.guard, in.Payload, r.maxStdout)
	if errors.Is(err, errTooLong) {
		return Output{}, permanentError{fmt.Errorf("%w; have the command read large values from the payload on its standard input", err)}
	}
	if err != nil {
		return Output{}, err
	}
	err = p.wait(ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitPermanent {
		err = permanentError{err}
	}
	if stderr := p.stderr.String(); err != nil && stderr != "" {
		err = fmt.Errorf("%w: %s", err, stderr)
	}
	return p.stdout.output(), err
}

func (r *Runner) command(in Input) (*exec.Cmd, error) {
	args, err := r.template.expand(in.Payload)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(in.Env, hasNUL); i >= 0 {
		return nil, fmt.Errorf("%q holds a NUL character, which the environment cannot carry", in.Env[i])
	}
	return &exec.Cmd{Path: r.template.path, Args: args, Env: append(os.Environ(), in.Env...)}, nil
}

// Close kills, with no grace, the commands that are still running, and makes
// later runs fail. It may be called more than once.
func (r *Runner) Close() error { return r.guard.close() }

// IsPermanent reports whether an error from [Runner.Run] would only recur: the
// command exited with status 65, or the payload cannot fill its arguments.
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func hasNUL(s string) bool { return strings.IndexByte(s, 0) >= 0 }
