package memory

import "time"

// Only tests call the methods in this file. They find them by a type assertion on the store.Store.

// SetClock replaces the store's clock.
func (e *engine) SetClock(clock func() time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clock = clock
}

// SkipTo gives the next job this id, so that the ids can match those of the store under test.
func (e *engine) SkipTo(id int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastID = max(e.lastID, id-1)
}

// Steps returns how many comparisons the store's sets have made. Tests use it as the cost of a call.
func (e *engine) Steps() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.comparisons
}

// CountStored counts the entries in the store's collections, so that tests can find a leak.
// Everything else that the store keeps is reachable only from these entries.
func (e *engine) CountStored() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	count := len(e.jobs) + e.ids.Len() + e.expiring.Len()
	count += len(e.queues) + e.keysToRecompute.Len() + len(e.leases)
	count += len(e.names) + e.keptNames.Len() + len(e.successors)
	count += e.records.Len() + e.timedRecords.Len()
	for _, q := range e.queues {
		count += len(q.keys) + len(q.lanes) + len(q.bands) + len(q.parkedByKey)
	}
	return count
}
