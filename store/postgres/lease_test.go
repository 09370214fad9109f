package postgres_test

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
)

// lease plays a worker, one exchange at a time.
type lease struct {
	t          *testing.T
	store      store.Store
	id, number int64
	keys       string // of all the jobs that it has started
}

func newLease(t *testing.T, at place) *lease {
	return &lease{t: t, store: store.Of(open(t, at.url())), id: time.Now().UnixMicro()}
}

func (l *lease) exchange(req store.Request) *store.Reply {
	req.Lease, req.TTL, req.Number, req.Heard, req.Worker = l.id, time.Hour, l.number+1, l.number, &store.Worker{}
	l.number++
	return must(l.store.Exchange(l.t.Context(), &req))
}

// start claims up to n jobs, and returns a success for each.
func (l *lease) start(n int) (successes []store.Outcome) {
	for _, c := range l.exchange(store.Request{Wants: []store.Want{{Queue: "q", Count: n, Slots: n}}}).Queues[0].Claims {
		l.keys += c.Key
		successes = append(successes, store.Outcome{Hold: store.Hold{ID: c.ID, Queue: "q", Token: l.number}, Verdict: store.Succeed})
	}
	return successes
}

// finish claims up to n jobs and has them succeed. It returns how many there were.
func (l *lease) finish(n int) int {
	successes := l.start(n)
	l.exchange(store.Request{Outcomes: successes})
	return len(successes)
}

func (l *lease) sweep() {
	for more := true; more; {
		more = must(l.store.Sweep(l.t.Context(), store.SweepRequest{})).More
	}
}

func (l *lease) close() { l.exchange(store.Request{Close: true}) }
