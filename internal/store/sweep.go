package store

import "time"

// SweepRequest asks for a round of upkeep.
type SweepRequest struct {
	// Interval keeps the total rate of sweeps from growing with the fleet: the
	// call does nothing if anyone finished a sweep less than this long ago.
	Interval time.Duration
	// Prunes says that the caller acts on [Swept.Finished]. A server ignores sweeps
	// without it, or they would use up the Interval and keep out the callers that prune.
	Prunes bool
	// Brief leaves out the steps that visit every queue: it describes no finished jobs,
	// and forgets no lane or queue.
	Brief bool `cbor:",omitempty"`
}

// Swept says what a sweep did. A sweep, in this order and in bounded batches:
//
//  1. ends overdue leases, and takes back their jobs ([Job.Abandon]) in order of id,
//     and frees the semaphores of all leases that have ended;
//  2. expires waiting jobs whose time is up;
//  3. recomputes the keys whose [Key.RecomputeAt] has come;
//  4. describes the sets of finished jobs, which the caller is to prune;
//  5. forgets lanes that are empty and out of debt, names that are no longer
//     kept, and queues that have neither jobs nor settings.
//
// If the store has had no exchange or sweep from anyone for a while, then it was down
// or the machine was asleep, and no worker is to blame. So after such a silence of more
// than a third of a lease's length, the lease gets its full length again. If more
// silences follow before the lease is renewed, each adds only the time by which it
// exceeds that third. Otherwise, if workers each lived only a few seconds, a dead
// worker's lease would never end.
//
// No lease lasts for more than its length from now: a sweep cuts short a lease that was
// renewed while the clock was fast.
type Swept struct {
	Stalled []Job // the jobs that stalled, as [Job.Brief] returns them; some may now be failed or cancelled
	Expired []Job // the jobs that expired, as [Job.Brief] returns them
	More    bool  // the sweep is not finished, so call again

	// Finished is in no order. The calls of one sweep describe each set at least once.
	Finished []FinishedStats

	// SetBack is how far the store's clock has gone back since the last sweep or exchange,
	// if that is more than [ClockTolerance]. Only the first sweep after the step reports it.
	SetBack time.Duration
}

// ClockTolerance is the largest step back of a store's clock that needs no repair.
const ClockTolerance = time.Second

// SetBackBy returns [Swept.SetBack] for a store whose clock once read latest.
func SetBackBy(latest, now time.Time) time.Duration {
	if step := latest.Sub(now); step > ClockTolerance {
		return step
	}
	return 0
}

// MaxSweep is the most jobs that one call of [Store.Sweep] takes back, and the most that it expires.
const MaxSweep = 1000
