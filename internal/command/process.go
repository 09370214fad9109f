package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

// linger is how long output is awaited from processes that hold a command's
// pipes after it has exited, such as the tee in "exec > >(tee log)".
const linger = 250 * time.Millisecond

// A process is a running command with its group and its pipes.
type process struct {
	group  *group
	exited chan struct{}
	status error // the result of Wait, once exited is closed

	pipes   []*os.File    // our ends
	drained chan struct{} // closed when the pipes are done with
	stdout  head
	stderr  tail
}

// start starts cmd under the guard. Unless it fails, the caller must call wait.
func start(cmd *exec.Cmd, g *guard, stdin []byte, maxStdout int) (*process, error) {
	ours, theirs, err := openPipes()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]

	p := &process{
		exited:  make(chan struct{}),
		pipes:   ours,
		drained: make(chan struct{}),
		stdout:  head{limit: maxStdout},
	}
	if err := p.launch(cmd, g); err != nil {
		closeAll(ours)
		return nil, err
	}
	go p.transfer(stdin)
	return p, nil
}

// launch starts cmd and awaits it on one thread, because Linux sends the
// parent-death signal when the thread that forked ends, not the process.
func (p *process) launch(cmd *exec.Cmd, g *guard) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		p.group, err = g.start(cmd)
		started <- err
		if err == nil {
			p.status = cmd.Wait()
			close(p.exited)
		}
	}()
	return <-started
}

// transfer feeds and drains the pipes until either side closes them, which is
// all that their errors can mean. A command need not read its input.
func (p *process) transfer(stdin []byte) {
	defer close(p.drained)
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(&p.stdout, p.pipes[1]) })
	wg.Go(func() { _, _ = io.Copy(&p.stderr, p.pipes[2]) })
	_, _ = p.pipes[0].Write(stdin)
	_ = p.pipes[0].Close()
	wg.Wait()
}

// wait returns how the command ended, once its group is gone and its output is in.
func (p *process) wait(ctx context.Context) (err error) {
	select {
	case <-p.exited:
		err = p.status
		p.awaitOutput()
		p.group.end()
	case <-ctx.Done():
		err = fmt.Errorf("stopped: %w", context.Cause(ctx))
		p.group.end()
		<-p.exited
	}
	// Only a process that has left the group can hold the pipes open now.
	p.awaitOutput()
	closeAll(p.pipes)
	<-p.drained
	return err
}

func (p *process) awaitOutput() {
	select {
	case <-p.drained:
	case <-time.After(linger):
	}
}

// openPipes returns both ends of standard input, output and error, in that
// order. Pipes made by [exec.Cmd] would have Wait wait for whoever holds them.
func openPipes() (ours, theirs []*os.File, err error) {
	for fd := range 3 {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(append(ours, theirs...))
			return nil, nil, fmt.Errorf("open a pipe to the command: %w", err)
		}
		if fd == 0 {
			ours, theirs = append(ours, w), append(theirs, r)
		} else {
			ours, theirs = append(ours, r), append(theirs, w)
		}
	}
	return ours, theirs, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush
	}
}

// abandon ends a command that has started but cannot be guarded.
func abandon(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
