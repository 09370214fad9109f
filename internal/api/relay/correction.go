package relay

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/gate"
)

// A worker sends its outcomes again if a reply is lost, and with them its corrections of their costs. A correction
// must count once. So it counts in the exchange that ends its job's claim, and in no other.

// dropRepeatedCorrections leaves only the corrections of jobs that the lease still holds. It is for a request
// that follows an unanswered one, which may or may not have reached the store.
func (c *call) dropRepeatedCorrections(ctx context.Context) error {
	c.number++
	req := &store.Request{Lease: c.lease.ID, TTL: c.lease.TTL, Number: c.number, LastReply: c.lease.LastReply}
	reply, err := c.guarded.Exchange(store.Apart(ctx), req)
	switch {
	case err != nil:
		return err
	case reply.LeaseLost:
		return problem.ErrLeaseLost
	case reply.Gap:
		hasEnded := func(e gate.Ending) bool { return !slices.Contains(reply.Held, e.ClaimRef) }
		c.corrections = slices.DeleteFunc(c.corrections, hasEnded)
		c.sessions.takeGate(&c.lease) // The gate that is kept here knows of no refund that another server has made.
	}
	return nil
}

// correctingStore gives a gate some corrections once an exchange has recorded their jobs' outcomes.
type correctingStore struct {
	store.Store
	gate        *gate.Gate
	corrections []gate.Ending
}

func (s *correctingStore) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	reply, err := s.Store.Exchange(ctx, req)
	if err != nil || reply.LeaseLost {
		return reply, err
	}
	for i := range s.corrections {
		s.gate.End(&s.corrections[i], time.Now())
	}
	return reply, nil
}
