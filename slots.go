package weir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/store"
)

// maxHolders is how many keys [Slots] names.
const maxHolders = 3

// Slots says who holds the slots of the live workers that serve a job's queue, over all the queues
// of those workers. It counts the jobs whose starts the store knows of, so it can miss very quick
// ones. Through a server, it counts only the jobs of the queues that the token reaches.
type Slots struct {
	Total int `json:"total"`
	Held  int `json:"held"` // by all keys
	Own   int `json:"own"`  // by the job's own key
	// Keys has the few keys that hold the most, the largest first.
	Keys []KeySlots `json:"keys"`
}

// KeySlots is how many slots one key holds.
type KeySlots struct {
	Key  string `json:"key"`
	Held int    `json:"held"`
}

// slotReasons says who holds the slots that a due job waits for, given the live workers of its queue.
func (c *Client) slotReasons(ctx context.Context, job *JobInfo, workers []WorkerInfo) ([]Reason, error) {
	count := newSlotCount(job.Key, workers)
	if err := activity.EachRunning(ctx, c.store, count.queues, count.add); err != nil {
		return nil, err
	}
	slots := count.slots()
	if slots.Held == 0 {
		return nil, nil
	}

	var holders []string
	for _, k := range slots.Keys {
		holders = append(holders, fmt.Sprintf("key %q holds %d", k.Key, k.Held))
	}
	if rest := slots.Held - heldBy(slots.Keys); rest > 0 {
		holders = append(holders, fmt.Sprintf("other keys hold %d", rest))
	}
	text := fmt.Sprintf("of its workers' %d slots, %s", slots.Total, strings.Join(holders, ", "))
	if slots.Total == 1 {
		text = fmt.Sprintf("key %q holds its worker's only slot", slots.Keys[0].Key)
	}
	reasons := []Reason{{Cause: CauseSlots, Text: text, Slots: slots}}

	if count.suggestsReserve() {
		text := fmt.Sprintf("its key holds %d of its workers' %d slots, and the free ones are probably reserved "+
			"for other keys", slots.Own, slots.Total)
		reasons = append(reasons, Reason{Cause: CauseReserve, Text: text})
	}
	return reasons, nil
}

func heldBy(keys []KeySlots) (held int) {
	for _, k := range keys {
		held += k.Held
	}
	return held
}

// slotCount counts the running jobs of some workers, on behalf of one waiting key.
type slotCount struct {
	key     string
	queues  []string                // those of all the workers, sorted
	workers map[string]*workerSlots // by name
	byKey   map[string]int          // the jobs that have started
}

// workerSlots describes the workers that have one name. A running job does not say which of them has it.
type workerSlots struct {
	total         int
	claimed       int // the jobs that they run or have prefetched, of any queue
	ownStarted    int // the waiting key's jobs that have started
	ownPrefetched int // its other claimed jobs, which may be waiting for the same reason
}

func newSlotCount(key string, workers []WorkerInfo) *slotCount {
	count := &slotCount{key: key, workers: map[string]*workerSlots{}, byKey: map[string]int{}}
	queues := map[string]bool{}
	for _, w := range workers {
		if count.workers[w.Name] == nil {
			count.workers[w.Name] = &workerSlots{}
		}
		count.workers[w.Name].total += w.Concurrency
		count.workers[w.Name].claimed += w.Held
		for _, queue := range w.Queues {
			queues[queue] = true
		}
	}
	count.queues = slices.Sorted(maps.Keys(queues))
	return count
}

func (c *slotCount) add(job *store.Job) {
	w := c.workers[job.Worker]
	if w == nil {
		return
	}
	started := !job.StartedAt.IsZero()
	if started {
		c.byKey[job.Key]++
	}
	switch {
	case job.Key == c.key && started:
		w.ownStarted++
	case job.Key == c.key:
		w.ownPrefetched++
	}
}

func (c *slotCount) slots() *Slots {
	keys := make([]KeySlots, 0, len(c.byKey))
	for key, held := range c.byKey {
		keys = append(keys, KeySlots{Key: key, Held: held})
	}
	slices.SortFunc(keys, func(a, b KeySlots) int {
		return cmp.Or(cmp.Compare(b.Held, a.Held), cmp.Compare(a.Key, b.Key))
	})
	slots := &Slots{Held: heldBy(keys), Own: c.byKey[c.key], Keys: slices.Clone(keys[:min(len(keys), maxHolders)])}
	for _, w := range c.workers {
		slots.Total += w.total
	}
	return slots
}

// suggestsReserve reports whether some slots are free, but only on workers where the waiting key
// holds at least as many. A store is not told a worker's reserve, so this is the evidence for one.
func (c *slotCount) suggestsReserve() bool {
	anyFree := false
	for _, w := range c.workers {
		free := w.total - (w.claimed - w.ownPrefetched)
		if free > w.ownStarted {
			return false
		}
		anyFree = anyFree || free > 0
	}
	return anyFree
}
