package gate

import (
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// A worker that has been denied asks again every quickPoll, and after a while every slowPoll.
	quickPoll = 12500 * time.Microsecond
	slowPoll  = 100 * time.Millisecond
	// A worker passes permits from job to job without asking the store, for up to reuseFor.
	reuseFor = 250 * time.Millisecond
	// While others wait, a worker that holds more than its share rests after each turn. It then passes on no
	// permit that is above its share, for long enough that one of the others asks.
	turnLength = 1500 * time.Millisecond
	restLength = slowPoll + 20*time.Millisecond
)

// semaphore is what a worker knows about a limit on concurrency. Its zero value is no limit.
type semaphore struct {
	limit int
	held  int // the permits that the store has granted
	used  int // those of them that jobs have

	// These fields come from the latest answer.
	askedAt       time.Time
	heldByOthers  int
	othersWaiting int
	waits         bool // it was denied some, and so the store lists this worker as waiting

	waitsSince time.Time
	pollAt     time.Time // when to ask again for more than it holds
	turnEndsAt time.Time
	restsUntil time.Time
}

func (s *semaphore) setLimit(limit int) {
	if limit != s.limit {
		s.limit = limit
		s.pollAt = time.Time{}
	}
}

// share is each worker's equal part of the limit.
func (s *semaphore) share() int { return s.limit / (s.othersWaiting + 1) }

// mayUse returns the most permits that the worker may add to those in use, whatever the others hold.
func (s *semaphore) mayUse(now time.Time) int {
	if now.Before(s.restsUntil) {
		return max(0, s.share()-s.used)
	}
	return max(0, s.limit-s.used)
}

// spare returns how many permits the worker has that no job is using.
func (s *semaphore) spare(now time.Time) int { return max(0, min(s.held-s.used, s.mayUse(now))) }

// covers reports whether that many more permits can be used without asking the store.
func (s *semaphore) covers(permits int, now time.Time) bool {
	isKnownToFit := s.held+s.heldByOthers <= s.limit && now.Sub(s.askedAt) < reuseFor
	return permits == 0 || (isKnownToFit && permits <= s.spare(now))
}

// likelyRoom returns how many more permits are worth planning for, given what the next job needs.
func (s *semaphore) likelyRoom(next int, now time.Time) int {
	room := max(s.spare(now), s.limit-s.heldByOthers-s.used)
	if !now.Before(s.pollAt) {
		room = max(room, s.spare(now)+next)
	}
	return min(room, s.mayUse(now))
}

// opensAt returns when to plan again for a job that there is no likely room for. It returns the zero time
// if one of the worker's own jobs must end first.
func (s *semaphore) opensAt(next int, now time.Time) time.Time {
	switch {
	case s.used+next > s.limit:
		return time.Time{}
	case next > s.mayUse(now):
		return s.restsUntil
	default:
		return s.pollAt
	}
}

func (s *semaphore) isTight(now time.Time) bool {
	isContested := s.othersWaiting > 0 && now.Sub(s.askedAt) < tightFor
	return s.limit > 0 && (isContested || s.used+s.heldByOthers >= s.limit)
}

// free records that a job has ended. It begins a rest if one is due.
func (s *semaphore) free(permits int, now time.Time) {
	s.used -= permits
	if permits > 0 && s.othersWaiting > 0 && s.held > s.share() && !now.Before(s.turnEndsAt) {
		s.restsUntil = now.Add(restLength)
		s.turnEndsAt = now.Add(turnLength)
	}
}

// ask returns the ask for some permits besides those in use.
func (s *semaphore) ask(name string, permits int, now time.Time) store.SemaphoreAsk {
	return store.SemaphoreAsk{Name: name, Limit: s.limit, Keep: s.used, Want: min(permits, s.mayUse(now))}
}

func (s *semaphore) receive(ask *store.SemaphoreAsk, answer store.SemaphoreAnswer, now time.Time) {
	held := ask.Keep + answer.Granted
	if held > s.held {
		s.turnEndsAt = now.Add(turnLength)
	}
	if held > s.held || !s.waits {
		s.waitsSince = now
	}
	s.held = held
	s.askedAt = now
	s.heldByOthers = answer.HeldByOthers
	s.othersWaiting = answer.OthersWaiting
	s.waits = answer.Granted < ask.Want

	poll := quickPoll
	if now.Sub(s.waitsSince) >= quickPoll*2 {
		poll = slowPoll
	}
	s.pollAt = now.Add(poll - time.Duration(now.UnixNano())%poll) // So the polls of several semaphores coincide.
}
