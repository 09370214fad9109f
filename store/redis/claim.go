package redis

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// readStatus reads what answer_want in lua/lib/claim.lua returns.
func (p *partition) readStatus(r reply, want store.Want, now time.Time) (status store.Status) {
	status.Ready = r.int()
	status.Priority = int16(r.int())
	status.Running = r.int()
	if dueAt := r.time(); !dueAt.IsZero() {
		status.Scheduled = true
		status.DueIn = max(0, dueAt.Sub(now))
	}

	order := r.list()
	jobs := r.list()
	status.Claims = p.readClaims(order, jobs, want.Slots, now)

	status.Throttle(r.int64(), now.UnixMicro())
	status.TookPermits = r.bool()
	status.NeedsSlot = r.bool()
	status.Spacing = r.micros()
	readWeights(&status, r.list())
	readLanes(&status, r.list())
	readBlocks(&status, r.list(), now.UnixMicro())
	return status
}

// readClaims returns the claimed jobs in fair order. order has their numbers in that order, and jobs has the jobs
// themselves, sorted by number.
func (p *partition) readClaims(order, jobs reply, slots int, now time.Time) []store.Claim {
	numbers := make([]int64, len(order))
	for i := range numbers {
		numbers[i] = order.int64()
	}
	sorted := slices.Sorted(slices.Values(numbers))

	claims := make([]store.Claim, len(numbers))
	for i, number := range numbers {
		at, _ := slices.BinarySearch(sorted, number)
		job := store.Job{ID: p.id(number)}
		switch found := jobs[at].(type) {
		case string: // A usual job is sent as its body alone.
			readBody(&job, packed(found), "")
			job.RunAt = job.CreatedAt
		case []any:
			job = p.readJob(found)
		}
		claims[i] = job.Claim(now)
		claims[i].Started = i < slots && !claims[i].Alone()
	}
	return claims
}

// readBlocks reads how long limits hold back a queue and its keys.
func readBlocks(status *store.Status, r reply, now int64) {
	status.BlockQueue(r.int64(), now)
	for len(r) > 0 {
		key := r.list()
		name := key.text()
		blockedUntil := key.int64()
		hasReady := key.bool()
		status.BlockKey(name, blockedUntil, hasReady, now)
	}
}
