//go:build unix

package storetest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir"
)

// This file starts the child processes of [RunProcesses], and has the code that they run.

// childEnv holds the role of a test binary that runs as a worker or a producer.
const childEnv = "WEIR_STORETEST_CHILD"

// role is what a child process does.
type role struct {
	Address string
	Journal string // where it writes what it has done, a line at a time

	Produce bool // enqueue until killed, in place of working

	Concurrency  int
	Window       int
	Lease, Grace time.Duration
	Drain        bool
	Hang         bool // no job ends before its context does
	Queues       []string
	LogsTimes    bool // each start also gets an entry that has its time in place of an id

	// If LockDir is set, each job holds one of Locks locks for a moment: see permit_unix.go.
	LockDir string
	Locks   int
}

// PlayChild runs the role of a child process and exits, if [RunProcesses] has started this process. Otherwise
// it returns at once. A package that calls RunProcesses must call PlayChild before its tests, for example from init.
func PlayChild(b Backend) {
	encoded := os.Getenv(childEnv)
	if encoded == "" {
		return
	}
	var r role
	err := json.Unmarshal([]byte(encoded), &r)
	if err == nil {
		err = r.play(b)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (r *role) play(b Backend) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	s, err := b.Open(ctx, r.Address)
	if err != nil {
		return err
	}
	journal, err := os.OpenFile(r.Journal, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	record := func(what string, id int64) { fmt.Fprintln(journal, what, id) }
	client := weir.New(s, &weir.Config{Logger: quiet, OnEvent: func(e weir.Event) { record(string(e.Type), e.ID) }})

	for r.Produce {
		if _, err := kind.Enqueue(ctx, client, "0s"); err != nil {
			return err
		}
	}
	w := weir.Worker{Client: client, Concurrency: r.Concurrency, Window: r.Window, Lease: r.Lease, Grace: r.Grace}
	w.Queues = r.Queues
	w.Handlers = []weir.Handler{kind.Handle(func(ctx context.Context, j *job) error {
		if r.LogsTimes {
			record("began", time.Now().UnixMicro())
		}
		record("entered", j.ID)
		defer record("left", j.ID)
		if r.LockDir != "" {
			return r.holdLock(ctx, func() { record("exceeded", j.ID) })
		}
		if err := r.handle(ctx, j.Args); err != nil {
			record(strings.ReplaceAll(err.Error(), " ", "-"), j.ID)
		}
		resultErr := j.SetResult(os.Getpid())
		// A hanging job reports a success even after it was stopped, so that a case can see the store refuse it.
		if ctx.Err() != nil && !r.Hang {
			return context.Cause(ctx)
		}
		return resultErr
	})}
	if r.Drain {
		return w.Drain(ctx)
	}
	return w.Run(ctx)
}

// handle does what a job's name says: exit the process, or work for a duration.
func (r *role) handle(ctx context.Context, name string) error {
	if name == "exit" {
		os.Exit(3)
	}
	d, _ := time.ParseDuration(name)
	if r.Hang {
		d = time.Hour
	}
	return work(ctx, d)
}

// child is a process that a case has started.
type child struct {
	*exec.Cmd
	harness *harness
	journal string
	exited  chan struct{}
}

// spawn starts a child process, which is killed when the case ends.
func (h *processHarness) spawn(r role) *child {
	h.Helper()
	r.Address = h.address
	r.Journal = filepath.Join(h.TempDir(), "journal")
	h.ok(os.WriteFile(r.Journal, nil, 0o600))
	encoded, err := json.Marshal(r)
	h.ok(err)

	c := &child{
		Cmd:     exec.CommandContext(h.ctx, os.Args[0]),
		harness: h.harness,
		journal: r.Journal,
		exited:  make(chan struct{}),
	}
	c.Env = append(os.Environ(), childEnv+"="+string(encoded))
	c.Stderr = os.Stderr
	h.ok(c.Start())
	go func() {
		_ = c.Wait() // cases look at ProcessState
		close(c.exited)
	}()
	h.Cleanup(func() { <-c.exited }) // the end of the test's context kills it
	return c
}

func (c *child) signal(s syscall.Signal) {
	c.harness.Helper()
	c.harness.ok(c.Process.Signal(s))
}

// exitCode waits for the process to exit.
func (c *child) exitCode() int {
	c.harness.Helper()
	select {
	case <-c.exited:
	case <-time.After(awaitTimeout):
		c.harness.Fatal("the process did not exit")
	}
	return c.ProcessState.ExitCode()
}

// entry is a line of a journal.
type entry struct {
	what string
	id   int64
}

func (c *child) entries() (all []entry) {
	c.harness.Helper()
	data, err := os.ReadFile(c.journal)
	c.harness.ok(err)
	for line := range strings.Lines(string(data)) {
		if line, whole := strings.CutSuffix(line, "\n"); whole {
			what, number, _ := strings.Cut(line, " ")
			id, err := strconv.ParseInt(number, 10, 64)
			c.harness.ok(err)
			all = append(all, entry{what, id})
		}
	}
	return all
}

// logged returns the ids in the child's journal entries of one type, in order.
func (c *child) logged(what string) (ids []int64) {
	c.harness.Helper()
	for _, e := range c.entries() {
		if e.what == what {
			ids = append(ids, e.id)
		}
	}
	return ids
}

// awaitTimeout is how long a case waits for something that should take moments.
const awaitTimeout = 2 * time.Minute

// await polls in real time until happened returns true.
func (h *harness) await(what string, happened func() bool) {
	h.Helper()
	for deadline := time.Now().Add(awaitTimeout); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("gave up waiting until %s", what)
		}
	}
}
