// Package gate keeps a worker within the limits that span queues: those of tenants, and named limits. Package
// quota has their settings. Workers in Go and the relay both make their exchanges through a [Gate].
//
// A store knows nothing of these limits. It has semaphores and token buckets, which are found by name. The gate
// takes from those for each job that an exchange has claimed, and the job is handed back if that is denied. So a
// limit that is far from binding costs one more call of the store for each exchange, however many jobs that has.
//
// # Held lanes
//
// Claiming jobs only to hand them back would be wasteful. So once a limit is tight, the gate holds the lanes that
// count against it:
//
//   - It hides them from the statuses, so that the worker plans no slots for them.
//   - When the limit is likely to have room, [Gate.Calls] names the lanes whose turn it is, and the worker
//     plans slots for those as it does for any job.
//   - It takes their permits before the exchange, and steers the wants so that they claim no more than that.
//
// A worker keeps no spare permit from one exchange to the next.
//
// # Files
//
//   - gate.go has the steps of an exchange, and admit.go the one that judges its claims.
//   - holding.go counts the worker's jobs against their limits.
//   - counter.go says what a job takes of each limit. semaphore.go and bucket.go are the two kinds of limit, and
//     permits.go calls the store for them.
//   - lane.go hides lanes, turn.go chooses among them, share.go measures their shares, and steer.go writes wants.
//   - weight.go gives effect to tenants' weights, and snooze.go to handlers' snoozes of limits.
//   - usage.go reads how much of a limit is in use.
package gate
