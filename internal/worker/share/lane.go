package share

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store/fair"
)

// key is what the planner knows about a key, over all queues.
type key struct {
	usage
	name             string
	number           int // rises in the order in which the planner has met the keys
	exactWeight      fair.Weight
	hasUnevenWeights bool // its listed lanes have different weights
	lanes            []*Lane
	latestLane       *Lane // the lane of the job that started last, or nil
	listedLanes      int   // how many of its lanes are listed, in queues that are not blocked
	holderIndex      int   // its index in Planner.holders, while it has slots
	// endingUntil is the time until which its latest ending shows that its jobs do not all hang.
	endingUntil time.Duration

	spread spread

	// Most keys have one lane. Keeping it here saves two allocations for each job of a large crowd.
	firstLane  Lane
	firstLanes [1]*Lane
}

// isAway reports whether the key has no job here, and none that is known to wait.
func (k *key) isAway() bool { return k.listedLanes == 0 && k.slots() == 0 }

func (p *Planner) setWeight(k *key, weight fair.Weight, now time.Duration) {
	if weight == k.exactWeight {
		return
	}
	if k.slots() > 0 {
		p.holdersWeight += weight - k.exactWeight
	}
	k.exactWeight = weight
	k.setWeight(float64(weight)/float64(fair.One), now)
}

type laneName struct {
	key      string
	priority int16
}

// Lane is what the planner knows about the jobs of one queue, key and priority. The planner forgets
// idle lanes in [Queue.Observe], so keep a pointer beyond that only while Pinned is set.
type Lane struct {
	// Pinned keeps the lane from being forgotten.
	Pinned bool

	queue    *Queue
	key      *key
	priority int16

	// These fields come from the queue's latest status.
	listed  bool
	ready   int
	weight  fair.Weight
	inCrowd bool

	running    int
	planned    int
	lastServed int // the value of Planner.grants when it last got a slot

	speed       speed
	untilHiccup int           // how many very quick jobs it must run before costOf forgives one again
	progressAt  time.Duration // when one of its jobs last ended, or when the first of its running jobs started

	account
}

// speed says how long a lane's latest job took.
type speed int

const (
	untried speed = iota // no job has ended yet
	slow                 // the job was not worth prefetching
	quick                // it was worth prefetching
	instant              // it was, and it took no longer than minCost
)

// isQuick reports whether the lane's jobs are worth prefetching. That ends when they begin to hang.
func (l *Lane) isQuick(now time.Duration) bool {
	hangs := l.running > 0 && now-l.progressAt > MaxQuickRun
	isWorthTrying := l.speed == untried && l.queue.PrefetchesUntried
	return (l.speed > slow || isWorthTrying) && !hangs
}

// HasOnlyQuickJobs reports whether all the jobs that the queue is known to have are worth prefetching.
func (q *Queue) HasOnlyQuickJobs(at time.Time) bool {
	if q.speed <= slow || q.needsSlot || q.HasCalls() {
		return false
	}
	now := q.planner.clock(at)
	return !slices.ContainsFunc(q.listed, func(l *Lane) bool { return !l.isQuick(now) })
}

// IsInstant reports whether the lane's latest job took next to no time.
func (l *Lane) IsInstant() bool { return l.speed == instant }

// usage returns whose usage decides whether the lane gets a slot.
func (l *Lane) usage() *usage {
	if l.queue.hasCrowd && (l.inCrowd || !l.listed) {
		return &l.queue.crowd
	}
	return &l.key.usage
}

// averageWeight returns the weight of the lane's key over all the queues in which it is listed. The
// lane must be listed.
func (l *Lane) averageWeight() fair.Weight {
	if !l.key.hasUnevenWeights && l.weight == l.key.exactWeight {
		return l.weight // This saves looking at every kind that the key uses.
	}
	var sum, count fair.Weight
	l.key.hasUnevenWeights = false
	for _, other := range l.key.lanes {
		if other.listed {
			sum += other.weight
			count++
			l.key.hasUnevenWeights = l.key.hasUnevenWeights || other.weight != l.weight
		}
	}
	return sum / count
}

func (l *Lane) slots() int { return l.running + l.planned }

func (l *Lane) isIdle() bool {
	hasCharge := l.isDue || l.awaitsBatch
	return !l.Pinned && !l.listed && !hasCharge && l.slots() == 0
}

// Lane returns the lane of a key and priority.
func (q *Queue) Lane(keyName string, priority int16) *Lane {
	name := laneName{key: keyName, priority: priority}
	if l := q.lanes[name]; l != nil {
		return l
	}
	p := q.planner
	k := p.keys[keyName]
	if k == nil {
		p.keysMet++
		k = &key{name: keyName, number: p.keysMet, exactWeight: fair.One, usage: usage{weight: 1}}
		p.keys[keyName] = k
		k.lanes = k.firstLanes[:0]
	}
	l := &k.firstLane
	if l.queue != nil {
		l = new(Lane)
	}
	*l = Lane{queue: q, key: k, priority: priority}
	k.lanes = append(k.lanes, l)
	q.lanes[name] = l
	p.lanes++
	return l
}

// forgetIdleLanes bounds the planner's memory. A key that is forgotten loses its debt, which does
// little harm: with that many keys they are in crowds, where the store remembers debts.
func (p *Planner) forgetIdleLanes() {
	if p.lanes <= p.forgetAbove {
		return
	}
	for name, k := range p.keys {
		k.lanes = slices.DeleteFunc(k.lanes, func(l *Lane) bool {
			if !l.isIdle() {
				return false
			}
			delete(l.queue.lanes, laneName{key: name, priority: l.priority})
			p.lanes--
			return true
		})
		if len(k.lanes) == 0 {
			delete(p.keys, name)
		}
	}
	p.forgetAbove = 2*p.lanes + p.config.IdleLanes
}
