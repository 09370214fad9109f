// Package demo is "weir demo". It checksums a tree of files through a temporary
// store and real worker processes, kills one of those on the way, and then
// checks weir's promises against what the store has recorded. Last, it shows
// how tenants share a worker, beside a first-in, first-out queue.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
)

// timeout bounds the run, so that a bug in weir cannot hang it.
const timeout = 5 * time.Minute

var defaultBudget = budget{files: 50_000, bytes: 1 << 30}

// Demo describes a run. Only Dir, SceneDuration and Progress are optional.
type Demo struct {
	// Dir is the tree to work on. The default is Go's source tree.
	Dir string
	// Worker is the command of a process that calls [Work].
	Worker []string
	// SceneDuration is how long the scenes of tenants are measured. With 0 they are left out.
	SceneDuration time.Duration

	// Say prints one line about what the demo is doing.
	Say func(format string, args ...any)
	// Out receives the table of keys and the results of the checks.
	Out io.Writer

	// Progress is called as each wait begins. show is told how many of the
	// total jobs have finished, until end is called.
	Progress func(total int) (show func(done int), end func())
}

// Run runs the demo, and returns an error if a check fails. It leaves no file
// and no process behind.
func (d *Demo) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the demo did not finish in %v", timeout))
	defer cancel()
	t, err := d.findFiles(ctx)
	if err != nil {
		return err
	}
	rec, err := d.runInTempDir(ctx, t)
	if err != nil {
		return err
	}
	audit, err := rec.audit(ctx)
	if err != nil {
		return err
	}
	order := rec.startOrder()
	order.draw(d.Out)
	err = report(d.Out, order.fairness(), rec.recovery(), audit)
	if err != nil || d.SceneDuration == 0 {
		return err
	}
	return d.showScenes(ctx)
}

// findFiles finds the files to work on.
func (d *Demo) findFiles(ctx context.Context) (t *tree, err error) {
	dir := d.Dir
	if dir == "" {
		dir, err = goSource(ctx)
		if err != nil {
			return nil, err
		}
	}
	t, err = scan(ctx, dir, defaultBudget)
	if err != nil {
		return nil, fmt.Errorf("cannot read the directory: %w", err)
	}
	if t.unreadable > 0 {
		d.Say("Leaving out %s that cannot be read.", count(t.unreadable, "path"))
	}
	if t.capped {
		d.Say("Leaving out some files: the demo takes at most %s and %s.",
			count(defaultBudget.files, "file"), size(defaultBudget.bytes))
	}
	if t.files == 0 {
		return nil, fmt.Errorf("%q has no files to work on; name another directory", dir)
	}
	d.Say("Taking the SHA-256 of %s (%s) under %s.", count(t.files, "file"), size(t.bytes), filepath.Clean(dir))
	return t, nil
}

// runInTempDir runs the scenario with its store in a temporary directory.
func (d *Demo) runInTempDir(ctx context.Context, t *tree) (rec *record, err error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return nil, fmt.Errorf("make a temporary store: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return d.runScenario(ctx, t, dir)
}

func number(n int) string { return humanize.Comma(int64(n)) }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func elapsed(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}
