package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/redis"
)

var onRedis = lineup{
	name:     "redis",
	title:    "Redis",
	bareList: redisList,
	weir:     weirRedis,
	peers:    []*system{bullMQ, asynqRedis},
	untuned:  untunedAsynq,
	workloads: slices.Concat(commonWorkloads, []workload{
		{name: "memory", about: "Redis's memory for each waiting job", rows: memoryRows},
		{
			name:  "scripts",
			about: "how long scripts run while 1,000,000 jobs fall due, are cancelled and are pruned (long)",
			rows:  scriptRows,
			long:  true,
		},
	}),
	prepare: prepareRedis,
	targets: map[string]target{
		"Drain, 1 key":                         timesAtLeast(10),
		"Drain, 100 keys":                      timesAtLeast(7),
		"Drain, 100,000 keys":                  atLeast(60_000),
		"Bulk enqueue, 1 key":                  timesAtLeast(4),
		"Single enqueue, 1 goroutine":          timesAtLeast(0.8),
		"Single enqueue, 64 goroutines":        timesAtLeast(2),
		"One at a time":                        timesAtLeast(1),
		"Enqueue to start, two processes, p50": timesAtLeast(1),
		"Enqueue to start, two processes, p99": timesAtLeast(1),
		"Lateness of delayed jobs, p99":        under(10),
		"Memory of a waiting job, 1 key":       timesAtLeast(2),
		"Memory of a waiting job, 100 keys":    timesAtLeast(2),
		"Steady, CPU":                          timesAtLeast(1),
		"Steady, median wait":                  under(5),
	},
}

var redisSettings = []string{"appendonly yes", "appendfsync everysec"}

// redisServer is a store that is a server of its own.
type redisServer struct{ *testserver.Redis }

func newRedisServer(dir string) (store, error) {
	r, err := testserver.StartRedis(dir, redisSettings...)
	return redisServer{r}, err
}

func (r redisServer) address() string { return r.URL() }
func (redisServer) settle() error     { return nil }

func (r redisServer) info(section, item string) string {
	return r.Client.InfoMap(context.Background(), section).Item(section, item)
}

func (r redisServer) pid(context.Context) (int, error) {
	return strconv.Atoi(r.info("Server", "process_id"))
}

func prepareRedis(o options) (string, error) {
	s, err := newRedisServer(o.dir)
	if err != nil {
		return "", err
	}
	if o.peers {
		err = installNodePeers()
	}
	about := fmt.Sprintf("Redis %s on loopback, with %s",
		s.(redisServer).info("Server", "redis_version"), strings.Join(redisSettings, " and "))
	return about, errors.Join(err, s.Close())
}

const jobBytes metric = "bytes a job"

func memoryRows(l lineup) (rows []row) {
	of := func(keys int) trial {
		return trial{name: "Memory of a waiting job, " + counted(keys, "key"), measure: memory(keys), size: 100_000}
	}
	peers := seriesOf(l.theirs(of(1)), jobBytes)
	for _, keys := range []int{1, 100, 100_000} {
		t := l.ours(of(keys))
		rows = append(rows, row{title: t.name, unit: bytesAJob, ours: series{t, jobBytes}, theirs: peers})
	}
	return rows
}

// memory measures what Redis uses for each waiting job, with its payload. It leaves out the server's buffers.
func memory(keys int) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		server := tb.store.(redisServer)
		used := func() float64 {
			number := func(item string) float64 {
				n, _ := strconv.ParseFloat(server.info("Memory", item), 64)
				return n
			}
			overhead := number("mem_clients_normal") + number("mem_aof_buffer") + number("used_memory_scripts")
			return number("used_memory") - overhead
		}
		before := used()
		err := tb.fill(ctx, bench.Plain(), keys)
		time.Sleep(time.Second) // the server adds up its clients' memory this often
		return figures{jobBytes: (used() - before) / float64(tb.size)}, err
	}
}

// phases names what happens to all the jobs in each phase of scriptTimes.
var phases = []string{"fall due", "are cancelled", "are pruned"}

func scriptRows(l lineup) (rows []row) {
	t := l.ours(trial{name: "Scripts", measure: scriptTimes, size: 1_000_000})
	for _, phase := range phases {
		for _, which := range []string{"p99", "longest"} {
			m := metric(phase + ", " + which)
			rows = append(rows, row{title: "A script while all jobs " + string(m), unit: milliseconds, ours: series{t, m}})
		}
	}
	return rows
}

// scriptTimes reads the server's own timings. The worker's queue is paused, so it only promotes and sweeps.
func scriptTimes(ctx context.Context, tb *testbed) (f figures, err error) {
	server := tb.store.(redisServer)
	f = figures{}
	db, err := redis.Open(ctx, server.address())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	q := weir.New(db, nil)
	job := bench.Plain()
	job.Due = time.Now().Add(time.Second + time.Duration(tb.size)*30*time.Microsecond)
	err = errors.Join(
		server.Do("config", "set", "latency-tracking-info-percentiles", "99 100"),
		q.Pause(ctx, "bench"),
		tb.fill(ctx, job, 100))
	if err != nil {
		return nil, err
	}

	await := func(done func(weir.QueueStats) bool) error {
		for ; ; time.Sleep(100 * time.Millisecond) {
			if all, err := q.Stats(ctx); err != nil || done(all[0]) {
				return err
			}
		}
	}
	runPhase := []func() error{
		func() error { return await(func(s weir.QueueStats) bool { return s.Scheduled == 0 }) },
		func() error {
			_, err := q.Apply(ctx, weir.Bulk{Action: weir.ActionCancel, All: true})
			return err
		},
		func() error {
			err := q.SetQueue(ctx, "bench", weir.QueueSettings{KeepFailed: time.Millisecond})
			return errors.Join(err, await(func(s weir.QueueStats) bool { return s.Cancelled == 0 }))
		},
	}
	return f, inProcess(ctx, tb, workerConfig{Slots: 10}, func(worker) error {
		err := q.SetQueue(ctx, "bench", weir.QueueSettings{KeepCount: weir.NoLimit})
		for i, phase := range phases {
			var p99, longest float64
			err = errors.Join(err, server.Do("config", "resetstat"), runPhase[i]())
			if err == nil {
				percentiles := server.info("Latencystats", "latency_percentiles_usec_evalsha")
				_, err = fmt.Sscanf(percentiles, "p99=%g,p100=%g", &p99, &longest)
			}
			f[metric(phase+", p99")] = p99 / 1000
			f[metric(phase+", longest")] = longest / 1000
		}
		return err
	})
}
