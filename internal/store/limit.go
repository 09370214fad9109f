package store

import (
	"math"
	"time"
)

// Limits bound a queue or a key. A zero field sets no limit.
type Limits struct {
	Concurrency int // the most jobs that may run at once
	Backlog     int // the most jobs that may be scheduled or ready
	Rate        Rate
}

// LimitsChange changes [Limits]. A nil field changes nothing.
type LimitsChange struct {
	Concurrency, Backlog *int
	Rate                 *Rate
}

// With returns the limits after the change.
func (l Limits) With(c LimitsChange) Limits {
	setIfGiven(&l.Concurrency, c.Concurrency)
	setIfGiven(&l.Backlog, c.Backlog)
	setIfGiven(&l.Rate, c.Rate)
	return l
}

// Slows reports whether the limits can keep a job from starting.
func (l Limits) Slows() bool { return l.Concurrency > 0 || l.Rate.Count > 0 }

// Rate allows Count starts in each period, evenly spaced. After an idle spell, Burst
// jobs may start at once.
type Rate struct {
	Count int
	Per   time.Duration // the period, in whole microseconds
	Burst int
}

// Spacing returns the time from one start to the next, in microseconds, or 0 if there
// is no rate. It adds a margin, so that a start that is a little late does not take the
// next period past its count.
func (r Rate) Spacing() int64 {
	if r.Count <= 0 {
		return 0
	}
	margin := min(r.Per/32, 100*time.Millisecond)
	period := (r.Per + margin).Microseconds()
	return (period + int64(r.Count) - 1) / int64(r.Count) // rounded up
}

// A claim arrives about one round trip after the rate allowed it. If the next start were
// counted from the claim, no rate would ever be reached. So a meter makes up for a little
// lateness, unless it has been idle.
const (
	maxCatchUpMicros = 20_000    // the most lateness that is made up for
	idleAfterMicros  = 1_000_000 // a meter is idle once an allowed start has gone unused for this long
)

// CatchUp returns how much lateness the rate makes up for. For a short period that is less, or the
// margin would have no room for it. But one start's worth never takes a period past its count and burst.
func (r Rate) CatchUp() time.Duration {
	micros := min(maxCatchUpMicros, max(r.Per.Microseconds()/50, r.Spacing()))
	return time.Duration(micros) * time.Microsecond
}

// prefetchMicros returns the time whose starts may be prefetched. A prefetched job starts some time after its rate has
// counted it, and so may fall into a later period. The margin has room for these and for [Rate.CatchUp].
func (r Rate) prefetchMicros() int64 { return min(10_000, r.Per.Microseconds()/100) }

// Meter is how much of its limits a queue or a key is using. Times are Unix microseconds.
type Meter struct {
	// Permits counts the claims that have a [Permit].
	Permits int `cbor:"Seats"`
	// NextAllowedAt is when the rate would allow the next start if there were no burst.
	// It is 0 if the meter is idle.
	NextAllowedAt int64 `cbor:"Turn"`
}

// Capacity returns how many jobs the limits allow to start now.
func (m *Meter) Capacity(l Limits, now int64) int {
	capacity := math.MaxInt32
	if l.Concurrency > 0 {
		capacity = l.Concurrency - m.Permits
	}
	if spacing := l.Rate.Spacing(); spacing > 0 {
		credit := now - m.nextStart(l.Rate.CatchUp(), now) + int64(l.Rate.Burst)*spacing
		capacity = min(capacity, int(credit/spacing))
	}
	return max(0, capacity)
}

// Prefetchable returns how many more jobs the rate lets be claimed without slots.
func (m *Meter) Prefetchable(r Rate) int {
	spacing := r.Spacing()
	if spacing == 0 {
		return math.MaxInt32
	}
	return max(0, int(r.prefetchMicros()/spacing)-m.Permits)
}

// Take counts jobs that start now.
func (m *Meter) Take(jobs int, l Limits, now int64) {
	m.Permits += jobs
	if spacing := l.Rate.Spacing(); spacing > 0 && jobs > 0 {
		m.NextAllowedAt = m.nextStart(l.Rate.CatchUp(), now) + int64(jobs)*spacing
	}
}

// Opens returns when the rate allows the next job to start, or 0 if it does so now.
func (m *Meter) Opens(r Rate, now int64) int64 {
	opensAt := m.NextAllowedAt - int64(r.Burst-1)*r.Spacing()
	if r.Count > 0 && opensAt > now {
		return opensAt
	}
	return 0
}

// Adjust brings the meter in line with the current rate. It shortens a wait that an
// earlier, slower rate has set, and clears NextAllowedAt once it no longer matters.
func (m *Meter) Adjust(r Rate, now int64) {
	m.NextAllowedAt = min(m.NextAllowedAt, now+int64(r.Burst)*r.Spacing())
	if r.Count <= 0 || m.idle(now) {
		m.NextAllowedAt = 0
	}
}

func (m *Meter) idle(now int64) bool { return now-m.NextAllowedAt >= idleAfterMicros }

// nextStart returns the time at which the rate counts the next job as starting.
func (m *Meter) nextStart(catchUp time.Duration, now int64) int64 {
	if m.idle(now) {
		return now
	}
	return max(m.NextAllowedAt, now-catchUp.Microseconds())
}
