//go:build unix

package storetest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for shared limits among real processes. Under a concurrency, each handler locks one of as
// many files as the limit allows jobs. The kernel frees the locks of a killed process, so a handler that finds none
// free is one too many.

// lockOneOf locks one of some files in a directory, and returns it. It returns nil if all are locked.
func lockOneOf(dir string, files int) (*os.File, error) {
	// Handlers search one at a time. Otherwise a lock could be freed behind a search, and another taken ahead of it.
	turnstile, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer turnstile.Close() //nolint:errcheck // It was only read.
	if err := syscall.Flock(int(turnstile.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	for i := range files {
		file, err := os.Create(filepath.Join(dir, strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			return file, nil
		}
		_ = file.Close()
	}
	return nil, nil
}

// holdLock is the work of a job that holds a lock. It calls exceeded if there is none to be had.
func (r *role) holdLock(ctx context.Context, exceeded func()) error {
	lock, err := lockOneOf(r.LockDir, r.Locks)
	if err != nil {
		return err
	}
	if lock == nil {
		exceeded()
		return nil
	}
	return errors.Join(work(ctx, 50*time.Millisecond), lock.Close())
}

// RunLimitThroughRestart checks a tenant's concurrency among three worker processes, while they are killed and
// restart is called. The store at the address must be empty, and restart must keep its data.
func RunLimitThroughRestart(t *testing.T, b Backend, address string, restart func()) {
	limitThroughFaults(newProcessHarness(t, b, address), restart)
}

// RunSharedLimits is [RunLimitThroughRestart] for a named limit and for rates. It is for long runs.
func RunSharedLimits(t *testing.T, b Backend, restart func()) {
	for name, run := range map[string]func(*processHarness, func()){
		"a named limit's concurrency": namedLimitThroughFaults,
		"rates":                       ratesThroughFaults,
	} {
		t.Run(name, func(t *testing.T) { run(newProcessHarness(t, b, b.NewAddress(t)), restart) })
	}
}

const (
	faultyLimit = 4
	faultyJobs  = 120
)

var faultyQueues = queueNames(6)

func limitThroughFaults(h *processHarness, restart func()) {
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: faultyLimit})
	concurrencyThroughFaults(h, restart)
}

func namedLimitThroughFaults(h *processHarness, restart func()) {
	h.useLimit("api", weir.LimitSettings{Concurrency: faultyLimit}, faultyQueues...)
	concurrencyThroughFaults(h, restart)
}

func concurrencyThroughFaults(h *processHarness, restart func()) {
	workers := h.workThroughFaults(role{LockDir: h.TempDir(), Locks: faultyLimit}, restart)
	h.equal("handlers past the limit", len(loggedByAll(workers, "exceeded")), 0)
	h.equal("succeeded", len(h.list(weir.Filter{States: []weir.State{weir.Succeeded}})), faultyJobs)
}

// The hourly tenant uses up its burst at once. It would get another if a kill or a restart lost its bucket.
func ratesThroughFaults(h *processHarness, restart func()) {
	const perSecond, burst = 10, 5
	h.useLimit("api", weir.LimitSettings{Rate: weir.Rate{Count: perSecond, Burst: 1}}, faultyQueues...)
	h.setTenant("hourly", weir.TenantSettings{Rate: weir.Rate{Count: 1, Per: time.Hour, Burst: burst}})
	h.addToEach(faultyQueues, "hourly", burst)
	workers := h.workThroughFaults(role{LogsTimes: true}, restart)

	var starts []time.Time
	for _, micros := range loggedByAll(workers, "began") {
		starts = append(starts, time.UnixMicro(micros))
	}
	slices.SortFunc(starts, time.Time.Compare)
	h.between("most starts in a second", mostWithin(starts, time.Second), 1, perSecond+1)

	hourly := h.list(weir.Filter{Keys: []string{"hourly"}})
	isOfAnother := func(id int64) bool { return !slices.Contains(hourly, id) }
	ofHourly := slices.DeleteFunc(loggedByAll(workers, "entered"), isOfAnother)
	h.between("starts of the hourly tenant", len(ofHourly), 1, burst)
}

func loggedByAll(workers []*child, what string) (all []int64) {
	for _, w := range workers {
		all = append(all, w.logged(what)...)
	}
	return all
}

// workThroughFaults has three workers run a backlog of one tenant. Meanwhile it kills one, restarts the store, and
// kills another. It returns all the workers that there have been.
func (h *processHarness) workThroughFaults(r role, restart func()) []*child {
	specs := make([]weir.Spec, faultyJobs)
	for i := range specs {
		specs[i] = kind.Spec("50ms", weir.Key("a"), weir.Queue(faultyQueues[i%len(faultyQueues)]), weir.MaxStalls(10))
	}
	_, err := h.client.Enqueue(h.ctx, specs...)
	h.ok(err)
	r.Concurrency = 3
	r.Lease = 2 * time.Second
	r.Queues = faultyQueues
	workers := []*child{h.spawn(r), h.spawn(r), h.spawn(r)}
	isRunning := func(w *child) bool {
		return w.ProcessState == nil && len(w.logged("entered")) > len(w.logged("left"))
	}

	for round := 1; round <= 3; round++ {
		h.await("more jobs have run", func() bool { return len(loggedByAll(workers, "left")) >= round*faultyJobs/5 })
		if round == 2 {
			restart()
			continue
		}
		victim := -1
		h.await("a worker runs a job", func() bool {
			victim = slices.IndexFunc(workers, isRunning)
			return victim >= 0
		})
		workers[victim].signal(syscall.SIGKILL)
		workers[victim].exitCode()
		workers = append(workers, h.spawn(r))
	}
	h.await("all have succeeded", func() bool {
		tenant, err := h.client.Tenant(h.ctx, "a")
		return err == nil && tenant.Ready+tenant.Running+tenant.Scheduled == 0
	})
	return workers
}
