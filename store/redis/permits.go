package redis

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/store"
)

// Permits is one script, because all semaphores and buckets are in the home partition.
func (e *engine) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	p := e.home()
	c := p.call("permits", req.Lease, req.Number, req.Reset, len(req.Semaphores))
	for i := range req.Semaphores {
		c.add(packSemaphoreAsk(&req.Semaphores[i]))
	}
	c.add(len(req.Buckets))
	for i := range req.Buckets {
		c.add(packBucketAsk(&req.Buckets[i]))
	}
	r, err := p.run(ctx, c)
	if err != nil {
		return nil, err
	}

	answers := &store.PermitReply{}
	for fields := r.list(); len(fields) > 0; {
		answer := store.SemaphoreAnswer{Granted: fields.int(), HeldByOthers: fields.int(), OthersWaiting: fields.int()}
		answers.Semaphores = append(answers.Semaphores, answer)
	}
	for fields := r.list(); len(fields) > 0; {
		answers.Buckets = append(answers.Buckets, store.BucketAnswer{Granted: fields.int(), OpensIn: fields.micros()})
	}
	return answers, nil
}

func packSemaphoreAsk(ask *store.SemaphoreAsk) []byte {
	b := appendName(nil, ask.Name)
	b = appendPacked(b, int64(ask.Limit), countSize)
	b = appendPacked(b, int64(ask.Keep), countSize)
	return appendPacked(b, int64(ask.Want), countSize)
}

func packBucketAsk(ask *store.BucketAsk) []byte {
	b := appendName(nil, ask.Name)
	b = appendPacked(b, ask.Adjust.Microseconds(), numberSize)
	b = appendPacked(b, int64(ask.Count), countSize)
	b = appendPacked(b, ask.Unit.Microseconds(), numberSize)
	b = appendPacked(b, ask.Slack.Microseconds(), numberSize)
	b = appendPacked(b, ask.CatchUp.Microseconds(), numberSize)
	return appendPacked(b, ask.MaxDebt.Microseconds(), numberSize)
}

// sweepPermits deletes old buckets, and frees the semaphores of leases that have ended. It reports whether there is
// more to do.
func (e *engine) sweepPermits(ctx context.Context) (more bool, err error) {
	p := e.home()
	var ended []any
	for range sweepRounds {
		r, err := p.run(ctx, p.call("sweep_permits", store.BucketLife.Microseconds()).add(ended...))
		if err != nil {
			return false, err
		}
		more := r.bool()
		ended, err = e.endedEverywhere(ctx, r.list())
		if err != nil {
			return false, err
		}
		if !more && len(ended) == 0 {
			return false, nil
		}
	}
	return true, nil
}

// endedEverywhere takes the ids of leases that are not alive in the home partition, and returns those that are not
// alive in any other either. A lease is opened before it asks for permits, so a lease that is missing has ended.
func (e *engine) endedEverywhere(ctx context.Context, leases reply) ([]any, error) {
	if len(leases) == 0 || len(e.partitions) == 1 {
		return leases, nil
	}
	workers, err := e.Workers(ctx)
	if err != nil {
		return nil, err
	}
	alive := map[any]bool{}
	for _, w := range workers {
		alive[w.Lease] = true
	}
	return slices.DeleteFunc(leases, func(id any) bool { return alive[id] }), nil
}
