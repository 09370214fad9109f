package bench

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/timing"
)

// withWorkers takes some steps while the stage's workers run, and then stops those at once.
// The workers are not drains, since a drain keeps no reserve.
func (p *play) withWorkers(ctx context.Context, steps ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	for i := range p.Workers {
		group.Go(func() error { return p.worker(i + 1).Run(working) })
	}
	group.Go(func() error {
		defer stop()
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// worker returns a worker that shares only the store with the others.
func (p *play) worker(number int) *weir.Worker {
	w := &weir.Worker{
		Client:      weir.New(p.store, nil),
		Name:        fmt.Sprint("bench-", number),
		Concurrency: p.Concurrency,
		Grace:       -1,
	}
	if p.FIFO { // Otherwise it would keep a reserve in a store that has had other keys.
		w.Reserve = -1
	}
	for _, queue := range p.queues {
		w.Handlers = append(w.Handlers, weir.Define[sceneJob](queue).Handle(p.handle))
	}
	return w
}

func (p *play) handle(ctx context.Context, job *weir.Job[sceneJob]) error {
	if !job.Args.Sent.IsZero() {
		p.meter.addWait(time.Since(job.Args.Sent))
	}
	defer p.meter.addRun(job.Args.Tenant, time.Now())
	return timing.Sleep(ctx, job.Args.Takes)
}
