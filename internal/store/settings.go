package store

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store/fair"
)

// NoLimit lifts a limit, whether that is a duration or a count.
const NoLimit = -1

// Retention says which finished jobs a queue keeps.
type Retention struct {
	Keep       time.Duration // how long to keep succeeded jobs
	KeepFailed time.Duration // how long to keep jobs in the other final states
	KeepCount  int           // the most jobs to keep in each final state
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

// KeepFor returns how long jobs are kept in a final state, or [NoLimit].
func (r Retention) KeepFor(s State) time.Duration {
	if s == Succeeded {
		return r.Keep
	}
	return r.KeepFailed
}

// QueueSettings are what has been set for a queue. The zero value is the default.
type QueueSettings struct {
	Paused    bool
	Ordered   bool   // each key runs one job at a time, in order
	ShareJobs bool   // keys share starts, rather than worker time
	Limits    Limits // for the queue as a whole
	KeyLimits Limits // the defaults for each key
	Retention Retention
}

// QueueChange changes [QueueSettings]. A zero field changes nothing.
type QueueChange struct {
	Paused, Ordered, ShareTime *bool
	Limits, KeyLimits          LimitsChange
	Retention                  Retention
}

// With returns the settings after the change.
func (s QueueSettings) With(c QueueChange) QueueSettings {
	setIfGiven(&s.Paused, c.Paused)
	setIfGiven(&s.Ordered, c.Ordered)
	if c.ShareTime != nil {
		s.ShareJobs = !*c.ShareTime
	}
	s.Limits = s.Limits.With(c.Limits)
	s.KeyLimits = s.KeyLimits.With(c.KeyLimits)
	s.Retention = c.Retention.Or(s.Retention)
	return s
}

// setIfGiven copies value to setting, unless value is nil.
func setIfGiven[T any](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}

// ReachesKeys reports whether the change can block or unblock a key.
func (c *QueueChange) ReachesKeys() bool {
	return c.Ordered != nil || c.KeyLimits.Concurrency != nil || c.KeyLimits.Rate != nil
}

// LimitsOf returns the limits in force for a key: its own where it has them, and otherwise
// the queue's defaults. A limit that has been lifted is returned as zero, never as [NoLimit].
func (s *QueueSettings) LimitsOf(key *KeySettings) Limits {
	own := &key.Limits
	defaults := &s.KeyLimits
	l := Limits{
		Concurrency: max(0, cmp.Or(own.Concurrency, defaults.Concurrency)),
		Backlog:     max(0, cmp.Or(own.Backlog, defaults.Backlog)),
		Rate:        cmp.Or(own.Rate, defaults.Rate),
	}
	if l.Rate.Count == NoLimit {
		l.Rate = Rate{}
	}
	if s.Ordered {
		l.Concurrency = 1
	}
	return l
}

// KeySettings are what has been set for a key.
type KeySettings struct {
	Paused bool
	Weight fair.Weight
	// Limits override the queue's defaults. A zero field keeps the default, and [NoLimit]
	// exempts the key from it.
	Limits Limits
}

// KeyChange changes [KeySettings]. A zero field changes nothing.
type KeyChange struct {
	Paused *bool // false also ends a snooze
	Weight fair.Weight
	Limits LimitsChange
}
