package server

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/dispatch"
)

const (
	// claimCopies is how many copies of a claimed job are in memory: one from the store, and one in the answer.
	claimCopies = 2
	// An exchange claims jobs of up to ampleClaimBytes, or up to scarceClaimBytes while memory is short.
	ampleClaimBytes  = 2 * dispatch.MaxBytes
	scarceClaimBytes = 256 << 10
	// bytesPerClaim is the memory that a claimed job takes beside its data.
	bytesPerClaim = 256
)

// maxClaimBytes is the size of the largest job as a worker gets it.
func (s *Server) maxClaimBytes() int {
	return s.maxPayloadBytes() + envelope.MaxLen(valid.MaxResult) + valid.MaxMeta
}

// claimLimiter is the store for a worker's request. It keeps the claimed jobs within the
// memory that the request can reserve.
type claimLimiter struct {
	store.Store
	call          *call
	claimedBytes  int // in all of the request's exchanges so far
	attachedBytes int // the same for the attachments that it has read
}

func (c *call) limitClaims() *claimLimiter { return &claimLimiter{Store: c.store, call: c} }

func (s *claimLimiter) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	if !slices.ContainsFunc(req.Wants, func(w store.Want) bool { return w.Count > 0 }) {
		return s.Store.Exchange(ctx, req)
	}
	c := s.call
	reserved := c.account.Reserved(budget.Work)
	if reserved == 0 { // The request has been waiting for a job, or has only peeked so far.
		if err := c.beginWork(readsClaims); err != nil {
			return nil, err
		}
		reserved = c.account.Reserved(budget.Work)
	}

	allowed := scarceClaimBytes
	if c.account.ReserveSpare(budget.Work, reserved+claimCopies*ampleClaimBytes) {
		allowed = ampleClaimBytes
	}
	limited := *req
	limited.Wants = limitWants(req.Wants, allowed)
	reply, err := s.Store.Exchange(ctx, &limited)

	// Keep only the memory that the claims turn out to need. A request that goes back to waiting needs none.
	s.claimedBytes += claimedBytes(reply)
	if c.waiting && s.claimedBytes == 0 {
		c.endWork()
	} else {
		c.account.Set(budget.Work, max(reserved, c.bodyMemory+claimCopies*s.claimedBytes))
	}
	return reply, err
}

// limitWants returns wants that together claim no more than the allowed bytes, not counting the first job of
// each. Half of the bytes are for free slots, and half for prefetching. At least one want must ask for a job.
func limitWants(wants []store.Want, allowed int) []store.Want {
	var slotWants, prefetchWants int
	for _, w := range wants {
		if w.Slots > 0 {
			slotWants++
		}
		if w.Count > w.Slots {
			prefetchWants++
		}
	}
	maxSlotBytes := max(1, allowed/2/max(1, slotWants))
	maxPrefetchBytes := allowed / 2 / max(1, prefetchWants)
	maxCount := max(1, allowed/bytesPerClaim/(slotWants+prefetchWants))

	limited := slices.Clone(wants)
	for i := range limited {
		w := &limited[i]
		if w.SlotBytes == 0 || w.SlotBytes > maxSlotBytes { // Zero means no limit.
			w.SlotBytes = maxSlotBytes
		}
		w.Bytes = min(w.Bytes, maxPrefetchBytes)
		w.Count = min(w.Count, max(maxCount, w.Run)) // A run for a batch handler is not cut short.
		w.Slots = min(w.Slots, w.Count)
	}
	return limited
}

func claimedBytes(reply *store.Reply) (sum int) {
	if reply == nil {
		return 0
	}
	for _, status := range reply.Queues {
		for i := range status.Claims {
			sum += bytesPerClaim + status.Claims[i].Size()
		}
	}
	return sum
}
