// Package dispatch makes a worker's decisions: which job gets a free slot, how
// much to claim and from where, what to release, and when to call the store.
//
// A [Dispatcher] is a state machine with no I/O, goroutine or clock. Its owner
// supplies those, and runs two loops over it under one lock:
//
//	Next → run the handler → Finish            for each job
//	Plan → Store.Exchange → Receive or Fail    one exchange at a time
//
// # The life of a job
//
// A job enters the worker in a reply, and leaves it when a later reply confirms
// its outcome. In between it is in one of these stages:
//
//	Stage       Has a slot  Waits for                          Then becomes
//	prefetched  no          a free slot                        running, announcing or solo
//	solo        yes         the other jobs to end              announcing
//	announcing  yes         the store to record its start      startable
//	startable   yes         a call of Next                     running
//	running     yes         a call of Finish                   settled
//	settled     no          the store to record its outcome
//
// A job that is claimed for a free slot begins as startable, because the store
// records its start with the claim. Any other job begins as prefetched. A job that
// is not running yet can be released: it becomes settled, with an outcome that
// returns it to its place in the store.
//
// # Files
//
//   - slot.go gives out slots to the jobs that queue.go offers. Package share chooses among those.
//   - plan.go and want.go build a request, and reply.go applies the answer.
//   - stream.go, gather.go and mute.go make a steady trickle of jobs cheap.
//   - yield.go does that for a slow trickle, and poll.go for idle queues.
//   - manykinds.go keeps batches large when very many queues have backlogs.
//   - prefetch.go sizes the buffer of jobs that are claimed before they have slots,
//     line.go keeps them in order, and overdue.go releases them if they wait too long.
//   - limit.go keeps that buffer from using up a concurrency limit.
//   - shared.go follows package gate, which enforces the limits that span queues.
//   - outbox.go and report.go keep updates until the store has confirmed them.
//   - lease.go numbers exchanges, and budget.go fits them to a slow link.
//   - solo.go, ceiling.go and batch.go cover jobs that must run alone, a worker
//     that is short of resources, and handlers that take batches.
package dispatch
