package server

import (
	"context"
	"math"
	"sync"
	"time"
)

const (
	// An answer is good for at least minAge, and for so long that a server spends at most this
	// share of its time on surveys, however many dashboards are open.
	minAge  = time.Second
	maxDuty = 0.02
	// One that is this much older than that is not shown while the next is found.
	unwatched = 15 * time.Second

	// pageWait is how long a page's request waits for the store, before it answers with what it has.
	pageWait    = 100 * time.Millisecond
	forgetAfter = 2 * time.Minute
	maxSurveys  = 500
)

// surveys has the latest answers to questions that are costly to ask of the store.
type surveys struct {
	stopping context.Context

	mu  sync.Mutex
	all map[string]*survey
}

type survey struct {
	forget  *time.Timer
	running chan struct{} // closed when the reading under way ends; nil if there is none

	answer any // which nobody changes
	err    error
	at     time.Time
	took   time.Duration
}

func newSurveys(stopping context.Context) *surveys {
	return &surveys{stopping: stopping, all: map[string]*survey{}}
}

// ask returns the latest answer to a question, and has read find a new one if that is old.
// While there is none yet, it waits until ctx ends, and then returns nil. A fresh answer
// is one that was begun after the call.
func ask[T any](ctx context.Context, ss *surveys, question string, fresh bool, read func(context.Context) (*T, error)) (*T, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.find(question, fresh)
	if age, limit := time.Since(s.at), ss.maxAge(s); s.running == nil && (s.err != nil || age > limit) {
		if age > limit+unwatched {
			s.answer = nil
		}
		s.running = make(chan struct{})
		go ss.take(s, func(ctx context.Context) (any, error) { return read(ctx) })
	}
	if running := s.running; running != nil && (s.answer == nil || s.took < pageWait/4) {
		ss.mu.Unlock()
		select {
		case <-running:
		case <-ctx.Done():
		}
		ss.mu.Lock()
	}
	answer, _ := s.answer.(*T)
	return answer, s.err
}

func (ss *surveys) find(question string, fresh bool) *survey {
	if s := ss.all[question]; s != nil && !fresh {
		s.forget.Reset(forgetAfter)
		return s
	}
	for other, s := range ss.all {
		if other == question || len(ss.all) >= maxSurveys {
			s.forget.Stop()
			delete(ss.all, other)
		}
	}
	s := &survey{}
	ss.all[question], s.forget = s, time.AfterFunc(forgetAfter, func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		if ss.all[question] == s {
			delete(ss.all, question)
		}
	})
	return s
}

// maxAge divides the time by square roots, so that a slow survey does not hold back the quick ones for as long.
func (ss *surveys) maxAge(s *survey) time.Duration {
	var all float64
	for _, other := range ss.all {
		all += math.Sqrt(float64(other.took))
	}
	return max(minAge, time.Duration(all*math.Sqrt(float64(s.took))/maxDuty))
}

func (ss *surveys) take(s *survey, read func(context.Context) (any, error)) {
	ctx, cancel := context.WithTimeout(ss.stopping, callDeadline)
	defer cancel()
	began := time.Now()
	answer, err := read(ctx)

	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s.answer, s.err, s.at = answer, err, time.Now(); err == nil {
		s.took = time.Since(began)
	}
	close(s.running)
	s.running = nil
}
