package redis

import (
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// skipCap is the packed cap of a key that is skipped.
const skipCap = -1

// appendSteering appends what Steer.unpack in lua/lib/steer.lua reads, which is nothing if the steering only peeks.
// A script unpacks it only if the queue has ready jobs.
func appendSteering(b []byte, s *store.Steering) []byte {
	keyCount := len(s.Skip) + len(s.Caps)
	if keyCount == 0 && len(s.Charges) == 0 {
		return b
	}
	b = appendPacked(b, int64(keyCount), 1)
	for _, key := range s.Skip {
		b = appendName(b, key)
		b = appendPacked(b, skipCap, countSize)
	}
	for _, c := range s.Caps {
		b = appendName(b, c.Key)
		b = appendPacked(b, int64(c.Jobs), countSize)
	}
	for _, charge := range s.Charges {
		b = appendPacked(b, int64(charge.Priority)+priorityBias, prioritySize)
		b = appendName(b, charge.Key)
		b = appendPacked(b, charge.Amount, numberSize)
	}
	return b
}

// readWeights reads a list of keys, each followed by its weight. It keeps only the keys that status has claims of.
func readWeights(status *store.Status, r reply) {
	if len(r) == 0 {
		return
	}
	weights := make(map[string]fair.Weight, len(r)/2)
	for len(r) > 0 {
		key := r.text()
		weights[key] = fair.Weight(r.int64())
	}
	for i := range status.Claims {
		key := status.Claims[i].Key
		if weight, found := weights[key]; found {
			status.SetWeight(key, weight)
		}
	}
}

// readLanes reads what Steer.list_lanes in lua/lib/steer.lua returns.
func readLanes(status *store.Status, r reply) {
	status.ShareJobs = r.bool()
	status.BandWeight = fair.Weight(r.int64())
	for len(r) > 0 {
		fields := r.packed()
		var lane store.LaneStatus
		lane.Weight = fair.Weight(fields.number())
		lane.Ready = int(fields.number())
		lane.Priority = int16(fields.uint(prioritySize) - priorityBias)
		lane.Key = string(fields)
		status.Lanes = append(status.Lanes, lane)
	}
}
