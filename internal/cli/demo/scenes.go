package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/cli/bench"
	"github.com/weir/weir/store/sqlite"
)

// sceneSlots is how many slots the one worker of each scene has.
const sceneSlots = 20

// showScenes plays the main scenes with weir and with a FIFO queue, and prints their figures.
// Their jobs only sleep, so all are played at once, each in a store of its own.
func (d *Demo) showScenes(ctx context.Context) error {
	fmt.Fprintln(d.Out)
	d.Say("Now tenants A and B share a worker of %d slots for %s, with weir at its", sceneSlots, elapsed(d.SceneDuration))
	d.Say("default settings and with a first-in, first-out queue.")
	stage := bench.Stage{Workers: 1, Concurrency: sceneSlots, Duration: d.SceneDuration}
	fifo := stage
	fifo.FIFO = true

	var results []*bench.Comparison
	group, ctx := errgroup.WithContext(ctx)
	for _, scene := range bench.MainScenes() {
		result := bench.NewComparison(scene, stage)
		results = append(results, result)
		group.Go(func() error { return playInTempDir(ctx, stage, scene, &result.Weir) })
		group.Go(func() error { return playInTempDir(ctx, fifo, scene, &result.FIFO) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Fprintln(d.Out)
	for _, result := range results {
		result.Print(d.Out)
	}
	return nil
}

func playInTempDir(ctx context.Context, stage bench.Stage, scene bench.Scene, figures *bench.Figures) (err error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return fmt.Errorf("make a temporary store: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	db, err := sqlite.Open(ctx, filepath.Join(dir, storeName))
	if err != nil {
		return err
	}
	*figures, err = stage.Play(ctx, db, scene)
	return errors.Join(err, db.Close())
}
