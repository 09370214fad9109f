package gate

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/timing"
)

// barredPoll is how soon a lane is looked at again if the worker's reserve has barred it.
const barredPoll = 25 * time.Millisecond

// Call says that some jobs of a held lane could probably start now.
type Call struct {
	Queue    string
	Key      string
	Priority int16
	Jobs     int
}

// Calls returns the held lanes whose turn it is, with up to slots jobs together. It leaves out the lanes for which
// mayStart is false. It also returns when to call it again, which is the zero time if that need only be after an
// exchange or the end of a job.
func (g *Gate) Calls(slots int, mayStart func(Call) bool, now time.Time) (calls []Call, wakeAt time.Time) {
	var waiting []*lane
	for _, l := range g.hiddenLanes() {
		l.queue.called = 0
		snoozedUntil := g.snoozedUntil(l.queue.name)
		switch {
		case !l.mayHaveTurn() || l.queue.isBlocked:
		case now.Before(snoozedUntil):
			wakeAt = timing.Earliest(wakeAt, snoozedUntil)
		case now.Before(l.queue.restsUntil):
			wakeAt = timing.Earliest(wakeAt, l.queue.restsUntil)
		case !mayStart(l.call()):
			wakeAt = timing.Earliest(wakeAt, now.Add(barredPoll))
		default:
			l.most = l.Ready
			l.queue.budget = budget{slots: slots}
			waiting = append(waiting, l)
		}
	}

	giveTurns(waiting, slots, likelyRoom, now)
	for _, l := range waiting {
		if l.turns > 0 {
			calls = append(calls, l.call())
			l.queue.called += l.turns
		} else {
			wakeAt = timing.Earliest(wakeAt, l.opensAt(now))
		}
	}
	return calls, wakeAt
}

func (l *lane) call() Call {
	return Call{Queue: l.queue.name, Key: l.Key, Priority: l.Priority, Jobs: l.turns}
}

// opensAt returns when all the limits of a lane that has got no turn will be worth another try. It returns the
// zero time if it waits for one of the worker's own jobs, or for other lanes.
func (l *lane) opensAt(now time.Time) (at time.Time) {
	for _, d := range l.demands {
		if d.permits > d.semaphore.likelyRoom(d.permits, now) {
			opensAt := d.semaphore.opensAt(d.permits, now)
			if opensAt.IsZero() {
				return opensAt
			}
			at = latest(at, opensAt)
		}
		if d.amount > 0 && d.bucket.likelyRoom(now) < 0 {
			at = latest(at, d.bucket.pollAt)
		}
	}
	return at
}

// room is what is left of a counter while turns are given out.
type room struct {
	permits int
	tokens  int
	amount  time.Duration // there is room for a job of any amount unless this is negative

	bestRank     float64 // the least among the waiting lanes of bestPriority
	bestPriority int16
}

// likelyRoom returns the room that a counter probably has in the store, given the demand of its next job.
func likelyRoom(d demand, now time.Time) room {
	return room{permits: d.semaphore.likelyRoom(d.permits, now), tokens: math.MaxInt, amount: d.bucket.likelyRoom(now)}
}

// grantedRoom returns the room that the worker has in hand.
func grantedRoom(d demand, now time.Time) room {
	return room{permits: d.semaphore.spare(now), tokens: d.bucket.tokens, amount: math.MaxInt64}
}

// budget is how many more turns a queue's lanes can have.
type budget struct {
	slots    int
	prefetch int
}

// giveTurns sets how many jobs each lane is to start, up to most in all.
func giveTurns(lanes []*lane, most int, roomOf func(demand, time.Time) room, now time.Time) {
	beginContest(lanes, roomOf, now)
	waiting := slices.Clone(lanes)
	for most > 0 {
		waiting = slices.DeleteFunc(waiting, func(l *lane) bool { return !l.wantsTurn() })
		if len(waiting) == 0 {
			return
		}
		l := nextLane(waiting)
		if l.takeTurn() {
			most--
		}
	}
}

func beginContest(lanes []*lane, roomOf func(demand, time.Time) room, now time.Time) {
	leastUsage := map[*shares]float64{}
	for _, l := range lanes {
		l.turns = 0
		l.share = nil
		for _, d := range l.demands {
			d.room = roomOf(d, now)
			if d.shares != nil && (l.share == nil || d.isTight(now)) {
				l.share = &laneShare{demand: d}
			}
		}
		if l.share == nil {
			continue
		}
		all := l.share.shares
		least, hasBegun := leastUsage[all]
		if !hasBegun {
			all.contests++
			least = math.Inf(1)
		}
		l.share.key = all.enter(l.Key, l.Weight, now)
		leastUsage[all] = min(least, l.share.key.usage)
	}
	for all, least := range leastUsage {
		all.floor = max(all.floor, least)
	}
}

// laneShare is a lane's part in the named limit whose total it competes for.
type laneShare struct {
	demand
	key *keyShare
}

// wantsTurn reports whether the lane has another job, a place for it, and no limit that is used up.
func (l *lane) wantsTurn() bool {
	mayPrefetch := l.queue.budget.prefetch > 0
	for _, d := range l.demands {
		lacksPermits := d.permits > 0 && d.room.permits <= 0
		lacksTokens := d.amount > 0 && (d.room.tokens <= 0 || d.room.amount < 0)
		if lacksPermits || lacksTokens {
			return false
		}
		// A prefetched job would hold a permit for which another worker has a free slot.
		mayPrefetch = mayPrefetch && d.semaphore.othersWaiting == 0
	}
	return l.turns < l.most && (l.queue.budget.slots > 0 || mayPrefetch)
}

// nextLane returns the lane whose turn is next. Priority decides first. Among the lanes that compete for one total,
// the key that has had least of it goes on. Then the lane with the fewest jobs wins, so that a tenant's quick jobs
// do not wait behind its slow ones.
func nextLane(waiting []*lane) (best *lane) {
	for _, l := range waiting {
		if l.share != nil {
			l.share.room.bestPriority = math.MaxInt16
			l.share.room.bestRank = math.Inf(1)
		}
	}
	for _, l := range waiting {
		if l.share == nil {
			continue
		}
		r := &l.share.room
		if l.Priority < r.bestPriority || (l.Priority == r.bestPriority && l.share.key.rank() < r.bestRank) {
			r.bestPriority = l.Priority
			r.bestRank = l.share.key.rank()
		}
	}
	for _, l := range waiting {
		isOutranked := l.share != nil && l.share.key.rank() > l.share.room.bestRank
		if !isOutranked && (best == nil || l.goesBefore(best)) {
			best = l
		}
	}
	return best
}

func (l *lane) goesBefore(other *lane) bool {
	mine := l.queue.running[l.Key] + l.turns
	theirs := other.queue.running[other.Key] + other.turns
	switch {
	case l.Priority != other.Priority:
		return l.Priority < other.Priority
	case mine != theirs:
		return mine < theirs
	default:
		return l.lastServed < other.lastServed
	}
}

// takeTurn gives the lane one more job, and reports whether that fits. If it does not, the permits that are
// left are saved up for it. Cheaper jobs would otherwise keep it waiting for ever.
func (l *lane) takeTurn() bool {
	for _, d := range l.demands {
		if d.permits > d.room.permits {
			d.room.permits = 0
			return false
		}
	}
	for _, d := range l.demands {
		d.room.permits -= d.permits
		if d.amount > 0 {
			d.room.tokens--
			d.room.amount -= d.amount
		}
	}
	if l.share != nil {
		l.share.key.planned += l.share.shares.expectedUse(l.share.demand) / l.share.key.weight
	}
	if b := &l.queue.budget; b.slots > 0 {
		b.slots--
	} else {
		b.prefetch--
	}
	l.turns++
	return true
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
