package relay

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// pollEvery is how often one worker of each long-poll queue polls the store, in case notices are lost.
	pollEvery = time.Second
	// pollAfterError is how soon the next worker polls after a poll has failed.
	pollAfterError = 10 * time.Millisecond
	// keepEmptyFor is how long a long-poll queue outlives its last worker, since workers usually come back.
	keepEmptyFor = 10 * time.Second
	// With more long-poll queues than maxSeparatePolls, one call of Stats costs less than a poll for each.
	maxSeparatePolls = 10
)

// longPolls has the idle workers of a server. Those that serve the same job queues wait in one long-poll queue,
// and only one of them polls the store at a time. So thousands of idle workers cost the store no more than one.
type longPolls struct {
	stopping context.Context
	store    store.Store

	mu     sync.Mutex
	queues map[string]*longPollQueue // by the names of their job queues

	statsMu    sync.Mutex
	statsAt    time.Time
	hasBacklog map[string]bool // whether each job queue had ready or scheduled jobs at statsAt; nil after an error
}

// longPollQueue is the idle workers that serve one set of job queues.
type longPollQueue struct {
	polls   chan poll // The worker that has waited longest receives the next poll.
	waiters int       // guarded by longPolls.mu
}

// poll tells one worker to look for jobs. That worker must then send its result.
type poll struct{ result chan pollResult }

type pollResult struct {
	nextIn time.Duration // how soon the next poll is due
	// declined says that jobs are ready which the worker's reserve keeps it from starting. Another worker may take them.
	declined bool
}

func newLongPolls(stopping context.Context, s store.Store) *longPolls {
	return &longPolls{stopping: stopping, store: s, queues: map[string]*longPollQueue{}}
}

// join adds a worker to the long-poll queue for its job queues, which must be sorted. The worker must call leave.
func (l *longPolls) join(jobQueues []string) *longPollQueue {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := strings.Join(jobQueues, "\n")
	queue := l.queues[name]
	if queue == nil {
		queue = &longPollQueue{polls: make(chan poll)}
		l.queues[name] = queue
		go l.handOutPolls(name, queue, jobQueues)
	}
	queue.waiters++
	return queue
}

func (l *longPolls) leave(queue *longPollQueue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue.waiters--
}

func (l *longPolls) waiters(queue *longPollQueue) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return queue.waiters
}

// removeIfEmpty reports whether it has removed the long-poll queue.
func (l *longPolls) removeIfEmpty(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	empty := l.queues[name].waiters == 0
	if empty {
		delete(l.queues, name)
	}
	return empty
}

// handOutPolls makes the workers of a long-poll queue poll, one at a time, until the queue has stayed empty or the
// server stops. The first poll is at once, to find jobs that were added before the notices were subscribed to.
func (l *longPolls) handOutPolls(name string, queue *longPollQueue, jobQueues []string) {
	notices, stop := store.Changes(l.store, store.Work, jobQueues)
	defer stop()
	p := poll{result: make(chan pollResult, 1)}
	declines := 0
	for {
		select {
		case queue.polls <- p:
			result := <-p.result
			if result.declined && declines < l.waiters(queue)-1 {
				declines++
				continue
			}
			declines = 0
			l.sleepUntilNextPoll(result.nextIn, jobQueues, notices)
		case <-time.After(keepEmptyFor):
			if l.removeIfEmpty(name) {
				return
			}
		case <-l.stopping.Done():
			return
		}
	}
}

// sleepUntilNextPoll returns after the delay or on a notice. When there are many long-poll queues,
// it skips the routine polls that the shared stats show would find nothing, for up to keepEmptyFor.
func (l *longPolls) sleepUntilNextPoll(delay time.Duration, jobQueues []string, notices <-chan struct{}) {
	began := time.Now()
	for time.Since(began) < keepEmptyFor {
		useStats := delay >= pollEvery && l.count() > maxSeparatePolls
		sleep := delay
		if useStats { // All long-poll queues wake together, so one call of Stats is fresh for each.
			sleep = time.Until(time.Now().Truncate(pollEvery).Add(pollEvery))
		}
		select {
		case <-time.After(sleep):
		case <-notices:
			return
		case <-l.stopping.Done():
			return
		}
		if !useStats || l.mayHaveJobs(jobQueues) {
			return
		}
	}
}

func (l *longPolls) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queues)
}

// mayHaveJobs reports false if recent stats show that none of the job queues has a ready or scheduled job.
func (l *longPolls) mayHaveJobs(jobQueues []string) bool {
	l.statsMu.Lock()
	defer l.statsMu.Unlock()
	if time.Since(l.statsAt) > pollEvery/2 {
		l.hasBacklog = l.readBacklogs()
		l.statsAt = time.Now()
	}
	if l.hasBacklog == nil {
		return true
	}
	return slices.ContainsFunc(jobQueues, func(name string) bool { return l.hasBacklog[name] })
}

// readBacklogs returns nil if the store does not answer.
func (l *longPolls) readBacklogs() map[string]bool {
	ctx, cancel := context.WithTimeout(l.stopping, pollEvery)
	defer cancel()
	stats, err := l.store.Stats(ctx)
	if err != nil {
		return nil
	}
	hasBacklog := map[string]bool{}
	for i := range stats {
		hasBacklog[stats[i].Name] = stats[i].Ready+stats[i].Scheduled > 0
	}
	return hasBacklog
}
