package bench

import (
	"slices"
	"sync"
	"time"
)

// A meter adds up what the handlers of a scene see. It is safe for concurrent use.
type meter struct {
	mu       sync.Mutex
	from, to time.Time // the period that counts; zero until it is known
	used     time.Duration
	usedByB  time.Duration
	waits    []time.Duration // of the jobs that B has sent now and then
}

// measure sets the period in which slot time counts. It must not begin in the past.
func (m *meter) measure(from, to time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.from = from
	m.to = to
}

// addRun counts a run that ends now.
func (m *meter) addRun(tenant string, began time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.from.IsZero() {
		return
	}
	start := max(0, began.Sub(m.from))
	end := min(time.Since(m.from), m.to.Sub(m.from))
	used := max(0, end-start)
	m.used += used
	if tenant == otherTenant {
		m.usedByB += used
	}
}

func (m *meter) addWait(wait time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waits = append(m.waits, wait)
}

// sortedWaits returns the waits so far, the shortest first.
func (m *meter) sortedWaits() []time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(slices.Values(m.waits))
}

// busy returns the fraction of the slots' time that handlers have used, once they have all returned.
func (m *meter) busy(slots int) float64 {
	return m.used.Seconds() / (float64(slots) * m.to.Sub(m.from).Seconds())
}

// shareOfB returns B's fraction of the time that handlers have used, once they have all returned.
func (m *meter) shareOfB() float64 { return m.usedByB.Seconds() / max(m.used, 1).Seconds() }

// waitsOf describes the jobs that were sent, given the sorted waits of those that have started.
func waitsOf(sent int, waits []time.Duration) *Waits {
	w := &Waits{Sent: sent, Started: len(waits)}
	rank := (9*sent + 9) / 10
	if 0 < rank && rank <= len(waits) {
		w.P90Seconds = new(waits[rank-1].Seconds())
	}
	return w
}
