package postgres_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestRequestsForPermitsNeitherDeadlockNorPassALimit(t *testing.T) {
	_, at, conn := fresh(t)
	s := open(t, at.url())
	const limit = 3
	names := []string{"a", "b", "c", "d"}
	var inUse [4]atomic.Int64
	work := func(l *live.Lease) {
		for round := range int64(30) {
			order := rand.Perm(len(names))[:3]
			req := &store.PermitRequest{Lease: l.ID, Number: round + 1, Reset: true}
			for _, i := range order {
				req.Semaphores = append(req.Semaphores, store.SemaphoreAsk{Name: names[i], Limit: limit, Want: rand.N(3)})
				req.Buckets = append(req.Buckets,
					store.BucketAsk{Name: names[i], Count: 1, Unit: time.Millisecond, MaxDebt: time.Hour})
			}
			reply, err := l.Store.Permits(t.Context(), req)
			if err != nil {
				t.Error(err)
				return
			}
			for n, i := range order {
				if held := inUse[i].Add(int64(reply.Semaphores[n].Granted)); held > limit {
					t.Errorf("%d permits of %s are held", held, names[i])
				}
			}
			l.Settle()
			for n, i := range order {
				inUse[i].Add(-int64(reply.Semaphores[n].Granted))
			}
		}
		l.Close()
		l.Sweep()
	}
	var workers sync.WaitGroup
	for id := range int64(6) {
		l := live.NewLease(t, s)
		l.ID = id + 1
		l.Settle()
		workers.Go(func() { work(l) })
	}
	workers.Wait()
	live.NewLease(t, s).Sweep()
	const left = `SELECT (SELECT count(*) FROM semaphore) + (SELECT count(*) FROM holding)
		+ (SELECT count(*) FROM permit_request)`
	live.Equal(t, "rows that are left", scalar[int](conn, left), 0)
}

func TestARequestForPermitsWaitsForNoOtherName(t *testing.T) {
	_, at, _ := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	l.Settle()
	tx := begin(t, at, pgx.ReadCommitted)
	must(tx.Exec(t.Context(), at.routines(`
		SELECT weir.lock_semaphores(1, '{busy}', false), weir.ask_buckets(NULL, '{busy}', '{0}', '{1}', '{1}', '{0}', '{0}', '{9}')`)))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	_, err := l.Store.Permits(ctx, &store.PermitRequest{
		Lease:      l.ID,
		Number:     1,
		Semaphores: []store.SemaphoreAsk{{Name: "free", Limit: 1, Want: 1}},
		Buckets:    []store.BucketAsk{{Name: "free", Count: 1, Unit: time.Second, MaxDebt: time.Hour}},
	})
	live.Equal(t, "the error", err, nil)
}
