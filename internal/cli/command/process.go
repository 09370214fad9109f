package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// pipeCloseWait is how long to wait for output from processes that still hold a command's
// pipes after it has exited, such as the tee in "exec > >(tee log)".
const pipeCloseWait = 250 * time.Millisecond

// A process is a running command with its group and its pipes.
type process struct {
	group *group

	// These are the worker's ends of the pipes. Where a pipe is nil, the command has the null device.
	stdinPipe, stdoutPipe, stderrPipe *os.File

	stdout     head
	stderr     tail
	stdoutRead chan struct{} // closed when stdout has all that it will get
	stderrRead chan struct{} // likewise
	drained    chan struct{} // closed when all pipes are done with
}

// start starts cmd. Unless it fails, the caller must call wait.
func (r *Runner) start(cmd *exec.Cmd, in Input) (*process, error) {
	p := &process{
		stdout:     head{limit: r.options.MaxStdout},
		stdoutRead: make(chan struct{}),
		stderrRead: make(chan struct{}),
		drained:    make(chan struct{}),
	}
	withStdin := r.options.Stdin || r.template.leavesOutRecord(cmd.Args)
	withStdout := r.options.MaxStdout > 0 || in.Stdout != nil

	r.starting.Lock()
	defer r.starting.Unlock()

	theirs, err := p.openPipes(cmd, withStdin, withStdout)
	defer closeAll(theirs...)
	if err != nil {
		p.closePipes()
		return nil, fmt.Errorf("open a pipe: %w", err)
	}
	p.group, err = r.guard.start(cmd)
	if err != nil {
		p.closePipes()
		return nil, err
	}
	go p.transfer(in)
	return p, nil
}

// openPipes creates the pipes, and returns the command's ends for the caller to close, even with an error.
// It does not let [exec.Cmd] create them, since Cmd waits for as long as any process holds its pipes.
func (p *process) openPipes(cmd *exec.Cmd, withStdin, withStdout bool) (theirs []*os.File, _ error) {
	if withStdin {
		r, w, err := os.Pipe()
		if err != nil {
			return theirs, err
		}
		cmd.Stdin = r
		p.stdinPipe = w
		theirs = append(theirs, r)
	}
	if withStdout {
		r, w, err := os.Pipe()
		if err != nil {
			return theirs, err
		}
		p.stdoutPipe = r
		cmd.Stdout = w
		theirs = append(theirs, w)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return theirs, err
	}
	p.stderrPipe = r
	cmd.Stderr = w
	return append(theirs, w), nil
}

// transfer writes the payload and reads the output until either side closes the pipes. It ignores errors, which can
// only mean that a pipe was closed: a command need not read its input.
func (p *process) transfer(in Input) {
	defer close(p.drained)
	stdout, stderr := io.Writer(&p.stdout), io.Writer(&p.stderr)
	if in.Stdout != nil {
		stdout = in.Stdout
	}
	if in.Stderr != nil {
		stderr = io.MultiWriter(stderr, in.Stderr)
	}
	go readPipe(p.stdoutPipe, stdout, p.stdoutRead)
	go readPipe(p.stderrPipe, stderr, p.stderrRead)
	if p.stdinPipe != nil {
		_, _ = p.stdinPipe.Write(in.Payload)
		closeAll(p.stdinPipe)
	}
	<-p.stdoutRead
	<-p.stderrRead
}

// pipeBuffers saves a short command the cost of two new buffers.
var pipeBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// readPipe copies a pipe, which may be nil, to its end. Then it closes done.
func readPipe(pipe *os.File, to io.Writer, done chan<- struct{}) {
	defer close(done)
	if pipe == nil {
		return
	}
	buffer := pipeBuffers.Get().(*[32 << 10]byte)
	defer pipeBuffers.Put(buffer)
	_, _ = io.CopyBuffer(to, struct{ io.Reader }{pipe}, buffer[:]) // A file's own WriteTo would ignore the buffer.
}

// wait returns the command's output and how it ended, once its group is gone.
func (p *process) wait(ctx context.Context) (out Output, err error) {
	select {
	case <-p.group.exited:
		err = statusError(p.group.status)
		p.awaitPipes()
		out.Unfinished = !finishReading(p.stdoutPipe, p.stdoutRead)
		finishReading(p.stderrPipe, p.stderrRead)
		p.group.end()
	case <-ctx.Done():
		err = fmt.Errorf("stopped: %w", context.Cause(ctx))
		p.group.end()
		<-p.group.exited
	}
	// Only a process that has left the group can hold the pipes open now.
	p.awaitPipes()
	p.closePipes()
	<-p.drained
	out.Stdout = p.stdout.kept
	out.TooLarge = p.stdout.overflowed
	return out, err
}

func (p *process) awaitPipes() {
	select {
	case <-p.drained:
	case <-time.After(pipeCloseWait):
	}
}

// finishReading waits until a pipe has been read to its end, which closes read.
// It returns false at once if some process could still write to it.
func finishReading(pipe *os.File, read <-chan struct{}) bool {
	select {
	case <-read:
		return true
	default:
	}
	// The pipe may have no writer left: on a busy machine, the goroutine that reads it may just be late.
	if pipe != nil && hasWriter(pipe) {
		return false
	}
	<-read
	return true
}

func (p *process) closePipes() { closeAll(p.stdinPipe, p.stdoutPipe, p.stderrPipe) }

// closeAll closes ends of pipes, which may be nil or closed already.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush
	}
}
