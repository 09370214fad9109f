package retention

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

// After a pass, a pruner pauses for pauseFactor times as long as the pass took, so that
// a store with many queues is not asked about each of them every second.
const (
	pauseFactor = 10
	maxPause    = 5 * time.Second
)

// Pruner prunes the sets that sweeps report. It runs in its own goroutine, so that a long
// pass does not hold up the sweeps. It is safe for concurrent use.
type Pruner struct {
	mu   sync.Mutex
	due  map[store.FinishedSet]store.FinishedStats
	wake chan struct{}

	prepare func(context.Context) error
}

// NewPruner returns a pruner, which does nothing until it is run. It calls prepare before
// each pass, and prunes nothing if that fails.
func NewPruner(prepare func(context.Context) error) *Pruner {
	return &Pruner{due: map[store.FinishedSet]store.FinishedStats{}, wake: make(chan struct{}, 1), prepare: prepare}
}

// Add takes the sets that a sweep has described, and queues the ones that are due.
func (p *Pruner) Add(sets []store.FinishedStats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, set := range sets {
		if IsDue(set) {
			p.due[set.FinishedSet] = set
		} else {
			delete(p.due, set.FinishedSet)
		}
	}
	if len(p.due) > 0 && len(p.wake) == 0 {
		p.wake <- struct{}{} // This cannot block, since every sender holds the lock.
	}
}

// Run prunes until ctx ends. If last is closed first, Run makes one final pass and returns.
// It calls report after each pass, with the pass's error or nil.
func (p *Pruner) Run(ctx context.Context, s store.Store, last <-chan struct{}, report func(error)) {
	finishing := false
	for !finishing {
		select {
		case <-p.wake:
		case <-last:
			finishing = true
		case <-ctx.Done():
			return
		}
		began := time.Now()
		report(p.pass(ctx, s))

		select {
		case <-time.After(min(pauseFactor*time.Since(began), maxPause)):
		case <-last:
		case <-ctx.Done():
		}
	}
}

func (p *Pruner) pass(ctx context.Context, s store.Store) error {
	sets := p.takeDue()
	if len(sets) == 0 {
		return nil
	}
	if err := p.prepare(ctx); err != nil {
		return err
	}
	_, err := Prune(ctx, s, sets)
	return err
}

func (p *Pruner) takeDue() []store.FinishedStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	sets := slices.Collect(maps.Values(p.due))
	clear(p.due)
	return sets
}
