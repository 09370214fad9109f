package gate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

const (
	// Starts are spread over a period and a margin, so that delays on the way to the handlers do not take a
	// period past its count. The margin is one marginParts-th of the period, up to maxMargin.
	marginParts = 16
	maxMargin   = 250 * time.Millisecond
	// Jobs that take up to lateAllowance of a bucket together may start however late. The margin has room for them.
	lateAllowance = 5 * time.Millisecond

	// A corrected cost can put off the next start by up to maxDebtPeriods. No debt is longer than longestDebt.
	maxDebtPeriods = 10
	longestDebt    = 10 * 366 * 24 * time.Hour

	// Workers ask for a bucket up to maxJitter after it opens, so that the nearest one does not always win.
	// The bucket makes up for that.
	maxJitter = 8 * time.Millisecond
)

// bucket is what a worker knows about a rate. Its zero value is no limit. Amounts are in time: see [store.BucketAsk].
type bucket struct {
	rate quota.Rate

	// The store has granted tokens that no job has yet, each of which is worth unit.
	tokens int
	unit   time.Duration
	// adjust is what the worker owes the bucket. It is negative for a refund.
	adjust time.Duration
	// outstanding is what the worker's unfinished jobs have taken.
	outstanding time.Duration

	openAt time.Time // when the next token can be had; zero if there were more than the worker asked for
	pollAt time.Time
}

func (b *bucket) setRate(rate quota.Rate) {
	if rate != b.rate {
		*b = bucket{rate: rate, outstanding: b.outstanding} // The store has another bucket for each rate.
	}
}

func (b *bucket) margin() time.Duration { return min(b.rate.Per/marginParts, maxMargin) }

// timeOf returns what a cost takes of the bucket. A period has room for a whole number of jobs of that cost,
// so that equal jobs never take it past its count.
func (b *bucket) timeOf(cost int64) time.Duration {
	if b.rate.Count <= 0 || cost == 0 {
		return 0
	}
	jobsInPeriod := float64(b.rate.Count) / float64(cost)
	if jobsInPeriod >= 1 {
		jobsInPeriod = math.Floor(jobsInPeriod)
	}
	return roundUp(float64(b.rate.Per+b.margin()) / jobsInPeriod)
}

// roundUp returns some nanoseconds as a duration that a store accepts.
func roundUp(nanoseconds float64) time.Duration {
	micros := math.Ceil(min(nanoseconds, float64(longestDebt)) / float64(time.Microsecond))
	return time.Duration(micros) * time.Microsecond
}

// slack returns how far into debt the burst lets the bucket be.
func (b *bucket) slack() time.Duration {
	spacing := float64(b.rate.Per+b.margin()) / float64(b.rate.Count)
	return roundUp(spacing * float64(b.rate.Burst-1))
}

// covers reports whether the worker has tokens for some jobs, none of which takes more than largest.
func (b *bucket) covers(jobs int, largest time.Duration) bool {
	return jobs == 0 || (jobs <= b.tokens && largest <= b.unit)
}

// take gives a token to a job.
func (b *bucket) take(amount time.Duration) {
	if amount > 0 {
		b.tokens--
		b.adjust += amount - b.unit
		b.outstanding += amount
	}
}

// startWithin returns how soon a job that has just taken an amount must start, or 0 if there is no need to hurry.
// A job that started later could take a period past its count and its burst.
func (b *bucket) startWithin(amount time.Duration) time.Duration {
	if amount == 0 || b.outstanding <= min(lateAllowance, b.margin()/8) {
		return 0
	}
	return amount + b.margin()/2
}

// likelyRoom returns how much is worth planning for, besides one job. It is negative if not even that job is.
func (b *bucket) likelyRoom(now time.Time) time.Duration {
	switch {
	case b.openAt.IsZero():
		return math.MaxInt64
	case now.Before(b.pollAt):
		return -1
	default:
		return now.Sub(b.openAt)
	}
}

func (b *bucket) isTight(now time.Time) bool { return now.Before(b.openAt) }

// isSettled reports whether the worker has no token left over, and owes nothing.
func (b *bucket) isSettled() bool { return b.tokens == 0 && b.adjust == 0 }

// ask returns the ask for some jobs, none of which takes more than largest. It gives back any tokens that are left.
func (b *bucket) ask(name string, jobs int, largest time.Duration) store.BucketAsk {
	adjust := float64(b.adjust) - float64(b.tokens)*float64(b.unit)
	// If the call fails these are lost, which is safer than a refund that is made twice.
	b.tokens = 0
	b.adjust = 0
	return store.BucketAsk{
		Name:    fmt.Sprintf("%s %d/%d/%d", name, b.rate.Count, b.rate.Per.Microseconds(), b.rate.Burst),
		Adjust:  roundUp(max(adjust, -float64(longestDebt))),
		Count:   min(jobs, valid.MaxCount),
		Unit:    max(largest, time.Microsecond),
		Slack:   b.slack(),
		CatchUp: store.Rate(b.rate).CatchUp(),
		MaxDebt: roundUp(2*float64(b.slack()) + maxDebtPeriods*float64(b.rate.Per+b.margin())),
	}
}

func (b *bucket) receive(ask *store.BucketAsk, answer store.BucketAnswer, now time.Time) {
	b.tokens = answer.Granted
	b.unit = ask.Unit
	b.openAt = time.Time{}
	if answer.OpensIn > 0 {
		b.openAt = now.Add(answer.OpensIn)
		b.pollAt = b.openAt.Add(rand.N(min(maxJitter, b.margin()/8) + 1))
	}
}
