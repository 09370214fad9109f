package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/rivo/uniseg"
)

// A console is standard error: lines for the user, above a status line that is
// redrawn in place. It is safe for concurrent use.
type console struct {
	file *os.File

	mu     sync.Mutex
	status string
}

// say prints one line, with its control characters escaped.
func (c *console) say(format string, args ...any) {
	fmt.Fprintln(c, escape(fmt.Sprintf(format, args...)))
}

// complain prints an error. Its later lines are indented, so that none of them
// can pass for a message of weir's.
func (c *console) complain(err error) {
	fmt.Fprintln(c, "weir:", indent(escapeLines(strings.TrimSpace(err.Error())), 2))
}

// Write prints whole lines above the status line.
func (c *console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := fmt.Fprint(c.file, c.eraser(), string(lines), c.status); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// setStatus replaces the status line. An empty one leaves no trace.
func (c *console) setStatus(status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprint(c.file, c.eraser(), status)
	c.status = status
}

// eraser blanks the status line, and a ^C that was echoed after it. It uses no
// escape sequence, since not every Windows console knows them.
func (c *console) eraser() string {
	if c.status == "" {
		return ""
	}
	return "\r" + strings.Repeat(" ", uniseg.StringWidth(c.status)+len("^C")) + "\r"
}
