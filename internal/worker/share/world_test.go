package share_test

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/tenants"
	"github.com/weir/weir/store/memory"
)

// kinds is how many kinds the workers of a world serve.
const kinds = 9

// world is real workers on a memory store, in simulated time.
type world struct {
	*rapid.T
	tenants.Meter
	ctx     context.Context
	client  *weir.Client
	link    *slowLink
	stop    context.CancelFunc
	running sync.WaitGroup
}

// slowLink makes each exchange take a millisecond, so that jobs start and end while one is on its way.
type slowLink struct {
	store.Store
	exchanges atomic.Int64
}

func (l *slowLink) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	l.exchanges.Add(1)
	time.Sleep(time.Millisecond)
	return l.Store.Exchange(ctx, req)
}

// simulate calls f with a new world, and then stops its workers.
func simulate(t *rapid.T, f func(*world)) {
	rapid.SyncTest(t, func(t *rapid.T) {
		w := &world{T: t, link: &slowLink{Store: store.Of(memory.New())}}
		w.client = weir.New(store.NewHandle(w.link), &weir.Config{Logger: slog.New(slog.DiscardHandler)})
		w.ctx, w.stop = context.WithCancel(context.Background())
		defer w.running.Wait()
		defer w.stop()
		f(w)
	})
}

func (w *world) startWorkers(workers, slots int) {
	for range workers {
		worker := weir.Worker{Client: w.client, Handlers: w.Handlers(kinds), Concurrency: slots, Grace: -1}
		w.running.Go(func() { _ = worker.Run(w.ctx) })
	}
}

func (w *world) add(t *tenants.Tenant, jobs int) {
	if err := t.Add(w.ctx, w.client, jobs); err != nil {
		w.Fatal(err)
	}
}

// keepBacklog gives a tenant more jobs than the slots can run in a second, in each of its kinds, and tops them up.
func (w *world) keepBacklog(t *tenants.Tenant, slots int) {
	enough := slots * (3 + int(time.Second/t.Takes))
	w.add(t, enough)
	w.running.Go(func() {
		for w.ctx.Err() == nil {
			time.Sleep(500 * time.Millisecond)
			for _, n := range t.Kinds {
				keys, _ := w.link.Keys(w.ctx, tenants.Kind(n).Name(), &t.Key)
				ready := 0
				for _, k := range keys.Keys {
					ready += k.Ready
				}
				if ready < enough {
					ofKind := *t
					ofKind.Kinds = []int{n}
					ofKind.Weight = 0
					_ = ofKind.Add(w.ctx, w.client, enough/2+enough-ready) // It fails only once the world ends.
				}
			}
		}
	})
}
