package gate_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/worker/gate"
	"github.com/weir/weir/store/memory"
)

// roundRobin is a queue whose keys all have endless backlogs and take turns. It adds up their charges.
type roundRobin struct {
	store.Store
	keys    int
	version int64 // of the settings

	starts  int
	charges int
	charged map[string]int64
}

func (s *roundRobin) Exchange(_ context.Context, req *store.Request) (*store.Reply, error) {
	want := req.Wants[0]
	s.charges += len(want.Charges)
	for _, c := range want.Charges {
		s.charged[c.Key] += c.Amount
	}
	lanes := []store.LaneStatus{{Key: "0", Weight: fair.One, Ready: 1}, {Key: "1", Weight: fair.One, Ready: 1}}
	status := store.Status{Ready: s.keys, Lanes: lanes, Claims: make([]store.Claim, want.Count)}
	for i := range status.Claims {
		status.Claims[i].Key = strconv.Itoa(s.starts % s.keys)
		s.starts++
	}
	return &store.Reply{Queues: []store.Status{status}, RecordVersion: s.version}, nil
}

// At weight 2 half of each start is refunded.
func TestChargesForWeightsWaitInACrowdAndAreNotLost(t *testing.T) {
	for name, c := range map[string]struct {
		keys, perExchange, rounds int
		charges                   int     // for each key
		refund                    float64 // in starts, for each key
	}{
		"few starts in each exchange":   {keys: 100, perExchange: 10, rounds: 3, charges: 3, refund: 1.5},
		"many, of keys with few jobs":   {keys: 1000, perExchange: 500, rounds: 3},
		"many, of keys with a backlog":  {keys: 1000, perExchange: 200, rounds: 16, charges: 2, refund: 8},
		"more than the wants can carry": {keys: 10_000, perExchange: 5000, rounds: 8, charges: 1, refund: 4},
	} {
		t.Run(name, func(t *testing.T) {
			m := memory.New()
			err := weir.New(m, config).SetPlan(t.Context(), weir.DefaultPlan, weir.PlanSettings{Weight: 2})
			live.Equal(t, "the error of the plan", err, nil)
			settings := quota.NewCache(store.Of(m))
			view, err := settings.Current(t.Context())
			live.Equal(t, "the error of the read", err, nil)

			s := &roundRobin{Store: store.Of(m), keys: c.keys, version: view.Version, charged: map[string]int64{}}
			g := gate.New(settings, func() []gate.Job { return nil })
			const idleExchanges = 40
			for n := range int64(c.keys*c.rounds/c.perExchange + idleExchanges) {
				want := store.Want{Queue: "q", Count: min(c.perExchange, c.keys*c.rounds-s.starts)}
				_, err := g.Exchange(t.Context(), s, &store.Request{Lease: 1, Number: n + 1, LastReply: n, Wants: []store.Want{want}})
				live.Equal(t, "the error of an exchange", err, nil)
			}

			live.Equal(t, "charges", s.charges, c.keys*c.charges)
			for key, amount := range s.charged {
				if refund := -float64(amount) / fair.PerStart; refund != c.refund {
					t.Fatalf("key %s has had %v starts refunded, want %v", key, refund, c.refund)
				}
			}
		})
	}
}
