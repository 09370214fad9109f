package dispatch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/share"
)

// Config describes a worker.
type Config struct {
	Worker   store.Worker
	Lease    time.Duration // the length of the lease
	Prefetch int           // the most jobs to claim before they have slots; 0 turns prefetching off
	Reserve  int           // see [share.Config]
	Ahead    time.Duration // how long before it is due a job may start
	Drain    bool          // stop once there is nothing left to do
	NewLease func() int64  // returns a lease id that nobody has used

	// Batches has an entry for each kind whose jobs run in batches. The value is how many
	// jobs of one key a batch needs in a row, which is 1 if a batch can mix keys.
	Batches map[string]int
	// Runs gives the same number for each queue. It is a first guess, which is used until
	// the queue's claims show which kinds it has.
	Runs map[string]int
}

// idleLanes is the planner's [share.Config.IdleLanes].
const idleLanes = 4096

// phase is how far a worker is through its life. It only moves forward.
type phase int

const (
	// phaseWorking claims and starts jobs.
	phaseWorking phase = iota
	// phaseStopping starts no jobs. It waits for the running jobs to finish, and for the
	// store to record their outcomes.
	phaseStopping
	// phaseDone makes no more exchanges.
	phaseDone
)

// Dispatcher is the state of one worker. It is not safe for concurrent use.
type Dispatcher struct {
	config Config
	queues []*queue
	byName map[string]*queue
	active []*queue // those that have jobs or may have: see poll.go

	phase     phase
	drain     drainStage
	suspended bool // see Suspend
	knowsKeys bool // SetOnlyKey has been called; until then the reserve is only a precaution

	// A slot that is not free is either planned for the next claim, or belongs to a job
	// that is solo, announcing, startable or running.
	planner      *share.Planner
	plannedSlots int
	offers       []share.Offer // reused by Next

	// The jobs, by stage. Prefetched jobs are in their queues, and settled jobs in the outbox.
	solo       solo
	announcing []*Job
	startable  []*Job
	running    []*Job

	// These are totals over the prefetch buffers of all queues.
	prefetchedJobs  int
	prefetchedBytes int

	called      []*queue  // those that have calls: see shared.go
	lateHintsAt time.Time // when to follow the hints that have been deferred; zero if there are none

	outbox    outbox
	lease     lease
	budget    budget
	ceiling   ceiling
	polls     polls
	gatherer  gatherer
	mute      mute
	manyKinds manyKinds
	batches   batches
}

// New returns the dispatcher of a worker that has yet to call its store.
func New(config Config) *Dispatcher {
	d := &Dispatcher{
		config:   config,
		byName:   map[string]*queue{},
		planner:  share.New(share.Config{Slots: config.Worker.Concurrency, Reserve: config.Reserve, IdleLanes: idleLanes}),
		lease:    lease{id: config.NewLease()},
		budget:   budget{baseTTL: config.Lease},
		gatherer: gatherer{slots: config.Worker.Concurrency},
		batches:  batches{ending: map[*Job]struct{}{}},
	}
	for _, name := range config.Worker.Queues {
		q := &queue{name: name, share: d.planner.AddQueue()}
		if len(config.Batches) > 0 {
			q.runLength = max(1, config.Runs[name])
		}
		d.queues = append(d.queues, q)
		d.byName[name] = q
		d.markStale(q)
	}
	return d
}

// Hint tells the dispatcher that a queue may have changed. It reports whether the
// dispatcher did not know that already, in which case the owner should call Plan.
func (d *Dispatcher) Hint(queue string, now time.Time) bool {
	q := d.byName[queue]
	if q == nil {
		return false
	}
	if now.Sub(q.hintedAt) >= repeatWithin {
		q.hintedAt = now
		d.gatherer.recordHint(now)
	}
	if hadLateHints := !d.lateHintsAt.IsZero(); d.deferHint(q, now) {
		return !hadLateHints
	}
	wasStale := q.stale
	d.markStale(q)
	return !wasStale
}

// Suspend suspends or resumes the worker. A suspended worker claims no jobs and gives
// out no slots, but goes on renewing its lease.
func (d *Dispatcher) Suspend(suspended bool) { d.suspended = suspended }

// TakeSeenKeys is [share.Planner.TakeSeenKeys].
func (d *Dispatcher) TakeSeenKeys() []string { return d.planner.TakeSeenKeys() }

// SetOnlyKey is [share.Planner.SetOnlyKey].
func (d *Dispatcher) SetOnlyKey(key *string) {
	d.planner.SetOnlyKey(key)
	d.knowsKeys = true
}

// ForgetOnlyKey brings the reserve back as a precaution, until SetOnlyKey is called again.
func (d *Dispatcher) ForgetOnlyKey() {
	d.planner.SetOnlyKey(nil)
	d.knowsKeys = false
}

// Stop releases every job that is not running, and starts no more. The dispatcher is
// done once the running jobs have finished and the store has their outcomes.
func (d *Dispatcher) Stop() {
	if d.phase == phaseWorking {
		d.phase = phaseStopping
	}
	d.releaseUnstarted(anyJob)
}

// Interrupt stops every running job with [ErrShutdown].
func (d *Dispatcher) Interrupt() {
	for _, j := range d.running {
		j.Stop(ErrShutdown)
	}
}

// Running returns the jobs that Next has returned and Finish has not ended. The caller
// owns the slice.
func (d *Dispatcher) Running() []*Job { return slices.Clone(d.running) }

// Unrecorded returns how many outcomes the store has yet to confirm.
func (d *Dispatcher) Unrecorded() int { return len(d.outbox.settled) }

// Done reports whether the worker has stopped, and has nothing more to tell the store.
func (d *Dispatcher) Done() bool { return d.phase == phaseDone }

// takesJobs reports whether the worker may claim jobs and give out slots.
func (d *Dispatcher) takesJobs() bool {
	return d.phase == phaseWorking && !d.suspended && d.connected() && d.solo.state == soloNone && !d.outbox.full()
}

// connected reports whether the worker can rely on its lease: its last exchange succeeded,
// and it does not owe the store a probe.
func (d *Dispatcher) connected() bool { return d.lease.failures == 0 && !d.budget.probing }

// readyToClose reports whether the worker is stopping and its last job has finished.
func (d *Dispatcher) readyToClose() bool { return d.phase != phaseWorking && len(d.running) == 0 }

func (d *Dispatcher) anyQueueReady() bool {
	return slices.ContainsFunc(d.active, func(q *queue) bool { return q.share.Ready() > 0 })
}

// idle reports whether the worker has no jobs that are running or waiting for a slot or the store.
func (d *Dispatcher) idle() bool {
	return d.prefetchedJobs == 0 && len(d.running) == 0 && len(d.announcing) == 0 && d.solo.state == soloNone
}
