package store

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/fair"
)

// NoLimit lifts a limit, whether that is a duration or a count.
const NoLimit = -1

// Retention says which finished jobs a queue keeps.
type Retention struct {
	Keep       time.Duration // succeeded jobs
	KeepFailed time.Duration // the other final states
	KeepCount  int           // in each final state
}

// DefaultRetention suits a store on disk.
var DefaultRetention = Retention{Keep: 24 * time.Hour, KeepFailed: 30 * 24 * time.Hour, KeepCount: 1_000_000}

// Or returns r with its zero fields taken from fallback.
func (r Retention) Or(fallback Retention) Retention {
	return Retention{
		Keep:       cmp.Or(r.Keep, fallback.Keep),
		KeepFailed: cmp.Or(r.KeepFailed, fallback.KeepFailed),
		KeepCount:  cmp.Or(r.KeepCount, fallback.KeepCount),
	}
}

// Bounds says which of the kept jobs that are in state s must go: the oldest
// excess of them, and all that finished at or before cutoff.
func (r Retention) Bounds(s State, kept int, now time.Time) (excess int, cutoff time.Time) {
	age := r.KeepFailed
	if s == Succeeded {
		age = r.Keep
	}
	if age != NoLimit {
		cutoff = now.Add(-age)
	}
	if r.KeepCount != NoLimit {
		excess = max(0, kept-r.KeepCount)
	}
	return excess, cutoff
}

// QueueSettings are what has been set for a queue. The zero value is the default.
type QueueSettings struct {
	Paused    bool
	Retention Retention
}

// QueueChange changes [QueueSettings]. A zero field changes nothing.
type QueueChange struct {
	Paused    *bool
	Retention Retention
}

// With returns the settings after the change.
func (s QueueSettings) With(c QueueChange) QueueSettings {
	return QueueSettings{Paused: *cmp.Or(c.Paused, &s.Paused), Retention: c.Retention.Or(s.Retention)}
}

// KeySettings are what applies to the lanes of a key.
type KeySettings struct {
	Paused bool
	Weight fair.Weight
}

// DefaultKeySettings are not stored, so that nothing stays behind for a key.
var DefaultKeySettings = KeySettings{Weight: fair.One}

// KeyChange changes [KeySettings]. A zero field changes nothing.
type KeyChange struct {
	Paused *bool
	Weight fair.Weight
}

// With returns the settings after the change.
func (s KeySettings) With(c KeyChange) KeySettings {
	return KeySettings{Paused: *cmp.Or(c.Paused, &s.Paused), Weight: cmp.Or(c.Weight, s.Weight)}
}
