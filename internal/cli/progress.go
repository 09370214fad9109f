package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
)

const redrawInterval = 100 * time.Millisecond

// A progress is how far a task has come. If its total is 0 at first, it is shown
// as a spinner and not as a bar.
type progress struct {
	done, total int64
	note        string
}

// showProgress keeps what measure returns on the status line until stop is
// called. It does nothing unless the console is a terminal.
func (c *console) showProgress(measure func() progress, options ...progressbar.Option) (stop func()) {
	if !isTerminal(c.file) {
		return func() {}
	}
	bar := newBar(measure().total)
	for _, apply := range options {
		apply(bar)
	}
	stopDrawing := repeat(context.Background(), redrawInterval, func(context.Context) {
		line := render(bar, measure())
		if width := terminalWidth(c.file); width > 0 {
			line = head(line, width-len("^C ")) // a line that wraps cannot be erased
		}
		c.setStatus(line)
	})
	return func() {
		stopDrawing()
		c.setStatus("")
	}
}

// showCount is showProgress for a task that reports its own count.
func (c *console) showCount(task string, total int) (show func(done int), stop func()) {
	var done atomic.Int64
	stop = c.showProgress(func() progress {
		n := done.Load()
		note := fmt.Sprintf("%s: %s of %s", task, humanize.Comma(n), humanize.Comma(int64(total)))
		return progress{done: n, total: int64(total), note: note}
	})
	return func(n int) { done.Store(int64(n)) }, stop
}

// countJobs shows the number of jobs that was last passed to show, until stop is called.
func (a *app) countJobs() (show func(jobs int), stop func()) {
	var done atomic.Int64
	show = func(jobs int) { done.Store(int64(jobs)) }
	stop = a.console.showProgress(func() progress { return progress{note: plural(int(done.Load()), "job")} })
	return show, stop
}

// newBar returns a bar that renders to a string and writes nothing. The console draws it, below the other lines.
func newBar(total int64) *progressbar.ProgressBar {
	if total == 0 {
		total = -1 // the library's value for a spinner
	}
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(io.Discard),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionShowDescriptionAtLineEnd(),
	)
}

func render(bar *progressbar.ProgressBar, p progress) string {
	if p.total > 0 {
		bar.ChangeMax64(max(p.total, p.done+1)) // a bar that has been full renders no more
		_ = bar.Set64(p.done)                   // it fails only past the maximum
	}
	bar.Describe(escape(p.note))
	return strings.TrimSpace(bar.String())
}

// repeat calls f at every interval until ctx ends or stop is called. stop waits for a call of f that is in progress.
func repeat(ctx context.Context, interval time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-time.After(interval):
				f(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}
