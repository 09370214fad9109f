package runs

import (
	"sync"

	"github.com/weir/weir"
)

// maxHintedResult bounds the results that wait in memory for their turn to be printed.
const maxHintedResult = 1 << 10

// Hints tell a [Tracker] what the worker in its own process has done, which saves reading that from the store.
// The methods are safe for concurrent use, and do not block.
type Hints struct {
	mu       sync.Mutex
	expected map[int64][]byte // the results that the store has yet to record
	ended    []hint
}

// A hint names a job that has probably ended. If it has a result, the store has recorded that success.
type hint struct {
	id     int64
	result []byte
}

// Expect takes the result with which a job is about to succeed.
func (h *Hints) Expect(id int64, result []byte) {
	if len(result) > maxHintedResult {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.expected == nil {
		h.expected = map[int64][]byte{}
	}
	h.expected[id] = result
}

// Observe takes the worker's events.
func (h *Hints) Observe(e weir.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch e.Type {
	case weir.EventSucceeded:
		h.ended = append(h.ended, hint{id: e.ID, result: h.expected[e.ID]})
	case weir.EventFailed:
		h.ended = append(h.ended, hint{id: e.ID})
	}
	delete(h.expected, e.ID)
}

func (h *Hints) take() []hint {
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := h.ended
	h.ended = nil
	return ended
}
