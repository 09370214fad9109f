package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
)

// The N of a job says which part it plays.
const (
	bystander      = iota // ends at once
	leader                // ends when it is told to
	leaderWithThen        // is a leader that adds the follower itself
	follower              // is timed from the leader's end
)

// pairing adds a leader, and arranges for a follower to come after it. The name is new in each call.
type pairing func(ctx context.Context, client *weir.Client, name string) error

func finalRows(l lineup) (rows []row) {
	for _, way := range []struct {
		name    string
		measure measure
		size    int
	}{
		{"Last member's end to final job", followLatency(pairByGroup, false), 300},
		{"Job's end to its Then job", followLatency(pairByThen, false), 300},
		{"Job's end to an After job, added by the worker's client", followLatency(pairByAfter, true), 300},
		{"Job's end to an After job, just added by another client", followLatency(pairByAfter, false), 20},
	} {
		t := l.ours(trial{name: way.name, measure: way.measure, size: way.size, slots: 10})
		rows = append(rows, waitRow("p50", startP50, t, nil, target{}), waitRow("p99", startP99, t, nil, under(100)))
	}
	return rows
}

func playing(part int, options ...weir.Option) weir.Spec {
	return benchKind.Spec(bench.Job{N: part}, options...)
}

func pairByGroup(ctx context.Context, client *weir.Client, name string) error {
	member := weir.Group(name)
	_, err := client.Enqueue(ctx, playing(bystander, member), playing(bystander, member), playing(leader, member))
	if err != nil {
		return err
	}
	return client.CloseGroup(ctx, name, playing(follower))
}

func pairByAfter(ctx context.Context, client *weir.Client, _ string) error {
	receipts, err := client.Enqueue(ctx, playing(leader))
	if err != nil {
		return err
	}
	_, err = client.Enqueue(ctx, playing(follower, weir.After(receipts[0].ID)))
	return err
}

func pairByThen(ctx context.Context, client *weir.Client, _ string) error {
	_, err := client.Enqueue(ctx, playing(leaderWithThen))
	return err
}

// relay is the handler of leaders and followers.
type relay struct {
	release chan struct{}  // tells the leader to end
	ended   chan time.Time // when the leader's handler returned
	started chan time.Time // when the follower's began
}

func (r relay) handle(ctx context.Context, job *weir.Job[bench.Job]) error {
	switch job.Args.N {
	case bystander:
		return nil
	case follower:
		r.started <- time.Now()
		return nil
	}
	select {
	case <-r.release:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { r.ended <- time.Now() }()
	if job.Args.N == leaderWithThen {
		return job.Then(playing(follower))
	}
	return nil
}

// handOver ends the leader, and returns how long after that the follower has started.
func (r relay) handOver(ctx context.Context) (time.Duration, error) {
	r.release <- struct{}{}
	select {
	case started := <-r.started:
		return started.Sub(<-r.ended), nil
	case <-time.After(stuckAfter):
		return 0, errors.New("the job that should follow has not started")
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// followLatency times pairs of jobs, one pair at a time, on a worker that has nothing else to do.
// Unless they come from the worker's own client, it learns of them only through the store, as from another process.
func followLatency(pair pairing, byWorkersClient bool) measure {
	return func(ctx context.Context, tb *testbed) (figures, error) {
		r := relay{release: make(chan struct{}, 1), ended: make(chan time.Time, 1), started: make(chan time.Time, 1)}
		work := bench.Work{Slots: tb.slots, Run: func(bench.Job) {}}
		handled := tb.handledBy(r.handle)
		client := tb.client()
		if byWorkersClient {
			client = handled.queue.(handledQueue).client
		}
		random := seeded()
		var s status
		err := working(ctx, handled, work, func(ctx context.Context) error {
			for i := range tb.size {
				if err := pair(ctx, client, strconv.Itoa(i)); err != nil {
					return err
				}
				// The leader's time varies, or its end could fall in step with the worker's polling.
				time.Sleep(10*time.Millisecond + time.Duration(random.Int64N(int64(20*time.Millisecond))))
				wait, err := r.handOver(ctx)
				if err != nil {
					return err
				}
				s.ToStart = append(s.ToStart, wait)
			}
			return nil
		})
		return startFigures(s), err
	}
}
