//go:build unix

package storetest

import (
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file has what the cases for groups and steps share: a fleet of worker processes that are killed at random.

// RunKills runs large loads of groups and of steps, while their workers are killed. It skips a short test.
// The test binary must call [PlayChild].
func RunKills(t *testing.T, b Backend) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	t.Run("groups", func(t *testing.T) { groupsThroughKills(newProcessHarness(t, b, b.NewAddress(t))) })
	t.Run("steps", func(t *testing.T) { stepsThroughKills(newProcessHarness(t, b, b.NewAddress(t))) })
}

const (
	fleetSize = 3
	roundTime = 100 * time.Millisecond
	// maxDelay bounds the number of rounds for which an action is put off.
	maxDelay = 10
	// maxKillGap is the longest wait between two kills.
	maxKillGap = 300 * time.Millisecond
	// manyStalls is for the jobs that no number of kills should fail.
	manyStalls = 1000
)

// fleet is a few worker processes. While a case waits in its methods, they are killed and replaced.
type fleet struct {
	*processHarness
	role      role
	workers   []*child
	began     time.Time
	untilKill time.Duration
	kills     int

	round   int
	actions map[int][]func() error // by the round in which they are due
}

func (h *processHarness) startFleet(r role) *fleet {
	r.Concurrency = 100
	r.Lease = 2 * time.Second
	r.Queues = flowQueues
	f := &fleet{processHarness: h, role: r, began: time.Now(), actions: map[int][]func() error{}}
	for range fleetSize {
		f.workers = append(f.workers, h.spawn(r))
	}
	return f
}

// pass lets some time go by, and kills workers meanwhile. Only such time counts towards
// the next kill, or a slow machine would spend most of its time on starting processes.
func (f *fleet) pass(d time.Duration) {
	f.Helper()
	for f.untilKill < d {
		time.Sleep(f.untilKill)
		d -= f.untilKill
		f.killOne()
		f.untilKill = rand.N(maxKillGap)
	}
	time.Sleep(d)
	f.untilKill -= d
}

// soon has an action done in this round or in one of the next few.
func (f *fleet) soon(action func() error) {
	at := f.round + rand.N(maxDelay)
	f.actions[at] = append(f.actions[at], action)
}

// play calls add in each of a number of rounds, and does the actions that are due. It returns once every job has ended.
func (f *fleet) play(rounds int, add func()) {
	f.Helper()
	for ; f.round < rounds+maxDelay; f.round++ {
		if f.round < rounds {
			add()
		}
		var actions errgroup.Group
		actions.SetLimit(50)
		for _, action := range f.actions[f.round] {
			actions.Go(action)
		}
		f.ok(actions.Wait())
		f.pass(roundTime)
		f.catchUp()
	}
	f.finish()
}

// killOne spares a worker that has done nothing yet, or a slow machine would get no work done.
func (f *fleet) killOne() {
	f.Helper()
	i := rand.N(fleetSize)
	journal, err := os.Stat(f.workers[i].journal)
	f.ok(err)
	if journal.Size() == 0 {
		return
	}
	f.kill(f.workers[i])
	f.workers[i] = f.spawn(f.role)
	f.kills++
}

func (f *fleet) kill(c *child) {
	f.Helper()
	c.signal(syscall.SIGKILL)
	f.equal("the exit code of a worker that was killed", c.exitCode(), -1)
}

// passUntil lets time go by until a count of jobs is at most limit. It gives up if the count stops falling.
func (f *fleet) passUntil(what string, count func() int, limit int) {
	f.Helper()
	lowest := count()
	fellAt := time.Now()
	for lowest > limit {
		f.pass(50 * time.Millisecond)
		if n := count(); n < lowest {
			lowest = n
			fellAt = time.Now()
		}
		if time.Since(fellAt) > awaitTimeout {
			f.Fatalf("%d jobs are still %s", lowest, what)
		}
	}
}

// totals adds up the jobs of all queues.
func (f *fleet) totals() (ready, unfinished int) {
	f.Helper()
	all, err := f.client.Stats(f.ctx)
	f.ok(err)
	for _, s := range all {
		ready += s.Ready
		unfinished += s.Scheduled + s.Ready + s.Running
	}
	return ready, unfinished
}

// catchUp waits until few jobs are ready, so that what a case does next meets jobs in every state.
func (f *fleet) catchUp() {
	f.Helper()
	f.passUntil("ready", func() int {
		ready, _ := f.totals()
		return ready
	}, 300)
}

// finish waits until every job has ended, and kills the fleet. A last worker then does what those have left undone.
func (f *fleet) finish() {
	f.Helper()
	f.passUntil("unfinished", func() int {
		_, unfinished := f.totals()
		return unfinished
	}, 0)
	for _, w := range f.workers {
		f.kill(w)
	}
	last := f.role
	last.Drain = true
	f.equal("the last worker's exit code", f.spawn(last).exitCode(), 0)
	f.Logf("%d kills in %v", f.kills+fleetSize, time.Since(f.began).Round(time.Second))
}
