package weirtest

import (
	"errors"

	"github.com/weir/weir"
)

// ErrCrashed is what [Harness.Run] and [Harness.Resume] return after the crash that [CrashAfter] has asked for.
var ErrCrashed = errors.New("weirtest: the worker has crashed")

// Option says what happens to a job in one call of [Harness.Run] or [Harness.Resume].
type Option func(*script)

// script is what the options of one call have said. All but the attempt holds for children too.
type script struct {
	attempt     int
	signals     map[string]any
	timeouts    map[string]bool
	skipsSleeps bool
	crashAfter  []string
	children    []weir.Handler
}

// Attempt makes this the job's nth attempt, from 1, as if the earlier ones had failed.
func Attempt(n int) Option { return func(s *script) { s.attempt = n } }

// Signal sends a signal once the job waits for it in [weir.Receive].
func Signal(name string, value any) Option { return func(s *script) { s.signals[name] = value } }

// TimeOut lets the job's wait for a signal time out, by moving the store's clock on.
func TimeOut(name string) Option { return func(s *script) { s.timeouts[name] = true } }

// SkipSleeps ends each [weir.Sleep] at once, by moving the store's clock on.
func SkipSleeps() Option { return func(s *script) { s.skipsSleeps = true } }

// CrashAfter crashes the worker as soon as a step has been recorded. For a wait, that is when it begins.
// The handler's context ends, and nothing more that it does to its job is stored. The job has a stall.
func CrashAfter(step string) Option {
	return func(s *script) { s.crashAfter = append(s.crashAfter, step) }
}

// Children runs the jobs that [weir.Call] adds. Without it they are left waiting. A child of
// the job's own kind needs its handler here too.
func Children(handlers ...weir.Handler) Option {
	return func(s *script) { s.children = append(s.children, handlers...) }
}
