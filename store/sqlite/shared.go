package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

// This file keeps the semaphores and the buckets, of which the limits that span queues are made.

// holding is what one lease has of a semaphore.
type holding struct {
	permits int
	waits   bool
}

func (e *engine) Permits(ctx context.Context, req *store.PermitRequest) (reply *store.PermitReply, err error) {
	if err := e.writer.write(ctx, func(t *txn) { reply = t.permits(req) }); err != nil {
		return nil, err
	}
	return reply, nil
}

func (t *txn) permits(req *store.PermitRequest) *store.PermitReply {
	isLatest := t.exec("number_permit_request", args{"lease": req.Lease, "number": req.Number}) > 0
	if !isLatest {
		t.fail(store.ErrStale)
		return nil
	}
	if req.Reset {
		t.exec("delete_holdings", args{"lease": req.Lease})
	}

	reply := &store.PermitReply{}
	for i := range req.Semaphores {
		reply.Semaphores = append(reply.Semaphores, t.askSemaphore(req.Lease, &req.Semaphores[i]))
	}
	for i := range req.Buckets {
		reply.Buckets = append(reply.Buckets, t.askBucket(&req.Buckets[i]))
	}
	return reply
}

func (t *txn) askSemaphore(lease int64, ask *store.SemaphoreAsk) (answer store.SemaphoreAnswer) {
	named := args{"name": ask.Name, "lease": lease}
	var before holding
	t.row("get_semaphore", named, &answer.HeldByOthers, &answer.OthersWaiting, &before.permits, &before.waits)
	answer.Granted = ask.Grant(answer.HeldByOthers)

	after := holding{permits: ask.Keep + answer.Granted, waits: answer.Granted < ask.Want}
	switch after {
	case before:
		// The row is right as it is.
	case holding{}:
		t.exec("delete_holding", named)
	default:
		named["permits"] = after.permits
		named["waits"] = after.waits
		t.exec("put_holding", named)
	}
	return answer
}

func (t *txn) askBucket(ask *store.BucketAsk) store.BucketAnswer {
	var before int64
	t.row("get_bucket", args{"name": ask.Name}, &before)
	after, answer := ask.Take(before, t.nowMicros())
	if after != before {
		t.exec("put_bucket", args{"name": ask.Name, "paid_until": after})
	}
	return answer
}

// sweepShared frees the semaphores of the leases that have ended, and deletes the buckets that are as good as new.
func (t *txn) sweepShared(swept *store.Swept) {
	for _, lease := range column[int64](t.session, "ended_permit_leases", nil) {
		t.exec("delete_holdings", args{"lease": lease})
		t.exec("delete_permit_lease", args{"lease": lease})
	}
	through := t.nowMicros() - store.BucketLife.Microseconds()
	forgotten := t.exec("forget_buckets", args{"through": through, "limit": maxForget})
	if forgotten == maxForget {
		swept.More = true
	}
}
