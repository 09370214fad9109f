package postgres_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/worker/retention"
)

// A plain VACUUM stands in for autovacuum, which would do the same at times of its own.
func TestSizesLevelOffAndClaimsRecoverFromAnOldSnapshot(t *testing.T) {
	t.Parallel()
	p := ownServer(t, "autovacuum=off", "shared_preload_libraries=pg_stat_statements")
	check(p.Exec("CREATE EXTENSION pg_stat_statements"))
	at := newPlace(p)
	q, _ := client(t, at.url())
	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{Keep: time.Microsecond}))
	conn, l := at.connect(t), live.NewLease(t, open(t, at.url()))
	buffers := func() int {
		return scalar[int](conn, "SELECT coalesce(sum(shared_blks_hit + shared_blks_read), 0) FROM pg_stat_statements WHERE query LIKE 'CALL %.exchange%'")
	}

	jobs := 4000
	if testing.Short() {
		jobs = 1000
	}
	var sizes, costs []int
	for round := range 10 {
		snapshot := begin(t, at, pgx.RepeatableRead)
		if round == 3 {
			must(snapshot.Exec(t.Context(), "SELECT count(*) FROM job"))
		}
		must(q.Enqueue(t.Context(), live.Backlog(jobs, 5)...))
		before := buffers()
		for done := 0; done < jobs; {
			done += l.Finish(20)
		}
		costs = append(costs, buffers()-before)
		ahead := time.Duration(round+1) * retention.Grace
		l.Store.(interface{ SetClock(func() time.Time) }).SetClock(func() time.Time { return time.Now().Add(ahead) })
		l.Sweep()
		run(conn, "VACUUM")
		check(snapshot.Rollback(t.Context()))
		sizes = append(sizes, scalar[int](conn, "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = user::regnamespace AND relkind = 'r'"))
	}

	t.Logf("bytes %v, buffers %v", sizes, costs)
	live.Equal(t, "jobs", scalar[int](conn, "SELECT count(*) FROM job"), 0)
	if sizes[9] > slices.Max(sizes[:7]) {
		t.Errorf("the store keeps growing: %v", sizes)
	}
	if usual := costs[2]; costs[3] > 2*usual || costs[9] > usual*5/4 {
		t.Errorf("claims touch more buffers under the snapshot, or after it: %v", costs)
	}
}

func TestArrivalsDoNotPileUpWithNoWorker(t *testing.T) {
	q, _, conn := fresh(t)
	for range 1200 {
		live.Add(t, q, "a")
	}
	live.Equal(t, "arrivals", scalar[int](conn, "SELECT count(*) FROM arrival"), 200)
	live.Equal(t, "ready", must(q.Stats(t.Context()))[0].Ready, 1200)
}

func TestRebaseKeepsTheOrder(t *testing.T) {
	t.Parallel()
	order := func(offset int64) string {
		at := newPlace(server(t))
		q, _ := client(t, at.url())
		conn, l := at.connect(t), live.NewLease(t, open(t, at.url()))
		check(q.SetKey(t.Context(), "q", "a", weir.KeySettings{Weight: 3}))
		must(q.Enqueue(t.Context(), live.Backlog(40, 2)...))
		l.Sweep()
		run(conn, fmt.Sprintf("UPDATE lane SET pass = pass + %d; UPDATE tier SET level = level + %[1]d, top = top + %[1]d", offset))
		for _, n := range []int{1, 5, 5, 5} {
			l.Finish(n)
			live.Add(t, q, "", weir.Key("c"))
		}
		live.Equal(t, "the level has come down", scalar[int64](conn, "SELECT level FROM tier") < 1<<52, true)
		return l.Keys
	}
	live.Equal(t, "order", order(1<<52), order(0))
}
