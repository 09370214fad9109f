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

// This file has the case for shared limits among real processes. Each handler locks one of as many files as the limit
// allows jobs. The kernel frees the locks of a killed process, so a handler that finds none free is one too many.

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

func limitThroughFaults(h *processHarness, restart func()) {
	const limit, jobs = 4, 120
	queues := queueNames(3)
	h.setPlan(weir.DefaultPlan, weir.PlanSettings{Concurrency: limit})
	h.fill(jobs, func(i int) []weir.Option {
		return []weir.Option{weir.Key("a"), weir.Queue(queues[i%len(queues)]), weir.MaxStalls(10)}
	})
	r := role{Concurrency: 3, Lease: 2 * time.Second, Queues: queues, LockDir: h.TempDir(), Locks: limit}
	workers := []*child{h.spawn(r), h.spawn(r), h.spawn(r)}
	count := func(what string) (n int) {
		for _, w := range workers {
			n += len(w.logged(what))
		}
		return n
	}
	isRunning := func(w *child) bool {
		return w.ProcessState == nil && len(w.logged("entered")) > len(w.logged("left"))
	}

	for round := 1; round <= 3; round++ {
		h.await("more jobs have run", func() bool { return count("left") >= round*jobs/5 })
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
	h.equal("handlers past the limit", count("exceeded"), 0)
	h.equal("succeeded", len(h.list(weir.Filter{States: []weir.State{weir.Succeeded}})), jobs)
}
