// Package tenants describes workloads of several tenants, and measures the slot time that each gets.
// It is meant for [testing/synctest], where a job's time passes at once and exactly.
package tenants

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
)

// Forever is the length of a job that hangs.
const Forever = time.Duration(math.MaxInt64)

// Job is a job's payload.
type Job struct {
	Takes time.Duration
	Sent  time.Time
}

// Kind returns one of the kinds that tenants use. Each has a queue of its own.
func Kind(n int) weir.Kind[Job] { return weir.Define[Job](fmt.Sprint("kind", n)) }

// Tenant is a key, and the jobs that it adds.
type Tenant struct {
	Key      string
	Weight   float64 // 0 means the default
	Priority int
	Kinds    []int
	Takes    time.Duration
	// Varies makes the jobs take between half and one and a half times as long.
	Varies bool
}

// Add adds jobs to each of the tenant's kinds.
func (t *Tenant) Add(ctx context.Context, client *weir.Client, jobs int) error {
	var errs []error
	for _, n := range t.Kinds {
		kind := Kind(n)
		if t.Weight != 0 {
			errs = append(errs, client.SetKey(ctx, kind.Name(), t.Key, weir.KeySettings{Weight: t.Weight}))
		}
		specs := make([]weir.Spec, jobs)
		for i := range specs {
			job := Job{Takes: t.Takes, Sent: time.Now()}
			if t.Varies {
				job.Takes = t.Takes/2 + t.Takes*time.Duration(i*7%11)/10
			}
			specs[i] = kind.Spec(job, weir.Key(t.Key), weir.Priority(t.Priority))
		}
		_, err := client.Enqueue(ctx, specs...)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Meter runs jobs, and measures them. The zero value is ready to use, and is safe for concurrent use.
type Meter struct {
	mu      sync.Mutex
	since   time.Time
	tallies map[string]*Tally
}

// Tally is what a key has had since the meter was last reset.
type Tally struct {
	Running     int
	Starts      int
	Time        time.Duration
	LongestWait time.Duration

	countedAt time.Time
}

// Handlers returns handlers for the first n kinds.
func (m *Meter) Handlers(n int) (handlers []weir.Handler) {
	for i := range n {
		handlers = append(handlers, Kind(i).Handle(func(ctx context.Context, job *weir.Job[Job]) error {
			return m.Run(ctx, job.Key, job.Args)
		}))
	}
	return handlers
}

// Run takes a job's time, or until ctx ends.
func (m *Meter) Run(ctx context.Context, key string, job Job) error {
	m.update(key, func(t *Tally) {
		t.Running++
		t.Starts++
		t.LongestWait = max(t.LongestWait, time.Since(job.Sent))
	})
	defer m.update(key, func(t *Tally) { t.Running-- })
	select {
	case <-time.After(job.Takes):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *Meter) update(key string, change func(*Tally)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tallies == nil {
		m.tallies = map[string]*Tally{}
	}
	if m.tallies[key] == nil {
		m.tallies[key] = &Tally{}
	}
	t := m.tallies[key]
	t.catchUp()
	change(t)
}

func (t *Tally) catchUp() {
	if t.Running > 0 {
		t.Time += time.Duration(t.Running) * time.Since(t.countedAt)
	}
	t.countedAt = time.Now()
}

// Reset begins a new period.
func (m *Meter) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.since = time.Now()
	for _, t := range m.tallies {
		*t = Tally{Running: t.Running, countedAt: m.since}
	}
}

// Measure lets the workers settle for a time, and then waits out a new period.
func (m *Meter) Measure(settle, period time.Duration) {
	time.Sleep(settle)
	m.Reset()
	time.Sleep(period)
	synctest.Wait()
}

// Of returns a key's tally.
func (m *Meter) Of(key string) (tally Tally) {
	m.update(key, func(t *Tally) { tally = *t })
	return tally
}

// Slots returns how many slots a key has held on average.
func (m *Meter) Slots(key string) float64 { return m.Of(key).Time.Seconds() / m.period().Seconds() }

// BusySlots returns how many slots all keys have held on average.
func (m *Meter) BusySlots() float64 {
	period := m.period()
	m.mu.Lock()
	defer m.mu.Unlock()
	var total time.Duration
	for _, t := range m.tallies {
		t.catchUp()
		total += t.Time
	}
	return total.Seconds() / period.Seconds()
}

// Percent returns a key's percentage of the time that has been used.
func (m *Meter) Percent(key string) int { return int(math.Round(100 * m.Slots(key) / m.BusySlots())) }

func (m *Meter) period() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.since)
}
