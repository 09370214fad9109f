package redis_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/testing/testserver"
)

func usedMemory(t *testing.T, r *testserver.Redis) int {
	return must(strconv.Atoi(info(t, r, "used_memory")))
}

// fill makes a server full, whatever is deleted from it afterwards.
func fill(r *testserver.Redis) { check(r.Do("config", "set", "maxmemory", 1)) }

func leaveLargeResult(_ context.Context, j *live.Job) error {
	if j.Queue != "q" {
		return nil
	}
	return j.SetResult(strings.Repeat("x", 200_000))
}

func TestLargeResultsStopTheirQueueNearTheMemoryLimit(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	q, log := client(t, r.URL())
	const jobs = 300
	last := must(q.Enqueue(t.Context(), live.Backlog(jobs, 3)...))[jobs-1].ID
	must(q.Enqueue(t.Context(), live.Backlog(20, 1, weir.Queue("other"))...))
	check(q.Pause(t.Context(), "other"))
	limit := usedMemory(t, r) + 8<<20
	check(r.Do("config", "set", "maxmemory", limit))

	live.Work(t, weir.Worker{Client: q, Concurrency: 4, Queues: []string{"q", "other"}}, leaveLargeResult)
	live.Await(t, "the last job is said to wait for room", func() bool {
		return slices.ContainsFunc(must(q.Explain(t.Context(), last)).Waiting, func(r weir.Reason) bool { return r.Cause == weir.CauseStoreFull })
	})
	live.Await(t, "the worker says why it has stopped", func() bool { return strings.Contains(log.String(), "the store is full") })
	live.Await(t, "no job is running", func() bool { return totals(t, q).Running == 0 })
	if used := usedMemory(t, r); used > limit+16<<20 {
		t.Errorf("the server uses %d bytes, with a limit of %d", used, limit)
	}

	before := totals(t, q).Succeeded
	check(q.Resume(t.Context(), "other"))
	live.Await(t, "a queue that stores nothing is drained", func() bool { return totals(t, q).Succeeded >= before+20 })
	check(r.Do("config", "set", "maxmemory", 0))
	live.Await(t, "all have succeeded", func() bool { return totals(t, q) == counts{Succeeded: jobs + 20} })
	for job, err := range q.List(t.Context(), weir.Filter{Queues: []string{"q"}}) {
		live.Equal(t, "attempts and result", []int{must(job, err).AttemptsSpent, len(job.Result)}, []int{1, 200_002})
	}
}

func TestAServerThatStaysFullDrainsAsJobsAreDeleted(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	q, _ := client(t, r.URL())
	must(q.Enqueue(t.Context(), live.Backlog(3, 1)...))
	fill(r)
	l := live.NewLease(t, open(t, r.URL()))
	finish := func() int64 {
		outcomes := l.Start(1)
		live.Equal(t, "claims", len(outcomes), 1)
		outcomes[0].Result = []byte(`"` + strings.Repeat("x", 3<<20) + `"`)
		l.Settle(outcomes...)
		return outcomes[0].ID
	}

	first := finish()
	finish()
	live.Equal(t, "claims past the overage limit", len(l.Start(1)), 0)
	live.Equal(t, "claims of another process", len(live.NewLease(t, open(t, r.URL())).Start(1)), 0)
	check(q.Delete(t.Context(), first))
	finish()
}

func TestErrorsAreCutAndHistoriesStopGrowingOnAFullServer(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	q, _ := client(t, r.URL())
	id := live.Add(t, q, "fails", weir.Attempts(10))
	fill(r)
	live.Work(t, weir.Worker{Client: q}, func(context.Context, *live.Job) error {
		return weir.RetryAfter(time.Microsecond, errors.New("x"+strings.Repeat("é", 4000)))
	})

	job := live.AwaitState(t, q, id, weir.Failed)
	live.Equal(t, "error", job.Error, "x"+strings.Repeat("é", 59)+" [cut: Redis was full]")
	live.Equal(t, "attempts", job.AttemptsSpent, 10)
	_, events, err := store.Of(open(t, r.URL())).Get(t.Context(), id)
	live.Equal(t, "events", len(must(events, err)), 2)
}

func TestWhatStopsGrowthWorksOnAFullServer(t *testing.T) {
	t.Parallel()
	for _, partitions := range []string{"1", "4"} {
		r := ownServer(t)
		url := r.URL() + "&partitions=" + partitions
		q, _ := client(t, url)
		schedule := func(name string) weir.Schedule {
			return weir.Schedule{Name: name, Cron: "@every 1s", Job: live.Kind.Spec("tick")}
		}
		for _, name := range []string{"paused", "deleted", "due"} {
			must(q.SetSchedule(t.Context(), schedule(name)))
		}
		s := store.Of(open(t, url))
		record := store.Record{Name: store.InternalPrefix + "old", Queue: "q", NextAt: time.Now().Add(2 * time.Second), Value: []byte("1")}
		must(s.Swap(t.Context(), []store.Swap{record.Next()}, nil))
		fill(r)

		check(q.PauseSchedule(t.Context(), "paused"))
		check(q.DeleteSchedule(t.Context(), "deleted"))
		_, err := q.SetSchedule(t.Context(), schedule("new"))
		live.WantError(t, err, "Redis server is full")
		live.Work(t, weir.Worker{Client: q}, live.Nothing)
		live.Await(t, "the internal record is deleted, though a tick is refused", func() bool {
			return must(store.ReadInternal(t.Context(), s, "old")).Version == 0
		})
	}
}
