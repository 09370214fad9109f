package redis_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/redis"
)

// queues have names that would be hash tags, or pass for parts of keys.
var queues = func() (names []string) {
	for i := range 12 {
		names = append(names, fmt.Sprintf([]string{"{%d}", "a:{%d}:b", "}%d{", "{}%d"}[i%4], i))
	}
	return names
}()

func jobsIn(r *testserver.Redis) []string {
	return r.Client.Keys(context.Background(), "weir:{*}:job:*").Val()
}

func TestEveryFeatureOnACluster(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, false)
	_, err := redis.Wrap(t.Context(), cluster[0].Client)
	live.WantError(t, err, "part of a Cluster")
	s := open(t, cluster[1].URL())
	q, _ := live.Client(s)

	var specs []weir.Spec
	var wants []store.Want
	for _, name := range queues {
		specs = append(specs, live.Kind.Spec("last chance", weir.Queue(name), weir.Key(name), weir.MaxStalls(0)))
		specs = append(specs, live.Backlog(300, 3, weir.Queue(name), weir.Attempts(1))...)
		wants = append(wants, store.Want{Queue: name, Count: 1, Slots: 1})
	}
	var ids []int64
	for _, receipt := range must(q.Enqueue(t.Context(), specs...)) {
		ids = append(ids, receipt.ID)
	}
	for _, r := range cluster {
		live.Equal(t, "a primary has jobs", len(jobsIn(r)) > 0, true)
	}
	slices.Sort(ids)
	for _, newest := range []bool{false, true} {
		var listed []int64
		for job, err := range q.List(t.Context(), weir.Filter{Newest: newest}) {
			listed = append(listed, must(job, err).ID)
		}
		live.Equal(t, "listed", listed, ids)
		slices.Reverse(ids)
	}

	// A worker starts a job in each queue, and is never heard of again.
	must(store.Of(s).Exchange(t.Context(), &store.Request{Lease: 1, Number: 1, TTL: time.Second, Worker: &store.Worker{Queues: queues}, Wants: wants}))
	workers := must(q.Workers(t.Context()))
	live.Equal(t, "workers, and jobs held", []int{len(workers), workers[0].Held}, []int{1, len(queues)})

	var mended atomic.Bool
	worker, log := client(t, cluster[2].URL())
	live.Work(t, weir.Worker{Client: worker, Queues: queues, Lease: 3 * time.Second}, func(_ context.Context, j *live.Job) error {
		if j.Key == "a" && !mended.Load() {
			return fmt.Errorf("broken in %s", j.Queue)
		}
		return nil
	})
	live.Await(t, "all have ended", func() bool { return totals(t, q) == counts{Succeeded: 2400, Failed: 1212} })

	mended.Store(true)
	live.Equal(t, "retried", must(q.Apply(t.Context(), weir.Bulk{Action: weir.ActionRetry, Filter: weir.Filter{Error: "broken"}})), 1200)
	live.Await(t, "they have succeeded", func() bool { return totals(t, q) == counts{Succeeded: 3600, Failed: 12} })

	// Each schedule moves to the next queue, and so most to another partition.
	for shift := range 2 {
		for i, name := range queues {
			job := live.Kind.Spec("tick", weir.Queue(queues[(i+shift)%len(queues)]), weir.Unique(name), weir.UniqueFor(time.Hour))
			must(q.SetSchedule(t.Context(), weir.Schedule{Name: name, Cron: []string{"@yearly", "@every 1s"}[shift], Job: job}))
		}
	}
	for _, name := range queues {
		var history []weir.Tick
		live.Await(t, "a tick has been skipped", func() bool {
			history = must(q.Schedule(t.Context(), name)).History
			return len(history) > 1
		})
		check(q.DeleteSchedule(t.Context(), name))
		live.Equal(t, "the second tick", history[1], weir.Tick{At: history[0].At.Add(time.Second), Outcome: weir.Skipped, Job: history[0].Job})
	}
	for s, err := range q.Schedules(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		t.Errorf("the schedule %+v is left", s)
	}

	for _, name := range queues {
		check(q.SetQueue(t.Context(), name, weir.QueueSettings{Keep: time.Millisecond, KeepFailed: time.Millisecond}))
	}
	live.Await(t, "all are pruned", func() bool {
		return len(slices.Concat(jobsIn(cluster[0]), jobsIn(cluster[1]), jobsIn(cluster[2]))) == 0
	})
	live.Equal(t, "trouble in the log", strings.Contains(log.String(), "cannot"), false)
}

func TestABulkActionLeavesNewJobsOfEveryPartition(t *testing.T) {
	t.Parallel()
	q, _ := client(t, newURL(server(t))+"&partitions=16")
	must(q.Enqueue(t.Context(), live.Backlog(3000, 1)...))
	late := 0
	deleted := must(q.Apply(t.Context(), weir.Bulk{Action: weir.ActionDelete, All: true, Progress: func(int) {
		must(q.Enqueue(t.Context(), live.Backlog(200, 1, weir.Queue("other"))...))
		late += 200
	}}))
	live.Equal(t, "deleted and left", []int{deleted, totals(t, q).Ready}, []int{3000, late})
}

func TestAFullPartitionFailsOnlyItsOwnEnqueues(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, false)
	q, _ := client(t, cluster[0].URL())
	check(cluster[1].Do("config", "set", "maxmemory", 1))

	var added, uncertain atomic.Int64
	var all sync.WaitGroup
	for i := range 600 {
		all.Go(func() {
			_, err := live.Kind.Enqueue(t.Context(), q, "", weir.Queue(queues[i%len(queues)]))
			if err == nil {
				added.Add(1)
			} else if errors.Is(err, weir.ErrUncertain) {
				uncertain.Add(1)
			}
		})
	}
	all.Wait()
	live.Equal(t, "stored, and uncertain", []int64{int64(totals(t, q).Ready), uncertain.Load()}, []int64{added.Load(), 0})
	live.Equal(t, "some are added and some refused", added.Load() > 0 && added.Load() < 600, true)
}

// load adds and runs jobs in every queue until stop is called, which checks that all have run.
func load(t *testing.T, url string) (progress func(), stop func() (repeats int64)) {
	q, _ := client(t, url)
	worker, _ := client(t, url)
	var runs sync.Map
	var added, repeats atomic.Int64
	live.Work(t, weir.Worker{Client: worker, Queues: queues}, func(_ context.Context, j *live.Job) error {
		if _, again := runs.LoadOrStore(j.Args, true); again {
			repeats.Add(1)
		}
		return nil
	})

	var promised []string
	producing, cancel := context.WithCancel(t.Context())
	var producer sync.WaitGroup
	t.Cleanup(producer.Wait)
	producer.Go(func() {
		for n := 0; producing.Err() == nil; n++ {
			if _, err := live.Kind.Enqueue(t.Context(), q, fmt.Sprint(n), weir.Queue(queues[n%len(queues)]), weir.Key(fmt.Sprint(n%5))); err == nil {
				promised = append(promised, fmt.Sprint(n))
				added.Add(1)
			}
			time.Sleep(time.Millisecond)
		}
	})
	progress = func() {
		goal := added.Load() + 200
		live.Await(t, "jobs are added", func() bool { return added.Load() > goal })
	}
	return progress, func() int64 {
		cancel()
		producer.Wait()
		live.Await(t, "none is left", func() bool {
			sum := totals(t, q)
			return sum.Succeeded >= len(promised) && sum == counts{Succeeded: sum.Succeeded}
		})
		for _, name := range promised {
			_, ran := runs.Load(name)
			live.Equal(t, "job "+name+" has run", ran, true)
		}
		return repeats.Load()
	}
}

func TestWorkGoesOnThroughAResharding(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, false)
	progress, stop := load(t, cluster[0].URL())
	progress()

	ctx := t.Context()
	from := cluster[0]
	to := cluster[1]
	for keys := jobsIn(from); len(keys) > 0; keys = jobsIn(from) {
		slot := int(from.Client.ClusterKeySlot(ctx, keys[0]).Val())
		check(to.Do("cluster", "setslot", slot, "importing", from.NodeID()))
		check(from.Do("cluster", "setslot", slot, "migrating", to.NodeID()))
		// The worst order: the key that scripts declare goes first, and then calls find the slot half moved.
		prefix, _, _ := strings.Cut(keys[0], "job:")
		for next := []string{prefix + "meta"}; len(next) > 0; next = must(from.Client.ClusterGetKeysInSlot(ctx, slot, 1).Result()) {
			check(from.Do("migrate", "127.0.0.1", to.Port, next[0], 0, 60_000, "auth", testserver.RedisPassword))
			time.Sleep(30 * time.Millisecond)
		}
		for _, r := range []*testserver.Redis{to, from, cluster[2]} {
			check(r.Do("cluster", "setslot", slot, "node", to.NodeID()))
		}
		progress()
	}
	live.Equal(t, "repeated runs", stop(), int64(0))
}

func TestWorkGoesOnThroughAClustersFailover(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, true)
	progress, stop := load(t, cluster[0].URL()+"&wait_replicas=1")
	progress()

	cluster[0].Crash()
	live.Await(t, "its replica has taken over", func() bool { return info(t, cluster[3], "role") == "master" })
	check(cluster[0].Start())
	live.Await(t, "it follows that", func() bool { return info(t, cluster[0], "master_link_status") == "up" })
	progress()
	stop()
}
