package redis

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// packWant packs a want, without its queue, into the argument that lua/lib/want.lua reads.
func packWant(want *store.Want) []byte {
	numbers := [...]int64{
		int64(want.Run),
		int64(want.Count),
		int64(want.Slots),
		int64(want.Bytes),
		want.Ahead.Microseconds(),
		int64(want.SlotBytes),
	}
	b := make([]byte, 0, len(numbers)*numberSize+1)
	for _, n := range numbers {
		b = appendPacked(b, min(max(0, n), maxNumber), numberSize)
	}
	b = appendPacked(b, int64(want.Peek), 1)
	return appendSteering(b, &want.Steering)
}

// readStatus reads one of the answers that answer_wants in lua/lib/want.lua returns.
func (p *partition) readStatus(answer any, slots int, now time.Time) (status store.Status) {
	if running, isIdle := answer.(int64); isIdle {
		return store.Status{Running: int(running)}
	}
	fields, _ := answer.([]any)
	r := reply(fields)
	status.Ready = r.int()
	status.Behind = r.int()
	status.Priority = int16(r.int())
	status.Running = r.int()
	if dueAt := r.time(); !dueAt.IsZero() {
		status.Scheduled = true
		status.DueIn = max(0, dueAt.Sub(now))
	}

	status.Throttle(r.int64(), now.UnixMicro())
	status.TookPermits = r.bool()
	status.NeedsSlot = r.bool()
	status.Spacing = r.micros()
	weights := r.list()
	lanes := r.list()
	blocks := r.list()

	claimCount := r.int()
	status.Claims = p.readClaims(r[:claimCount], r[claimCount:], slots, now)
	readWeights(&status, weights)
	readLanes(&status, lanes)
	readBlocks(&status, blocks, now.UnixMicro())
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
