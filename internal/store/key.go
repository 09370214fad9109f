package store

import "github.com/weir/weir/internal/store/fair"

// Key is all that a store keeps about a key of a queue, apart from its lanes. Times are
// Unix microseconds, and 0 means that there is no such time.
//
// A change that can block or unblock a key makes the key dirty. Before the call ends, the
// store runs [Key.Recompute] on each dirty key, and [Key.ApplyLimits] on each of its lanes.
type Key struct {
	KeySettings
	Meter

	Scheduled    int   // how many of its jobs are scheduled
	Retrying     int   // how many of the scheduled jobs keep their places in their lanes
	RetryID      int64 // the highest id among the retrying jobs, or 0 if that is unknown
	SnoozedUntil int64

	// Recompute sets these two fields.
	Until       int64 // the [fair.Lane.Until] of each of its lanes
	RecomputeAt int64 `cbor:"ReviewAt"` // when a sweep must recompute the key
}

// BlankKey is a key with no settings and no state. Stores do not keep a key that equals
// it, so a key that is no longer used leaves nothing behind.
var BlankKey = Key{KeySettings: KeySettings{Weight: fair.One}}

// Configure changes the key's settings, which makes it dirty.
func (k *Key) Configure(c KeyChange) {
	if c.Weight != 0 {
		k.Weight = c.Weight
	}
	if c.Paused != nil {
		k.Paused = *c.Paused
		if !k.Paused {
			k.SnoozedUntil = 0
		}
	}
	k.Limits = k.Limits.With(c.Limits)
}

// Count counts a job that enters the scheduled state, with a sign of +1, or leaves it,
// with a sign of -1. seq is the job's [Job.Seq]. It reports whether the key is now dirty.
func (k *Key) Count(id, seq int64, sign int) (dirty bool) {
	k.Scheduled += sign
	if seq == 0 {
		return false
	}
	k.Retrying += sign
	if sign > 0 {
		k.RetryID = max(k.RetryID, id)
	} else if k.RetryID == id {
		k.RetryID = 0
	}
	return true
}

// Snooze blocks the key for the outcome's delay, which makes it dirty.
func (k *Key) Snooze(o *Outcome, now int64) {
	k.SnoozedUntil = max(k.SnoozedUntil, now+o.Delay.Microseconds())
}

// Allowance returns how many of the key's jobs may be claimed now, or [fair.Unlimited].
// If it returns 0 for a key that is not blocked, a stricter default has yet to reach the
// key, and the caller must treat the key as dirty.
func (k *Key) Allowance(q *QueueSettings, now int64) int {
	if !q.NeedsPermits(&k.KeySettings) {
		return fair.Unlimited
	}
	return k.Capacity(q.LimitsOf(&k.KeySettings), now)
}

// PrefetchableUnder returns how many more of the key's jobs its rate lets be claimed without slots.
func (k *Key) PrefetchableUnder(q *QueueSettings) int {
	return k.Prefetchable(q.LimitsOf(&k.KeySettings).Rate)
}

// Recompute works out until when the key is blocked, and when to look at it again. The
// caller must then pass each of its lanes to [Key.ApplyLimits]. A store recomputes
// several dirty keys in order of name, so that every store ends up in the same state.
func (k *Key) Recompute(q *QueueSettings, now int64) {
	limits := q.LimitsOf(&k.KeySettings)
	busy := k.Permits
	if q.Ordered {
		busy += k.Retrying
	}
	k.Adjust(limits.Rate, now)
	if k.SnoozedUntil <= now {
		k.SnoozedUntil = 0
	}

	switch {
	case k.Paused:
		k.Until = fair.Paused
	case limits.Concurrency > 0 && busy >= limits.Concurrency:
		k.Until = fair.Full
	default:
		k.Until = max(k.SnoozedUntil, k.Opens(limits.Rate, now))
	}

	k.RecomputeAt = k.SnoozedUntil
	if k.NextAllowedAt != 0 {
		k.RecomputeAt = max(k.SnoozedUntil, k.NextAllowedAt+idleAfterMicros)
	}
}

// ApplyLimits copies the key's weight and block to one of its lanes.
func (k *Key) ApplyLimits(band *fair.Band, lane *fair.Lane) {
	band.SetWeight(lane, k.Weight)
	band.Block(lane, k.Until)
}
