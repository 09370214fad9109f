package memory

import (
	"context"
	"maps"

	"github.com/weir/weir/internal/store"
)

// shared has the semaphores and the buckets.
type shared struct {
	lastRequests map[int64]int64              // by lease, the number of its latest request
	semaphores   map[string]map[int64]holding // by name and lease
	buckets      map[string]int64             // by name, until when it has been paid out
}

// holding is what one lease has of a semaphore.
type holding struct {
	permits int
	waits   bool
}

func newShared() shared {
	return shared{
		lastRequests: map[int64]int64{},
		semaphores:   map[string]map[int64]holding{},
		buckets:      map[string]int64{},
	}
}

func (e *engine) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	reply := &store.PermitReply{}
	err := e.atomically(ctx, func() error {
		s := &e.shared
		if req.Number <= s.lastRequests[req.Lease] {
			return store.ErrStale
		}
		s.lastRequests[req.Lease] = req.Number
		if req.Reset {
			s.dropHoldings(req.Lease)
		}
		for _, ask := range req.Semaphores {
			reply.Semaphores = append(reply.Semaphores, s.askSemaphore(req.Lease, &ask))
		}
		for _, ask := range req.Buckets {
			paidUntil, answer := ask.Take(s.buckets[ask.Name], e.nowMicros())
			s.buckets[ask.Name] = paidUntil
			reply.Buckets = append(reply.Buckets, answer)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

func (s *shared) askSemaphore(lease int64, ask *store.SemaphoreAsk) (answer store.SemaphoreAnswer) {
	for other, h := range s.semaphores[ask.Name] {
		if other == lease {
			continue
		}
		answer.HeldByOthers += h.permits
		if h.waits {
			answer.OthersWaiting++
		}
	}
	answer.Granted = ask.Grant(answer.HeldByOthers)
	s.setHolding(ask.Name, lease, holding{permits: ask.Keep + answer.Granted, waits: answer.Granted < ask.Want})
	return answer
}

func (s *shared) setHolding(name string, lease int64, h holding) {
	if s.semaphores[name] == nil {
		s.semaphores[name] = map[int64]holding{}
	}
	s.semaphores[name][lease] = h
	if h == (holding{}) {
		delete(s.semaphores[name], lease)
	}
	if len(s.semaphores[name]) == 0 {
		delete(s.semaphores, name)
	}
}

func (s *shared) dropHoldings(lease int64) {
	for name := range s.semaphores {
		s.setHolding(name, lease, holding{})
	}
}

// sweepShared frees what leases held that have ended, and deletes the buckets that are as good as new.
func (e *engine) sweepShared() {
	s := &e.shared
	for id := range s.lastRequests {
		if l := e.leases[id]; l == nil || l.lost {
			s.dropHoldings(id)
			delete(s.lastRequests, id)
		}
	}
	maps.DeleteFunc(s.buckets, func(_ string, paidUntil int64) bool {
		return e.nowMicros()-paidUntil >= store.BucketLife.Microseconds()
	})
}
