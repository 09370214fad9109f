package store

import "time"

// Semaphores and buckets are the two things that limits are made of which span queues. They are found by
// name, and know nothing of jobs. Package limiter has the policy.

// MaxAsks is the most semaphores, and the most buckets, in one [PermitRequest].
const MaxAsks = 10_000

// PermitRequest changes what a lease holds of some semaphores, and takes from some buckets.
//
// The lease must have been opened by an exchange. What it holds lasts until it changes that, or until
// the lease has ended and a sweep has noticed. So an outage of the store frees nothing.
type PermitRequest struct {
	Lease int64
	// Number rises with every request of a lease. It has nothing to do with [Request.Number].
	Number int64
	// Reset first gives up all that the lease holds or waits for.
	Reset bool

	Semaphores []SemaphoreAsk // at most one for each name
	Buckets    []BucketAsk    // likewise
}

// PermitReply has an answer for each ask of a [PermitRequest], in the same order.
type PermitReply struct {
	Semaphores []SemaphoreAnswer
	Buckets    []BucketAnswer
}

// SemaphoreAsk sets how many permits of a semaphore a lease holds. It states the total, so it is safe to repeat.
//
// A lease that gets fewer than it wants waits for the semaphore, until its next ask. A store keeps nothing for
// a lease that neither holds nor waits.
type SemaphoreAsk struct {
	Name  string
	Limit int // the most permits that all leases together may hold
	Keep  int // the lease holds this many whatever the limit, because it is using them
	Want  int // it holds up to this many more, as far as the limit allows
}

// SemaphoreAnswer says what a lease has been granted, and what the other leases have.
type SemaphoreAnswer struct {
	Granted       int // from 0 to Want
	HeldByOthers  int
	OthersWaiting int // how many other leases wait
}

// Grant returns how many of the wanted permits the lease gets.
func (a *SemaphoreAsk) Grant(heldByOthers int) int {
	return max(0, min(a.Want, a.Limit-heldByOthers-a.Keep))
}

// BucketAsk takes units from a token bucket. A bucket is the time until which it has been paid out. A unit
// can be taken while that time is at most Slack away, and puts it off by Unit. So a unit of any size can be
// taken at once, and those that come after it wait. All durations are whole microseconds.
type BucketAsk struct {
	Name string
	// Adjust is added to the bucket's time first. It charges for, or refunds, something that was taken earlier.
	Adjust time.Duration
	Count  int           // the most units to take; it can be 0
	Unit   time.Duration // at least a microsecond
	Slack  time.Duration
	// CatchUp is how far behind now the bucket's time can be. It makes up for a little lateness.
	CatchUp time.Duration
	// MaxDebt is the furthest that the bucket's time can be from now. That undoes a step back of the clock.
	MaxDebt time.Duration
}

// BucketAnswer says how many units have been taken, and how long it is until the next can be.
type BucketAnswer struct {
	Granted int
	OpensIn time.Duration
}

// BucketLife is how long after its time a bucket is as good as new, so that a store can delete it.
const BucketLife = idleAfterMicros * time.Microsecond

// Take applies the ask to a bucket's time, which is 0 for a bucket that is not stored. Times are Unix microseconds.
// If the ask takes nothing, adjusts nothing and is within MaxDebt, the time that it returns is the one given.
func (a *BucketAsk) Take(paidUntil, now int64) (newPaidUntil int64, answer BucketAnswer) {
	meter := Meter{NextAllowedAt: paidUntil}
	at := meter.nextStart(a.CatchUp, now) + a.Adjust.Microseconds()
	at = max(at, now-a.CatchUp.Microseconds())

	if available := now + a.Slack.Microseconds() - at; available >= 0 {
		answer.Granted = int(min(int64(a.Count), available/a.Unit.Microseconds()+1))
	}
	at += int64(answer.Granted) * a.Unit.Microseconds()
	latest := now + a.MaxDebt.Microseconds()
	at = min(at, latest)
	answer.OpensIn = time.Duration(max(0, at-a.Slack.Microseconds()-now)) * time.Microsecond

	if answer.Granted == 0 && a.Adjust == 0 && paidUntil <= latest {
		return paidUntil, answer
	}
	return at, answer
}
