package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rivo/uniseg"

	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/store/storeurl"
)

// A console writes to standard error. It prints lines for the user above a status line, which it redraws in place.
// It is safe for concurrent use.
type console struct {
	file      *os.File
	passwords storeurl.Redactor

	// queue holds the pending writes. It is nil until makeNonBlocking is called, and writes are then made directly.
	queue atomic.Pointer[hook.Queue[func()]]

	mu     sync.Mutex
	status string
	// isMidLine says that a command's output has left a line unfinished, which a status line would erase.
	isMidLine bool
}

// newConsole returns a console that redacts any password found in args or in the variables that name servers.
// Redacting is needed because an error from any library may quote an argument that was given in the wrong place.
func newConsole(args []string) *console {
	addresses := append([]string{os.Getenv("WEIR_STORE"), os.Getenv("WEIR_BRIDGE_FROM")}, args...)
	return &console{file: os.Stderr, passwords: storeurl.NewRedactor(addresses...)}
}

const (
	// maxQueuedBytes bounds the lines that wait for a slow reader.
	maxQueuedBytes = 16 << 20
	// flushStallTimeout is how long a flush waits while the reader takes no line.
	flushStallTimeout = 2 * time.Second
)

// makeNonBlocking makes all later writes return at once. It is for a command that must keep working while nobody
// reads its log. If too many lines are waiting, later lines are dropped and counted.
func (c *console) makeNonBlocking() {
	c.queue.CompareAndSwap(nil, &hook.Queue[func()]{
		Consume:  func(write func()) { write() },
		MaxBytes: maxQueuedBytes,
		OnDrop: func(count int) func() {
			notice := fmt.Sprintf("standard error was read too slowly; dropped %s\n", plural(count, "line"))
			return func() { c.writeLines(notice) }
		},
	})
}

// flush waits for the queued writes, for as long as they make progress.
func (c *console) flush() {
	if queue := c.queue.Load(); queue != nil {
		queue.Flush(context.Background(), flushStallTimeout)
	}
}

// submit calls write, or queues it if the console is non-blocking. size is the number of bytes that it writes.
func (c *console) submit(size int, write func()) {
	if queue := c.queue.Load(); queue != nil {
		queue.Offer(write, size)
		return
	}
	write()
}

// say prints one line, with its control characters escaped.
func (c *console) say(format string, args ...any) {
	fmt.Fprintln(c, escape(fmt.Sprintf(format, args...)))
}

// printError prints an error. Lines after the first are indented, so that they cannot be mistaken for weir's own
// messages.
func (c *console) printError(err error) {
	fmt.Fprintln(c, "weir:", indent(escapeLines(strings.TrimSpace(err.Error())), 2))
}

// Write prints whole lines above the status line. It has nowhere to report an error.
func (c *console) Write(lines []byte) (int, error) {
	text := c.passwords.Redact(string(lines))
	c.submit(len(text), func() { c.writeLines(text) })
	return len(lines), nil
}

func (c *console) writeLines(lines string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isMidLine {
		lines = "\n" + lines
		c.isMidLine = false
	}
	fmt.Fprint(c.file, c.eraser(), lines, c.status)
}

// setStatus replaces the status line. An empty status erases it.
func (c *console) setStatus(status string) {
	c.submit(len(status), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.isMidLine {
			return
		}
		fmt.Fprint(c.file, c.eraser(), status)
		c.status = status
	})
}

// eraser returns text that blanks the status line, and any ^C that was echoed after it.
// It uses no escape sequences, since some Windows consoles do not support them.
func (c *console) eraser() string {
	if c.status == "" {
		return ""
	}
	return "\r" + strings.Repeat(" ", uniseg.StringWidth(c.status)+len("^C")) + "\r"
}
