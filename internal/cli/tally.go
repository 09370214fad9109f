package cli

import (
	"slices"
	"sync"

	"github.com/weir/weir"
)

// maxRetrying bounds the ids that a tally remembers.
const maxRetrying = 100_000

// A tally counts what a worker has done in its queues. It is safe for concurrent use.
type tally struct {
	queues []string

	mu     sync.Mutex
	events map[weir.EventType]int
	// retrying holds the jobs whose last run here failed and left attempts. It is
	// nil if they are of no interest.
	retrying  map[int64]bool
	forgotten bool // there were too many
}

func newTally(queues []string, followRetries bool) *tally {
	t := &tally{queues: queues, events: map[weir.EventType]int{}}
	if followRetries {
		t.retrying = map[int64]bool{}
	}
	return t
}

func (t *tally) record(e weir.Event) {
	if !slices.Contains(t.queues, e.Queue) { // a worker sweeps the whole store
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events[e.Type]++
	switch {
	case e.Type == weir.EventSucceeded, e.Type == weir.EventFailed, e.Type == weir.EventCancelled:
		delete(t.retrying, e.ID)
	case e.Type != weir.EventRetrying, t.retrying == nil, t.retrying[e.ID]:
	case len(t.retrying) < maxRetrying:
		t.retrying[e.ID] = true
	default:
		t.forgotten = true
	}
}

// count returns the number of events of the given types.
func (t *tally) count(types ...weir.EventType) (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range types {
		n += t.events[e]
	}
	return n
}

func (t *tally) finished() int {
	return t.count(weir.EventSucceeded, weir.EventFailed, weir.EventCancelled, weir.EventExpired)
}

// String lists the outcomes, and is empty if there are none.
func (t *tally) String() string {
	retries := count{t.count(weir.EventRetrying), "retries"}
	if retries.n == 1 {
		retries.what = "retry"
	}
	return listCounts(
		count{t.count(weir.EventSucceeded), "succeeded"},
		count{t.count(weir.EventFailed), "failed"},
		count{t.count(weir.EventCancelled), "cancelled"},
		count{t.count(weir.EventExpired), "expired"},
		retries,
		count{t.count(weir.EventStalled), "stalled"},
		count{t.count(weir.EventInterrupted), "handed back"},
		count{t.count(weir.EventLost), "lost with the lease"},
	)
}
