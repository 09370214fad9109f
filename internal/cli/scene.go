package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

const (
	defaultSceneSlots    = 20
	defaultSceneDuration = 10 * time.Second
)

// sceneNames returns the words that --scene takes.
func sceneNames() []string {
	names := []string{"main", "all"}
	for _, scene := range bench.Scenes() {
		names = append(names, scene.Name)
	}
	return names
}

// sceneHelp lists the scenes, one to a line.
func sceneHelp() string {
	var text strings.Builder
	for _, scene := range bench.Scenes() {
		fmt.Fprintf(&text, "\n  %-15s%s", scene.Name, scene.Story)
	}
	return text.String()
}

// chooseScenes returns the scenes that some lists of names ask for, each once and in their usual order.
func chooseScenes(lists []string) ([]bench.Scene, error) {
	names := strings.Split(strings.Join(lists, ","), ",")
	for _, name := range names {
		if !slices.Contains(sceneNames(), name) {
			return nil, usagef("--scene: there is no scene %.40q; write one of %s", name, strings.Join(sceneNames(), ", "))
		}
	}
	if slices.Contains(names, "all") {
		return bench.Scenes(), nil
	}
	if slices.Contains(names, "main") {
		for _, scene := range bench.MainScenes() {
			names = append(names, scene.Name)
		}
	}
	return slices.DeleteFunc(bench.Scenes(), func(s bench.Scene) bool { return !slices.Contains(names, s.Name) }), nil
}

// benchScenes implements "weir bench --scene". It plays one scene at a time, so that none disturbs another.
func (a *app) benchScenes(ctx context.Context, scenes []bench.Scene, stage bench.Stage, asJSON bool) error {
	ctx, _, release := catchInterrupts(ctx)
	defer release()
	withStore, isTemporary := a.benchStore()
	stage.Remove = !isTemporary
	play := func(scene bench.Scene, fifo bool, figures *bench.Figures) error {
		stage.FIFO = fifo
		return withStore(ctx, func(s weir.Store) (err error) {
			*figures, err = stage.Play(ctx, s, scene)
			return err
		})
	}

	a.console.say("measuring each scene for %v with weir and with a FIFO queue, on %s of %s",
		stage.Duration, plural(stage.Workers, "worker"), plural(stage.Concurrency, "slot"))
	for _, scene := range scenes {
		result := bench.NewComparison(scene, stage)
		if err := play(scene, false, &result.Weir); err != nil {
			return err
		}
		if err := play(scene, true, &result.FIFO); err != nil {
			return err
		}
		if !asJSON {
			result.Print(a.stdout)
		} else if err := writeJSON(a.stdout, result); err != nil {
			return err
		}
	}
	return nil
}
