package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

// This file keeps the semaphores and the buckets, of which the limits that span queues are made.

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

	reply := &store.PermitReply{Semaphores: t.askSemaphores(req.Lease, req.Semaphores)}
	for i := range req.Buckets {
		reply.Buckets = append(reply.Buckets, t.askBucket(&req.Buckets[i]))
	}
	return reply
}

func (t *txn) askSemaphores(lease int64, asks []store.SemaphoreAsk) []store.SemaphoreAnswer {
	if len(asks) == 0 {
		return nil
	}
	names := make([]string, len(asks))
	for i := range asks {
		names[i] = asks[i].Name
	}
	answers := make([]store.SemaphoreAnswer, len(asks))
	var index, permits, waits int
	for range t.rows("others_holdings", args{"names": jsonText(names), "lease": lease}, &index, &permits, &waits) {
		answers[index].HeldByOthers += permits
		answers[index].OthersWaiting += waits
	}

	var givenUp []string
	named := args{"lease": lease}
	for i, ask := range asks {
		granted := ask.Grant(answers[i].HeldByOthers)
		answers[i].Granted = granted
		if ask.Keep == 0 && ask.Want == 0 {
			givenUp = append(givenUp, ask.Name)
			continue
		}
		named["name"] = ask.Name
		named["permits"] = ask.Keep + granted
		named["waits"] = granted < ask.Want
		t.exec("put_holding", named)
	}
	if givenUp != nil {
		t.exec("delete_some_holdings", args{"names": jsonText(givenUp), "lease": lease})
	}
	return answers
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
