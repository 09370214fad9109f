package share_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/tenants"
)

// One key's jobs are prefetched, while the other's need permits and so are claimed straight into slots.
func TestAKeyKeepsItsOrderBesideAKeyWithALimit(t *testing.T) {
	someShortLength := rapid.SampledFrom([]time.Duration{time.Millisecond, 10 * time.Millisecond, 60 * time.Millisecond})
	rapid.Check(t, func(t *rapid.T) {
		free := &tenants.Tenant{Key: "free", Kinds: []int{0}, Takes: someShortLength.Draw(t, "length"), Varies: true}
		limited := &tenants.Tenant{Key: "limited", Kinds: []int{0}, Takes: someShortLength.Draw(t, "limited length")}
		limit := rapid.SampledFrom([]weir.KeySettings{
			{Concurrency: 1},
			{Rate: weir.Rate{Count: 50, Per: time.Second}},
		}).Draw(t, "limit")
		slots := rapid.IntRange(2, 8).Draw(t, "slots")

		simulate(t, func(w *world) {
			if err := w.client.SetKey(w.ctx, tenants.Kind(0).Name(), limited.Key, limit); err != nil {
				w.Fatal(err)
			}
			w.add(free, 150)
			w.add(limited, 30)

			var startedAt sync.Map // by job id
			handler := tenants.Kind(0).Handle(func(ctx context.Context, job *weir.Job[tenants.Job]) error {
				startedAt.Store(job.ID, time.Now())
				return w.Run(ctx, job.Key, job.Args)
			})
			worker := weir.Worker{Client: w.client, Handlers: []weir.Handler{handler}, Concurrency: slots}
			w.running.Go(func() { _ = worker.Run(w.ctx) })
			time.Sleep(15 * time.Second)

			var previous time.Time
			for id := int64(1); id <= 150; id++ {
				at, started := startedAt.Load(id)
				if !started || at.(time.Time).Before(previous) {
					w.Fatalf("job %d started at %v, and the job before it at %v", id, at, previous)
				}
				previous = at.(time.Time)
			}
		})
	})
}
