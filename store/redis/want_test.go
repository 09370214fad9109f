package redis_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// firstRequest returns a request that opens a lease for a worker of some queues.
func firstRequest(queues []string) *store.Request {
	return &store.Request{Lease: 1, Number: 1, TTL: time.Minute, Worker: &store.Worker{Queues: queues}}
}

func numberedQueues(n int) (names []string) {
	for i := range n {
		names = append(names, "q"+strconv.Itoa(i))
	}
	return names
}

func TestWantsShareTheBudgetsByNeed(t *testing.T) {
	t.Parallel()
	const prefetchBudget = 1200
	tests := []struct {
		name     string
		backlogs []int // of the first queues; the others are idle
		claims   []int
	}{
		{"idle queues take no share", []int{1000}, []int{1000}},
		{"a short queue leaves the rest to an earlier one", []int{2000, 10}, []int{prefetchBudget - 10, 10}},
		{"a short queue leaves the rest to a later one", []int{10, 2000}, []int{10, prefetchBudget - 10}},
		{"long queues share evenly", []int{2000, 2000}, []int{prefetchBudget / 2, prefetchBudget / 2}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := open(t, newURL(server(t)))
			q, _ := live.Client(s)
			queues := numberedQueues(50)
			for i, backlog := range test.backlogs {
				must(q.Enqueue(t.Context(), live.Backlog(backlog, 1, weir.Queue(queues[i]))...))
			}

			req := firstRequest(queues)
			for _, name := range queues {
				req.Wants = append(req.Wants, store.Want{Queue: name, Count: 2000, Bytes: 1 << 30})
			}
			reply := must(store.Of(s).Exchange(t.Context(), req))
			for i, count := range test.claims {
				live.Equal(t, "claims of "+queues[i], len(reply.Queues[i].Claims), count)
			}
		})
	}
}

func TestASurveyFindsArrivalsInEveryPartition(t *testing.T) {
	t.Parallel()
	s := open(t, newURL(server(t))+"&partitions=4")
	q, _ := live.Client(s)
	queues := numberedQueues(100)
	occupied := queues[:8]
	for _, name := range occupied {
		live.Add(t, q, "", weir.Queue(name))
	}

	req := firstRequest(queues)
	req.Survey = true
	live.Equal(t, "occupied", must(store.Of(s).Exchange(t.Context(), req)).Occupied, occupied)
}
