package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// cpuClock returns the CPU time that some processes have used so far.
type cpuClock func() (time.Duration, error)

// errNoServerClock makes a trial leave out the figures that need a server's CPU time.
var errNoServerClock = errors.New("a server's CPU time can be read only on Linux")

// during returns the CPU time that is used while f runs.
func (c cpuClock) during(f func() error) (time.Duration, error) {
	before, beforeErr := c()
	if err := f(); err != nil {
		return 0, err
	}
	if beforeErr != nil {
		return 0, beforeErr
	}
	after, err := c()
	return after - before, err
}

// sumOfClocks returns a clock for the processes of all the given ones.
func sumOfClocks(clocks ...cpuClock) cpuClock {
	return func() (sum time.Duration, err error) {
		for _, clock := range clocks {
			used, err := clock()
			if err != nil {
				return 0, err
			}
			sum += used
		}
		return sum, nil
	}
}

// ownCPU is the clock of this process.
func ownCPU() (time.Duration, error) {
	u, err := ownUsage()
	return u.CPU, err
}

// cpu is the clock of a worker that has a process of its own.
func (w worker) cpu() (time.Duration, error) {
	s, err := w()
	return s.Usage.CPU, err
}

// serverClock returns the clock of a server and its children.
func serverClock(ctx context.Context, s serverStore) (cpuClock, error) {
	pid, err := s.pid(ctx)
	if err != nil {
		return nil, fmt.Errorf("find the server's process: %w", err)
	}
	return func() (time.Duration, error) { return familyCPU(strconv.Itoa(pid)) }, nil
}

// familyCPU returns the CPU time of a process and its children, including those that have exited.
func familyCPU(pid string) (time.Duration, error) {
	if runtime.GOOS != "linux" {
		return 0, errNoServerClock
	}
	stat, err := readProcStat(pid)
	if err != nil {
		return 0, err
	}
	own := threadsCPU(pid)
	if own == 0 {
		return 0, fmt.Errorf("/proc has no scheduler statistics for process %s", pid)
	}
	sum := own + stat.exitedChildren
	dirs, err := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		other := filepath.Base(dir)
		otherStat, err := readProcStat(other) // it fails if the process has just exited
		if err == nil && otherStat.parent == pid {
			sum += threadsCPU(other)
		}
	}
	return sum, err
}

// threadsCPU returns the CPU time of a process's threads. It reads the scheduler's
// nanoseconds, because clock ticks are too coarse for an idle server.
func threadsCPU(pid string) (sum time.Duration) {
	paths, _ := filepath.Glob("/proc/" + pid + "/task/*/schedstat")
	for _, path := range paths {
		text, _ := os.ReadFile(path) // a thread that has just exited counts for nothing
		first, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.ParseInt(first, 10, 64)
		sum += time.Duration(nanoseconds)
	}
	return sum
}

// procStat is a part of /proc/PID/stat.
type procStat struct {
	parent         string
	exitedChildren time.Duration // their CPU time
}

func readProcStat(pid string) (procStat, error) {
	// The fields are counted from the end of the program's name, which may contain spaces.
	const parentField, childUserField, childSystemField = 1, 13, 14
	const tick = 10 * time.Millisecond
	text, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return procStat{}, err
	}
	nameEnd := strings.LastIndexByte(string(text), ')')
	fields := strings.Fields(string(text[nameEnd+1:]))
	if len(fields) <= childSystemField {
		return procStat{}, fmt.Errorf("the status of process %s is too short: %q", pid, text)
	}
	user, userErr := strconv.Atoi(fields[childUserField])
	system, systemErr := strconv.Atoi(fields[childSystemField])
	stat := procStat{parent: fields[parentField], exitedChildren: time.Duration(user+system) * tick}
	return stat, errors.Join(userErr, systemErr)
}
