package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir"
)

// Queue is a weir queue with default settings. Each kind of job after the first has a further queue,
// which is named after this one.
type Queue struct {
	store  weir.Store
	client *weir.Client
	kind   weir.Kind[Job]
}

// Work describes a worker.
type Work struct {
	Slots      int
	NoPrefetch bool // claim a job only for a free slot
	Kinds      int  // how many kinds it handles, from index 0; 0 means 1

	// Run is the handler. Every run succeeds.
	Run func(Job)
	// Succeeded, if set, is called once the store has recorded a job's success.
	Succeeded func(id int64)
}

// Counts counts the jobs of a queue that have not succeeded.
type Counts struct {
	Unfinished int
	Failed     int // or cancelled, or expired
}

// NewQueue returns the queue in s that has the given name.
func NewQueue(s weir.Store, name string) *Queue {
	return &Queue{store: s, client: weir.New(s, nil), kind: weir.Define[Job](name)}
}

// kindAt returns the kind with the given index.
func (q *Queue) kindAt(index int) weir.Kind[Job] {
	if index == 0 {
		return q.kind
	}
	return weir.Define[Job](q.kind.Name() + "-" + strconv.Itoa(index))
}

// Add enqueues the jobs in one call.
func (q *Queue) Add(ctx context.Context, jobs ...Job) error {
	specs := make([]weir.Spec, len(jobs))
	for i, job := range jobs {
		specs[i] = q.kindAt(job.Kind).Spec(job, weir.Key(job.Key))
		if !job.Due.IsZero() {
			specs[i] = specs[i].With(weir.At(job.Due))
		}
	}
	_, err := q.client.Enqueue(ctx, specs...)
	return err
}

// Set changes the queue's settings.
func (q *Queue) Set(ctx context.Context, s weir.QueueSettings) error {
	return q.client.SetQueue(ctx, q.kind.Name(), s)
}

// SetKinds changes the settings of the queues of the first n kinds.
func (q *Queue) SetKinds(ctx context.Context, n int, s weir.QueueSettings) error {
	for i := range n {
		if err := q.client.SetQueue(ctx, q.kindAt(i).Name(), s); err != nil {
			return err
		}
	}
	return nil
}

// SetKey changes a key's settings.
func (q *Queue) SetKey(ctx context.Context, key string, s weir.KeySettings) error {
	return q.client.SetKey(ctx, q.kind.Name(), key, s)
}

// PauseKey pauses a key.
func (q *Queue) PauseKey(ctx context.Context, key string) error {
	return q.client.PauseKey(ctx, q.kind.Name(), key)
}

// SetPaused pauses or resumes the queue.
func (q *Queue) SetPaused(ctx context.Context, paused bool) error {
	if paused {
		return q.client.Pause(ctx, q.kind.Name())
	}
	return q.client.Resume(ctx, q.kind.Name())
}

// Work runs a worker until ctx ends.
func (q *Queue) Work(ctx context.Context, w Work) error { return q.worker(w).Run(ctx) }

// Count asks the store about the jobs of every kind.
func (q *Queue) Count(ctx context.Context) (Counts, error) {
	queues, err := q.client.Stats(ctx)
	var counts Counts
	for _, s := range queues {
		if s.Name == q.kind.Name() || strings.HasPrefix(s.Name, q.kind.Name()+"-") {
			counts.Unfinished += s.Scheduled + s.Ready + s.Running
			counts.Failed += s.Failed + s.Cancelled + s.Expired
		}
	}
	return counts, err
}

func (q *Queue) worker(w Work) *weir.Worker {
	onEvent := func(e weir.Event) {
		if e.Type == weir.EventSucceeded && w.Succeeded != nil {
			w.Succeeded(e.ID)
		}
	}
	handle := func(_ context.Context, job *weir.Job[Job]) error {
		job.Args.ID = job.ID
		job.Args.Key = job.Key
		w.Run(job.Args)
		return nil
	}
	worker := &weir.Worker{
		Client:      weir.New(q.store, &weir.Config{OnEvent: onEvent}),
		Concurrency: w.Slots,
	}
	for i := range max(1, w.Kinds) {
		worker.Handlers = append(worker.Handlers, q.kindAt(i).Handle(handle))
	}
	if w.NoPrefetch {
		worker.Window = -1
	}
	return worker
}

func (q *Queue) remove(ctx context.Context, progress func(done int)) error {
	_, err := q.client.Apply(ctx, weir.Bulk{
		Action: weir.ActionDelete, Filter: weir.Filter{Queues: []string{q.kind.Name()}}, Progress: progress,
	})
	if err != nil {
		return fmt.Errorf("the queue %s still holds jobs: %w", q.kind.Name(), err)
	}
	return nil
}
