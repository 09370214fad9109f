package weirprom

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/store"
)

// collectSlots adds the slots that the keys hold now. The counters learn of a run only
// when it ends, so this is what shows a key whose jobs hang.
func (c *Collector) collectSlots(ctx context.Context, gauge gaugeFunc) error {
	held := map[keyID]float64{}
	err := activity.EachRunning(ctx, c.store, nil, func(job *store.Job) {
		if !job.StartedAt.IsZero() {
			held[keyID{queue: job.Queue, key: job.Key}]++
		}
	})
	if err != nil {
		return err
	}

	largestFirst := func(a, b keyID) int { return cmp.Or(cmp.Compare(held[b], held[a]), a.compare(b)) }
	named := 0
	others := map[string]float64{}
	for _, id := range slices.SortedFunc(maps.Keys(held), largestFirst) {
		if named < c.config.MaxKeys && c.mayNameKeysOf(id.queue) {
			gauge(c.keySlots, held[id], id.labels()...)
			named++
		} else {
			others[id.queue] += held[id]
		}
	}
	for queue, slots := range others {
		gauge(c.keySlots, slots, otherLabels(queue)...)
	}
	return nil
}
