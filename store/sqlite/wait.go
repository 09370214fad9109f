package sqlite

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// This file moves held and parked jobs, and counts the parked ones. internal/store/wait.go has the rules.

// takeEffect does to a job what a delivery asks for.
func (t *txn) takeEffect(j *store.Job, d *store.Delivery) {
	switch {
	case d.Effect == store.Wake && j.State == store.Running:
		t.exec("wake_claim", args{"id": j.ID})
	case d.Effect == store.Wake && j.Parked:
		t.move(j, j.Wake)
	case d.Effect == store.Unhold && j.IsHeld():
		t.move(j, func(now time.Time) []store.Event { return j.Unhold(d.At, now) })
	case d.Effect == store.Reject && j.IsHeld():
		t.move(j, func(now time.Time) []store.Event { return j.Reject(d.Error, now) })
	}
}

// allKeys stands for a whole queue in weir_parked. No key can contain a tab.
const allKeys = "\t"

// parkedCount caches a row of weir_parked.
type parkedCount struct {
	jobs  int
	saved int // what the row has
}

// parked returns the count of the parked jobs of a key, or of allKeys.
func (t *txn) parked(queue, key string) *parkedCount {
	name := keyName{queue: queue, key: key}
	if count := t.parkedCounts[name]; count != nil {
		return count
	}
	count := &parkedCount{}
	t.row("get_parked", args{"queue": queue, "key": key}, &count.jobs)
	count.saved = count.jobs
	if t.parkedCounts == nil {
		t.parkedCounts = map[keyName]*parkedCount{}
	}
	t.parkedCounts[name] = count
	return count
}

// countParked counts a job that has become parked (+1), or is no longer (-1).
func (t *txn) countParked(queue, key string, delta int) {
	t.parked(queue, key).jobs += delta
	t.parked(queue, allKeys).jobs += delta
}

// unparked returns how many of the scheduled jobs of a key, or of allKeys, are in its backlog.
func (t *txn) unparked(queue, key string, scheduled int) int {
	if scheduled == 0 {
		return 0
	}
	return scheduled - t.parked(queue, key).jobs
}

// saveParkedCounts writes the counts that have changed. A count of 0 loses its row.
func (t *txn) saveParkedCounts() {
	for name, count := range t.parkedCounts {
		if count.jobs == count.saved {
			continue
		}
		named := args{"queue": name.queue, "key": name.key, "jobs": count.jobs}
		if count.jobs == 0 {
			t.exec("delete_parked", named)
		} else {
			t.exec("put_parked", named)
		}
		count.saved = count.jobs
	}
}
