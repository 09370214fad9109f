//go:build unix

package command

import (
	"os/exec"
	"syscall"
	"time"
)

// errTooLong is how the system refuses a command line for its size.
const errTooLong = syscall.E2BIG

// grace is the time between SIGTERM and SIGKILL.
const grace = time.Second

// A group is the process group that a command leads.
type group struct {
	id    int
	guard *guard
}

// start starts cmd as the leader of a new group, which the caller must end.
func (g *guard) start(cmd *exec.Cmd) (*group, error) {
	if g.isClosed() {
		return nil, errClosed
	}
	// A new session is also a new group. Having no terminal, a command that
	// prompts for a password fails, where a background group would hang.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	started := &group{id: cmd.Process.Pid, guard: g}
	if err := g.watch(started.id); err != nil {
		started.signal(syscall.SIGKILL)
		abandon(cmd)
		return nil, err
	}
	return started, nil
}

// end returns once every process in the group has exited or been sent SIGKILL.
func (g *group) end() {
	defer g.guard.forget(g.id)
	if !g.signal(syscall.SIGTERM) {
		return
	}
	// Grandchildren cannot be waited for, only asked after.
	deadline := time.Now().Add(grace)
	for pause := time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, 20*time.Millisecond) {
		time.Sleep(pause)
		if !g.signal(0) {
			return
		}
	}
	g.signal(syscall.SIGKILL)
}

// signal reports whether the group had a process to take the signal.
func (g *group) signal(sig syscall.Signal) bool {
	return syscall.Kill(-g.id, sig) == nil
}
