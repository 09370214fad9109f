package postgres

import (
	"context"

	"github.com/weir/weir/internal/store"
)

// Permits uses the connections of exchanges, so that an application which has used up its pool cannot stop a worker.
func (e *engine) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	args := []any{version(), e.now(), req.Lease, req.Number, req.Reset}
	args = append(args, semaphoreColumns(req.Semaphores)...)
	args = append(args, bucketColumns(req.Buckets)...)
	reply := &store.PermitReply{}
	ask := call("ask_permits", args...).durably()
	if err := e.row(ctx, e.exchanges, ask, &reply.Semaphores, &reply.Buckets); err != nil {
		return nil, err
	}
	return reply, nil
}

// semaphoreColumns returns the arrays that weir.ask_semaphores takes.
func semaphoreColumns(asks []store.SemaphoreAsk) []any {
	var names []string
	var limits, keeps, wants []int64
	for _, ask := range asks {
		names = append(names, ask.Name)
		limits = append(limits, int64(ask.Limit))
		keeps = append(keeps, int64(ask.Keep))
		wants = append(wants, int64(ask.Want))
	}
	return []any{names, limits, keeps, wants}
}

// bucketColumns returns the arrays that weir.ask_buckets takes.
func bucketColumns(asks []store.BucketAsk) []any {
	var names []string
	var adjustments, counts, units, slacks, catchUps, maxDebts []int64
	for _, ask := range asks {
		names = append(names, ask.Name)
		adjustments = append(adjustments, ask.Adjust.Microseconds())
		counts = append(counts, int64(ask.Count))
		units = append(units, ask.Unit.Microseconds())
		slacks = append(slacks, ask.Slack.Microseconds())
		catchUps = append(catchUps, ask.CatchUp.Microseconds())
		maxDebts = append(maxDebts, ask.MaxDebt.Microseconds())
	}
	return []any{names, adjustments, counts, units, slacks, catchUps, maxDebts}
}
