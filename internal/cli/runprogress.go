package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/weir/weir/internal/cli/runs"
)

// A runProgress is how far a run has come.
type runProgress struct {
	runs.Counts
	hasAllRecords bool
}

func (o *runOwner) recordProgress() {
	o.progress.Store(&runProgress{Counts: o.tracker.Counts, hasAllRecords: !o.inputEndedAt.IsZero()})
}

func (o *runOwner) showProgress() (stop func()) {
	o.recordProgress()
	began := time.Now()
	// The bar's own estimate would take the jobs that were done before for very quick ones.
	return o.console.showProgress(func() progress { return o.progress.Load().after(time.Since(began)) },
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))
}

// after returns the status line of a run that has been going for some time.
func (p *runProgress) after(elapsed time.Duration) progress {
	done := p.Succeeded + p.Failed
	note := humanize.Comma(int64(done)) + " of " + humanize.Comma(int64(p.Records))
	if !p.hasAllRecords {
		note += " so far"
	}
	if p.Failed > 0 {
		note += fmt.Sprintf(", %d failed", p.Failed)
	}
	if ran := done - p.Reused; ran > 0 && p.hasAllRecords {
		left := time.Duration(float64(elapsed) * float64(p.Records-done) / float64(ran))
		note += fmt.Sprintf(", %v left", left.Round(time.Second))
	}
	return progress{done: int64(done), total: int64(max(p.Records, 1)), note: note}
}

// beside returns a writer to w that keeps the status line out of the way, if w leads to a terminal.
// It passes on all bytes as they are.
func (c *console) beside(w io.Writer, file *os.File) io.Writer {
	if !isTerminal(file) {
		return w
	}
	return terminalWriter{console: c, to: w}
}

type terminalWriter struct {
	console *console
	to      io.Writer
}

// Write erases the status line, which the next redraw brings back.
func (w terminalWriter) Write(b []byte) (int, error) {
	c := w.console
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprint(c.file, c.eraser())
	c.status = ""
	if len(b) > 0 {
		c.isMidLine = b[len(b)-1] != '\n'
	}
	return w.to.Write(b)
}

// ignoreErrors is a writer to standard error, whose failure has nowhere to be reported and should stop nothing.
type ignoreErrors struct{ to io.Writer }

func (w ignoreErrors) Write(b []byte) (int, error) {
	_, _ = w.to.Write(b)
	return len(b), nil
}
