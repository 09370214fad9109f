package gate

import (
	"maps"
	"time"

	"github.com/weir/weir/internal/store/fair"
)

const (
	// usualJobs is about how many recent jobs the usual time of holding a permit reflects.
	usualJobs = 32
	// minHold is the least time for which a job counts as holding its permits.
	minHold = time.Millisecond
	// A key that has not used a limit for forgetShareAfter starts afresh.
	forgetShareAfter = time.Minute
)

// shares says how much of a named limit's total each key has had on this worker, for each unit of its weight.
// The key that has had least goes next. A limit with a rate is shared by cost, and any other by the time for which
// permits are held. Each worker shares out what it gets, so the shares hold for all workers together.
type shares struct {
	keys map[string]*keyShare
	// floor is the usage from which a key starts that has not been waiting, so that it has no credit.
	floor     float64
	usualHold time.Duration
	contests  int // counts the times that turns have been given out
}

// keyShare is one key's usage. Its unit is a nanosecond of a permit or of the bucket, divided by the key's weight.
type keyShare struct {
	weight  float64
	usage   float64
	permits int // those that count as they are held
	usedAt  time.Time
	contest int     // the value of shares.contests when the key last waited
	planned float64 // what it is expected to use with the turns that it has been given
}

// of returns a key's share, brought up to date.
func (s *shares) of(key string, weight fair.Weight, now time.Time) *keyShare {
	k := s.keys[key]
	if k == nil {
		k = &keyShare{usage: s.floor, weight: 1}
		s.keys[key] = k
	}
	k.advance(now)
	k.weight = float64(weight) / float64(fair.One)
	return k
}

func (k *keyShare) advance(now time.Time) {
	if k.permits > 0 {
		k.usage += float64(k.permits) * float64(now.Sub(k.usedAt)) / k.weight
	}
	k.usedAt = now
}

// enter makes a key compete in the current contest, and returns its share.
func (s *shares) enter(key string, weight fair.Weight, now time.Time) *keyShare {
	k := s.of(key, weight, now)
	if k.contest < s.contests-1 {
		k.usage = max(k.usage, s.floor)
	}
	k.contest = s.contests
	k.planned = float64(k.permits) * float64(s.expectedHold()) / k.weight
	return k
}

// rank is low for a key that is to go soon.
func (k *keyShare) rank() float64 { return k.usage + k.planned }

func (s *shares) expectedHold() time.Duration { return max(minHold, s.usualHold) }

// expectedUse returns what a job will probably use, at weight 1.
func (s *shares) expectedUse(d demand) float64 {
	if d.amount > 0 {
		return float64(d.amount)
	}
	return float64(d.permits) * float64(s.expectedHold())
}

// begin counts a job that has been admitted. crowdWeight is the total weight of the keys that wait in its
// queue, if some of those are not listed, and otherwise 0.
func (s *shares) begin(k *keyShare, d demand, crowdWeight fair.Weight) {
	if d.amount > 0 {
		k.usage += float64(d.amount) / k.weight
	} else {
		k.permits += d.permits
	}
	if crowdWeight > 0 { // Otherwise a stream of new keys would starve an old one.
		s.floor += s.expectedUse(d) * float64(fair.One) / float64(crowdWeight)
	}
}

// end counts the end of a job that began at some time.
func (s *shares) end(k *keyShare, d demand, began, now time.Time) {
	if d.amount > 0 {
		return
	}
	k.advance(now)
	k.permits -= d.permits
	held := now.Sub(began)
	k.usage += float64(d.permits) * float64(max(0, minHold-held)) / k.weight
	s.usualHold += (held - s.usualHold) / usualJobs
}

// correct adds to a key's usage of a rate.
func (s *shares) correct(key string, amount time.Duration) {
	if k := s.keys[key]; k != nil {
		k.usage += float64(amount) / k.weight
	}
}

func (s *shares) forgetIdleKeys(now time.Time) {
	maps.DeleteFunc(s.keys, func(_ string, k *keyShare) bool {
		hasNoDebt := k.usage <= s.floor && k.contest < s.contests-1
		return k.permits == 0 && (hasNoDebt || now.Sub(k.usedAt) >= forgetShareAfter)
	})
}
