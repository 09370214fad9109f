// Package share divides a worker's slots among keys, over all of the worker's queues. Package
// dispatch uses it for workers in Go, and package relay for workers in other languages.
//
// It keeps two promises:
//
//   - Keys that have jobs waiting at one priority hold the slots in proportion to their weights,
//     however long their jobs take and however many queues they use.
//   - Keys whose jobs hang leave slots for the others, at any priority. See reserve.go.
//
// A [Planner] has no I/O, goroutine or clock. Its owner goes round this loop:
//
//	Queue.AppendOffers → Planner.Best → Planner.Plan       for each free slot
//	Queue.Steer → Store.Exchange                           for each queue
//	Planner.CancelPlans → Queue.Observe → Admission.Admit  for each reply
//	Hold.End                                               for each job that ends
//
// # Few keys and many
//
// Each reply lists a queue's first few lanes. If those are all that it has, each key competes for
// a slot by itself, and the want says exactly how many jobs to take from which key.
//
// A queue with more lanes has a crowd. The crowd competes as one, with the weight of all its keys,
// and the store's order decides who in it goes next. That order counts starts, so the planner
// charges each lane for the time by which its jobs differ from the usual job. See charge.go.
//
// # Files
//
//   - offer.go chooses who gets a slot, by the usage that usage.go and cost.go measure.
//   - plan.go, hold.go and holders.go count the slots, and reserve.go and admission.go bound them.
//   - queue.go, lane.go and crowd.go keep what replies have shown, and call.go what they leave out.
//   - steer.go writes wants, and miss.go keeps them from being repeated in vain.
package share
