// Package store defines the contract between weir's policy and its storage.
//
// A store does only what must be atomic. Everything else (validation, backoff,
// what an error means, how much to claim) is decided once, by the code that
// calls the store. Three rules let the contract be implemented in SQL, in a
// Redis script and over HTTP:
//
//   - Every call is atomic for each job, and does a bounded amount of work.
//   - No callback runs inside a call.
//   - The store's clock decides. A caller passes durations, never its own "now".
//
// Callers validate their arguments first, with package valid. The caller still
// owns the slices that it passes: a store neither changes nor keeps them.
//
// # Where to start
//
// [Store] lists the calls. [Request] and [Reply] are the protocol between a
// worker and a store, and transition.go is the state machine of a job. Package
// memory is the plainest correct implementation.
//
// This package also holds the rules that stores share, as functions with no I/O.
// Stores written in Go call them, and stores written in SQL or Lua restate them.
//
// # Terms
//
//   - A job has a kind, which selects its handler, and waits in a queue. Its key
//     names the tenant or resource that it belongs to.
//   - A lane is the ready jobs of one queue, priority and key, in order. Package
//     fair decides which lane goes next.
//   - A lease is a worker's registration with the store. It holds all of the
//     worker's jobs, and runs out unless it is renewed.
//   - An exchange is the one call that a worker makes. It renews the lease,
//     delivers outcomes and claims jobs. A want is the part that asks one queue for jobs.
//   - A claim gives one job to one lease, until an outcome ends the claim or the
//     lease is lost. A stall is the loss of a job that had started.
//   - A slot is a worker's capacity to run one job.
//   - A permit is a claim's share of a limit: see [Permit].
//   - A sweep is a round of upkeep: see [Swept].
//   - A record is a named, versioned value, which a swap replaces: see [Record].
//   - A tag makes the store write messages about a job to the outbox: see outbox.go.
//   - An attachment is a named value that belongs to a job: see [Attachment].
//   - A partition is a part of a store that can fail by itself: see [Partitioned].
package store
