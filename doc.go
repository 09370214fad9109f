// Package weir is a durable job queue that shares its workers fairly between
// tenants.
//
// A [Kind] names a job and the type of its arguments. Producers add jobs of
// that kind through a [Client], and a [Worker] runs them with the kind's
// [Handler]. The jobs live in a [Store], which a package under store/ opens.
//
// A job that has been added is never lost, and runs at least once. It can run
// again after a failure, a snooze, a shutdown or the death of its worker, so a
// handler must be safe to repeat.
//
// Jobs start in order of [Priority]. Within a priority each [Key] gets its
// share of the workers' time, however long the backlogs and the jobs of the other
// keys are. The jobs of one key start in the order in which they became ready.
package weir
