package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/cli/bench"
)

// asynqCallers is how many goroutines add a batch, since Asynq has no bulk call.
const asynqCallers = 64

var asynqRedis = &system{
	name:    "Asynq",
	modules: []string{"github.com/hibiken/asynq", "github.com/redis/go-redis/v9"},
	settings: "a pool of 64; TaskCheckInterval and DelayedTaskCheckInterval 10ms. " +
		"It has no bulk call, so 64 callers add a batch. " +
		"It deletes finished jobs, and starts a delayed one up to a second early",
	slots:    []int{50, 100, 200},
	newStore: newRedisServer,
	open:     openAsynq,
}

var untunedAsynq = &system{
	name:     "Asynq at its defaults",
	settings: "go-redis's default pool, and all kinds in one queue",
	newStore: newRedisServer,
	open:     openUntunedAsynq,
}

type asynqQueue struct {
	*redis.Client
	producer      *asynq.Client
	checkInterval time.Duration // 0 leaves Asynq's defaults
}

func openAsynq(_ context.Context, url string) (queue, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	options.PoolSize = asynqCallers
	client := redis.NewClient(options)
	return asynqQueue{client, asynq.NewClientFromRedisClient(client), 10 * time.Millisecond}, nil
}

func openUntunedAsynq(_ context.Context, url string) (queue, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	return asynqQueue{Client: client, producer: asynq.NewClientFromRedisClient(client)}, nil
}

func (q asynqQueue) Add(ctx context.Context, jobs ...bench.Job) error {
	if len(jobs) == 1 {
		return q.add(ctx, jobs[0])
	}
	var g errgroup.Group
	for caller := range asynqCallers {
		g.Go(func() (err error) {
			for i := caller; i < len(jobs) && err == nil; i += asynqCallers {
				err = q.add(ctx, jobs[i])
			}
			return err
		})
	}
	return g.Wait()
}

func (q asynqQueue) add(ctx context.Context, job bench.Job) error {
	payload, err := json.Marshal(job)
	if err != nil {
		return err
	}
	var options []asynq.Option
	if !job.Due.IsZero() {
		options = append(options, asynq.ProcessAt(job.Due))
	}
	_, err = q.producer.EnqueueContext(ctx, asynq.NewTask(kindName(job.Kind), payload), options...)
	return err
}

func (q asynqQueue) Work(ctx context.Context, w bench.Work) error {
	server := asynq.NewServerFromRedisClient(q.Client, asynq.Config{
		Concurrency:              w.Slots,
		TaskCheckInterval:        q.checkInterval,
		DelayedTaskCheckInterval: q.checkInterval,
		LogLevel:                 asynq.ErrorLevel,
	})
	err := server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		var job bench.Job
		err := json.Unmarshal(task.Payload(), &job)
		w.Run(job)
		return err
	}))
	if err == nil {
		<-ctx.Done()
		server.Shutdown()
	}
	return err
}

func (q asynqQueue) Count(context.Context) (bench.Counts, error) {
	info, err := asynq.NewInspectorFromRedisClient(q.Client).GetQueueInfo("default")
	if err != nil {
		return bench.Counts{}, errors.Join(errors.New("count Asynq's jobs"), err)
	}
	return bench.Counts{Unfinished: info.Pending + info.Active + info.Scheduled + info.Retry, Failed: info.Archived}, nil
}
