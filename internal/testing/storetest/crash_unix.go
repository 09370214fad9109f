//go:build unix

package storetest

import (
	"context"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for worker and producer processes that are killed or suspended.

// Backend is a store that several processes can share.
type Backend struct {
	// NewAddress creates an empty store, and returns its address.
	NewAddress func(*testing.T) string
	// Open opens the store at an address.
	Open func(ctx context.Context, address string) (weir.Store, error)
	// Between runs f while no process is in the middle of a call. A store needs it if a process
	// that is suspended in mid-call would block all others. It may be nil.
	Between func(address string, f func())
	// Connect connects as the application would, and returns a function that begins
	// a transaction. It is nil for a store that takes part in none.
	Connect func(address string) (begin func(context.Context) (Tx, error))
}

// processHarness is a harness whose store can also be opened by child processes.
type processHarness struct {
	*harness
	backend Backend
	address string
}

// RunProcesses runs the cases that need real processes, in real time. The test binary must call [PlayChild].
func RunProcesses(t *testing.T, b Backend) {
	type processCase struct {
		name string
		run  func(*processHarness)
	}
	// These keep the processors busy, and so run one at a time.
	for _, c := range []processCase{
		{"three workers share the 10,000 jobs of a dead one", deadWorkersJobsAreShared},
		{"many workers run each delayed job once", manyWorkersWaitForDelayedJobs},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(newProcessHarness(t, b, b.NewAddress(t))) })
	}
	// These mostly wait.
	for _, c := range []processCase{
		{"a killed producer loses no job that it was told of", killedProducer},
		{"a worker that resumes during the rerun is refused", func(h *processHarness) { suspendedWorker(h, true) }},
		{"a worker that resumes after the rerun is refused", func(h *processHarness) { suspendedWorker(h, false) }},
		{"a job that exits its process fails alone", jobExitsItsProcess},
		{"SIGTERM lets short jobs finish and frees long ones", terminatedWorker},
		{"each tick has one job, while workers are killed", killedTickers},
		{"a tenant's limit holds while workers are killed", func(h *processHarness) { limitThroughFaults(h, func() {}) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(newProcessHarness(t, b, b.NewAddress(t)))
		})
	}
}

func newProcessHarness(t *testing.T, b Backend, address string) *processHarness {
	s, err := b.Open(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	return &processHarness{harness: newHarness(t, Fixture{Store: s}), backend: b, address: address}
}

func (h *processHarness) awaitState(id int64, state weir.State) {
	h.Helper()
	h.await("the job is "+string(state), func() bool { return h.get(id).State == state })
}

// awaitWorkers waits until n workers hold leases.
func (h *processHarness) awaitWorkers(n int) {
	h.Helper()
	h.await("the workers are up", func() bool {
		workers, err := h.client.Workers(h.ctx)
		h.ok(err)
		return len(workers) == n
	})
}

func killedProducer(h *processHarness) {
	var told []int64
	for range 5 {
		producer := h.spawn(role{Produce: true})
		h.await("it is busy", func() bool { return len(producer.logged("enqueued")) >= 50 })
		producer.signal(syscall.SIGKILL)
		producer.exitCode()
		told = append(told, producer.logged("enqueued")...)
	}
	h.equal("jobs found", h.list(weir.Filter{IDs: told}), told)
	h.between("jobs in all", h.stats().Ready, len(told), len(told)+5)
	h.equal("claimed", len(h.lease().start(len(told)+5)), len(h.list(weir.Filter{})))
}

func suspendedWorker(h *processHarness, duringRerun bool) {
	id := h.add("3s")
	first := h.spawn(role{Concurrency: 1, Lease: 2 * time.Second, Hang: true})
	h.await("the first has started it", func() bool { return len(first.logged("entered")) == 1 })
	suspend := func() {
		first.signal(syscall.SIGSTOP)
		var status syscall.WaitStatus
		_, err := syscall.Wait4(first.Process.Pid, &status, syscall.WUNTRACED, nil)
		h.ok(err)
	}
	if h.backend.Between != nil {
		h.backend.Between(h.address, suspend)
	} else {
		suspend()
	}

	second := h.spawn(role{Concurrency: 1, Lease: 2 * time.Second})
	h.await("the second has started it", func() bool { return len(second.logged("entered")) == 1 })
	if !duringRerun {
		h.awaitState(id, weir.Succeeded)
	}
	first.signal(syscall.SIGCONT)
	h.await("the first has given up", func() bool { return len(first.logged("lost")) == 1 })
	h.equal("its context ended with", first.logged("the-worker-lost-its-lease"), []int64{id})

	h.awaitState(id, weir.Succeeded)
	h.equal("result", string(h.get(id).Result), strconv.Itoa(second.Process.Pid))
	h.equal("history", h.history(id), "enqueued stalled succeeded")
}

func jobExitsItsProcess(h *processHarness) {
	var poison int64
	for i := range 21 {
		if i == 10 {
			poison = h.add("exit")
		} else {
			h.add("50ms")
		}
	}
	deaths := 0
	for deaths < 10 && h.spawn(role{Concurrency: 21, Lease: time.Second, Drain: true}).exitCode() != 0 {
		deaths++
	}
	h.equal("deaths", deaths, 4)
	h.expect(poison, jobStatus{State: weir.Failed, Stalls: 4})
	h.expectError(poison, "its worker died")
	h.equal("succeeded", h.stats().Succeeded, 20)
}

func terminatedWorker(h *processHarness) {
	once := weir.Attempts(1)
	short := h.add("2s", once)
	long := h.add("60s", once)
	next := h.add("0s", once)
	w := h.spawn(role{Concurrency: 2, Grace: 5 * time.Second})
	h.await("both have started", func() bool { return len(w.logged("entered")) == 2 })
	w.signal(syscall.SIGTERM)

	h.equal("exit code", w.exitCode(), 0)
	h.expect(short, jobStatus{State: weir.Succeeded, Spent: 1})
	h.expect(long, jobStatus{State: weir.Ready})
	h.expect(next, jobStatus{State: weir.Ready})
	h.equal("stopped by the shutdown", w.logged("the-worker-is-shutting-down"), []int64{long})
}

func deadWorkersJobsAreShared(h *processHarness) {
	const held, newer, slots = 10_000, 3000, 50
	add := func(n int, name string) {
		_, err := h.client.Enqueue(h.ctx, slices.Repeat([]weir.Spec{kind.Spec(name)}, n)...)
		h.ok(err)
	}
	add(held, "20ms")
	dead := h.spawn(role{Concurrency: held, Lease: 5 * time.Second, Hang: true})
	h.await("it holds them all", func() bool { return h.stats().Running == held })

	// The queue is paused until the dead worker's jobs are ready again, so that
	// the newer jobs are still waiting and the old ones have to go ahead of them.
	h.ok(h.client.Pause(h.ctx, queue))
	add(newer, "0s")
	var survivors []*child
	for range 3 {
		survivors = append(survivors, h.spawn(role{Concurrency: slots, Window: -1}))
	}
	h.awaitWorkers(4)
	dead.signal(syscall.SIGKILL)
	h.await("the jobs are back", func() bool { return h.stats().Ready == held+newer })
	h.ok(h.client.Resume(h.ctx, queue))
	h.await("all have succeeded", func() bool { return h.stats().Succeeded == held+newer })

	total := 0
	for _, survivor := range survivors {
		total += h.checkShareOfOldJobs(survivor, held, slots)
	}
	h.equal("runs of the old jobs", total, held)
}

// checkShareOfOldJobs checks that a worker kept to its slots, ran a fair share of the jobs with ids up to lastOld,
// and ran them before any newer job. It returns how many of the old jobs the worker ran.
func (h *processHarness) checkShareOfOldJobs(worker *child, lastOld, slots int) int {
	old := 0
	oldBeforeNew := -1
	running := 0
	for _, e := range worker.entries() {
		switch e.what {
		case "left":
			running--
		case "entered":
			running++
			if e.id <= int64(lastOld) {
				old++
			} else if oldBeforeNew < 0 {
				oldBeforeNew = old
			}
		}
		h.between("jobs at once", running, 0, slots)
	}
	h.between("a worker's share", old, lastOld/10, lastOld)
	if oldBeforeNew >= 0 {
		// Jobs that start together enter their handlers in any order.
		h.between("old jobs entered after a newer one", old-oldBeforeNew, 0, slots)
	}
	return old
}

func manyWorkersWaitForDelayedJobs(h *processHarness) {
	workers := sized(6, 16)
	jobs := sized(5000, 50_000)
	var all []*child
	for range workers {
		all = append(all, h.spawn(role{Concurrency: 10, Lease: time.Minute}))
	}
	h.awaitWorkers(workers)
	one := h.add("0s", weir.Delay(500*time.Millisecond))
	h.awaitState(one, weir.Succeeded)

	due := time.Now().Add(2 * time.Second)
	h.fill(jobs, func(i int) []weir.Option {
		return []weir.Option{weir.At(due.Add(time.Duration(i) * time.Second / time.Duration(jobs)))}
	})
	h.await("all have succeeded", func() bool {
		h.add("the store takes writes meanwhile", weir.Queue("other"))
		return h.stats().Succeeded == jobs+1
	})

	var runs []int64
	for _, w := range all {
		runs = append(runs, w.logged("entered")...)
	}
	slices.Sort(runs)
	h.equal("runs, and jobs that ran", []int{len(runs), len(slices.Compact(runs))}, []int{jobs + 1, jobs + 1})
	for job, err := range h.client.List(h.ctx, weir.Filter{Queues: []string{queue}}) {
		h.ok(err)
		if job.StartedAt.Before(job.RunAt) {
			h.Fatalf("job %d started at %v, before it was due at %v", job.ID, job.StartedAt, job.RunAt)
		}
	}
}

func killedTickers(h *processHarness) {
	const schedules = 40
	for i := range schedules {
		h.schedule(weir.Schedule{
			Name:   strconv.Itoa(i),
			Cron:   "* * * * * *",
			Missed: weir.MissedAll,
			Job:    kind.Spec("0s", weir.Queue("unserved")),
		})
	}
	workers := []*child{h.spawn(role{}), h.spawn(role{}), h.spawn(role{})}
	// The kills come just after a tick, while the workers are busy with it.
	for i := range 12 {
		if i%3 == 0 {
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		}
		time.Sleep(time.Duration(i) * time.Millisecond)
		workers[i%3].signal(syscall.SIGKILL)
		workers[i%3] = h.spawn(role{})
	}
	last := time.Now()
	h.await("every schedule has passed the last kill", func() bool {
		for s, err := range h.client.Schedules(h.ctx) {
			h.ok(err)
			if s.Next[0].Before(last) {
				return false
			}
		}
		return true
	})

	latest := map[string]time.Time{}
	for j, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		name := j.Meta["weir.schedule"]
		tick, err := time.Parse(time.RFC3339, j.Meta["weir.tick"])
		h.ok(err)
		if !latest[name].IsZero() {
			h.equal("the time between two jobs' ticks", tick.Sub(latest[name]), time.Second)
		}
		latest[name] = tick
	}
	h.equal("schedules that have added jobs", len(latest), schedules)
}
