package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/store/valid"
)

// exchange sends all that is pending to the store, renews the lease for ttl, and applies the store's reply.
func (c *call) exchange(ctx context.Context, ttl time.Duration) error {
	c.number++
	req := c.pending
	req.Lease = c.lease.ID
	req.TTL = ttl
	req.Number = c.number
	req.LastReply = c.lease.LastReply
	if err := valid.Request(&req); err != nil {
		return err
	}
	result, err := c.exchangeThroughGate(ctx, &req)
	if err != nil {
		return err
	}
	reply := result.Reply
	if reply.LeaseLost {
		return problem.ErrLeaseLost
	}

	c.lease.LastReply = c.number
	c.pending = store.Request{Outcomes: result.Refused}
	for _, event := range c.pendingEvents {
		c.onEvent(event)
	}
	c.pendingEvents = nil

	if reply.Gap {
		c.reconcile(reply.Held, req.Outcomes)
	}
	c.stopCancelled(reply.Stops)
	if len(reply.Queues) > 0 {
		c.receiveStatuses(req.Wants, reply.Queues)
	}
	return nil
}

// reconcile makes the worker agree with a store that may have lost writes. Jobs that the lease
// no longer holds are stopped, and held jobs that the worker does not know of are handed back.
func (c *call) reconcile(held []store.ClaimRef, justSent []store.Outcome) {
	isHeld := map[store.ClaimRef]bool{}
	for _, ref := range held {
		isHeld[ref] = true
	}
	hasEnded := map[store.ClaimRef]bool{}
	for i := range justSent {
		hasEnded[justSent[i].ClaimRef] = true
	}

	for ref, r := range c.running {
		if !isHeld[ref] {
			r.stopReason = stopLost
		}
	}
	if solo := c.lease.Solo; solo != nil && !isHeld[solo.ref()] {
		c.lease.Solo = nil
	}
	for _, ref := range held {
		if c.running[ref] == nil && !c.isSolo(ref) && !hasEnded[ref] {
			c.release(&claim{ID: ref.ID, Queue: ref.Queue, Token: ref.Token})
		}
	}
}

func (c *call) stopCancelled(ids []int64) {
	for ref, r := range c.running {
		if slices.Contains(ids, ref.ID) && r.stopReason != stopLost {
			r.stopReason = stopCancelled
		}
	}
	if solo := c.lease.Solo; solo != nil && slices.Contains(ids, solo.ID) {
		c.release(solo)
	}
}

// accept reports whether the worker can start a job that has just been claimed. If not, it deals with the job.
func (c *call) accept(stored *store.Claim, job *claim) bool {
	mustRunAlone := !stored.Started && !job.Prefetched // The store starts every other job that it claims for a slot.

	// One stored value that is nested too deeply could keep the worker from reading the whole reply.
	tooDeep := cmp.Or(valid.Depth("payload", stored.Payload), valid.Depth("checkpoint", stored.Checkpoint))

	switch {
	case stored.Expires && stored.ExpiresIn <= 0:
		c.finish(job, store.Outcome{Verdict: store.Expire})
	case stored.DueIn > 0:
		c.release(job)
	case mustRunAlone && c.lease.Solo != nil:
		c.release(job)
	case tooDeep != nil:
		err := fmt.Errorf("only a worker in Go, a command or a webhook can be given this job: %w", tooDeep)
		c.finish(job, failedAttempt(job, err))
	case envelope.Is(stored.Payload), envelope.Is(stored.Checkpoint):
		c.finish(job, failedAttempt(job, errors.New("the job is sealed, so only a worker in Go with its codec can run it")))
	case mustRunAlone:
		c.lease.Solo = job
	default:
		return true
	}
	return false
}
