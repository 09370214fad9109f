//go:build unix

package command

import (
	_ "embed"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// The watchdog is a shell rather than a second copy of this program, so that
// killing the program by name spares it.
//
//go:embed watchdog.sh
var watchdogScript string

// A guard sees to it that no group outlives this process, by keeping a watchdog
// process informed of them.
type guard struct {
	mu       sync.Mutex
	groups   map[int]bool // nil once closed
	watchdog *exec.Cmd
	pipe     io.WriteCloser
}

func newGuard() (*guard, error) {
	g := &guard{groups: map[int]bool{}}
	if err := g.startWatchdog(); err != nil {
		return nil, err
	}
	return g, nil
}

// startWatchdog starts a watchdog that knows the current groups.
func (g *guard) startWatchdog() error {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript)
	cmd.Dir, cmd.Env = "/", []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals to our group
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start the watchdog that ends commands if the worker is killed: %w", err)
	}
	g.watchdog, g.pipe = cmd, pipe
	for id := range g.groups {
		if err := g.send('+', id); err != nil {
			return err
		}
	}
	return nil
}

// watch has the group killed if this process dies or the guard is closed.
func (g *guard) watch(id int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.groups == nil {
		return errClosed
	}
	g.groups[id] = true
	err := g.report('+', id)
	if err != nil {
		delete(g.groups, id)
	}
	return err
}

// forget undoes watch, so that the ID is not killed when another process has it.
func (g *guard) forget(id int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.groups[id] {
		delete(g.groups, id)
		_ = g.report('-', id) // without a watchdog, the next watch fails
	}
}

// report tells the watchdog of a change to groups, and replaces it if it has died.
func (g *guard) report(change rune, id int) error {
	if g.send(change, id) == nil {
		return nil
	}
	abandon(g.watchdog)
	return g.startWatchdog()
}

func (g *guard) send(change rune, id int) error {
	if _, err := fmt.Fprintf(g.pipe, "%c%d\n", change, id); err != nil {
		return fmt.Errorf("write to the watchdog: %w", err)
	}
	return nil
}

func (g *guard) isClosed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.groups == nil
}

// close kills the groups that are left, as this process's death would.
func (g *guard) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.groups == nil {
		return nil
	}
	g.groups = nil
	_ = g.pipe.Close() // Wait tells how the watchdog fared
	if err := g.watchdog.Wait(); err != nil {
		return fmt.Errorf("stop the watchdog: %w", err)
	}
	return nil
}
