package fair

import "slices"

// Unlimited is the capacity of a lane that is under no limit.
const Unlimited = -1

// Terms say what one selection may take.
type Terms struct {
	// Jobs is the most jobs to select.
	Jobs int
	// Capacity has an element for each lane: the number of jobs that its limits allow, which
	// is at least 1, or [Unlimited]. A lane that uses up its capacity is blocked as [Full].
	// A nil Capacity means that no lane has a limit.
	Capacity []int
	// Slots is how many of the jobs can start at once. The later jobs are prefetched.
	Slots int
	// A job of a lane that is under a limit is prefetched only if it is among the first Prefetchable
	// jobs of the selection, and among the first LanePrefetchable of its lane. LanePrefetchable has an
	// element for each lane, unless Capacity is nil.
	Prefetchable     int
	LanePrefetchable []int
	// Caps has an element for each lane: the most jobs to take from it, which is at least 1, or
	// [Unlimited]. A lane that reaches its cap takes no further part in the selection, but it stays
	// runnable. A nil Caps means that no lane has a cap.
	Caps []int
	// Run is the most jobs that a lane gets in a row when it is picked. The lane pays a
	// stride for each job, so shares stay the same. 0 means 1.
	Run int
	// Whole is the number of jobs within which every run must fit. The selection stops before
	// a run that would not fit. Whole is at least Jobs, and matters only if Run is above 1.
	Whole int
}

// RunLength returns how many jobs the next lane gets in a row, given what is left of its capacity
// and its cap, and the number of jobs selected so far. It returns 0 if the run does not fit, which
// ends the selection.
func (terms Terms) RunLength(l *Lane, capacity, capLeft, selected int) int {
	if terms.Run <= 1 {
		return 1
	}
	length := min(terms.Run, l.Ready)
	if capLeft != Unlimited {
		length = min(length, capLeft)
	}
	if capacity != Unlimited {
		length = min(length, capacity, terms.Slots-selected)
	}
	if selected+length > terms.Whole {
		return 0
	}
	return min(length, terms.Jobs-selected)
}

// lacksSlot reports whether the next job of a lane that is under a limit would get no slot, and may not be prefetched.
func (terms Terms) lacksSlot(lane, capacityLeft, selected int) bool {
	if selected < terms.Slots {
		return false
	}
	selectedFromLane := terms.Capacity[lane] - capacityLeft
	return terms.Run > 1 || selected >= terms.Prefetchable || selectedFromLane >= terms.LanePrefetchable[lane]
}

// Select takes jobs from lanes, exactly as it would if it took them one at a time. For each
// job, picks has the index of its lane. The selection stops early if a run does not fit, or
// if the next job may not be prefetched and no slot is left, which needsSlot reports.
//
// lanes must be the band's first Jobs+1 runnable lanes in the order of [Compare], or all of
// them if there are fewer. No other lane can matter, which is why a claim costs the same
// however many keys are waiting. A lane whose cap is 0 must be left out, and does not count.
func (b *Band) Select(lanes []*Lane, terms Terms) (picks []int, needsSlot bool) {
	heap := newLaneHeap(lanes)
	capacities := allowances(slices.Clone(terms.Capacity))
	caps := allowances(slices.Clone(terms.Caps))
	picks = make([]int, 0, min(terms.Jobs, b.Ready))
	for len(picks) < terms.Jobs && len(heap.indexes) > 0 {
		index := heap.indexes[0]
		lane := lanes[index]
		if capacity := capacities.of(index); capacity != Unlimited && terms.lacksSlot(index, capacity, len(picks)) {
			return picks, true
		}
		length := terms.RunLength(lane, capacities.of(index), caps.of(index), len(picks))
		if length == 0 {
			break
		}

		for range length - 1 {
			b.ServeInRun(lane)
			picks = append(picks, index)
		}
		b.Serve(lane, heap.second())
		picks = append(picks, index)

		if isFull := capacities.spend(index, length); isFull {
			b.Block(lane, Full)
		}
		isCapped := caps.spend(index, length)
		if isCapped || !lane.Runnable() {
			heap.removeRoot()
		}
		heap.fixRoot()
	}
	return picks, false
}

// allowances has a number of jobs, or [Unlimited], for each lane. If it is nil, all are unlimited.
type allowances []int

func (a allowances) of(lane int) int {
	if a == nil {
		return Unlimited
	}
	return a[lane]
}

// spend takes jobs from a lane's allowance, and reports whether that has used it up.
func (a allowances) spend(lane, jobs int) (isUsedUp bool) {
	if a.of(lane) == Unlimited {
		return false
	}
	a[lane] -= jobs
	return a[lane] == 0
}

// laneHeap is a binary min-heap of indexes into lanes. Unlike container/heap, it can show
// its second element, which [Band.Serve] needs for every job.
type laneHeap struct {
	lanes   []*Lane
	indexes []int
}

// newLaneHeap takes lanes that are sorted, and so already in heap order.
func newLaneHeap(sorted []*Lane) laneHeap {
	indexes := make([]int, len(sorted))
	for i := range indexes {
		indexes[i] = i
	}
	return laneHeap{lanes: sorted, indexes: indexes}
}

func (h *laneHeap) at(node int) *Lane { return h.lanes[h.indexes[node]] }

// second returns the lane that comes after the root, or nil if there is only one lane.
func (h *laneHeap) second() *Lane {
	if child := h.leastChild(0); child > 0 {
		return h.at(child)
	}
	return nil
}

// leastChild returns the child of a node that comes first, or 0 if the node is a leaf.
func (h *laneHeap) leastChild(node int) int {
	left := 2*node + 1
	right := left + 1
	switch {
	case left >= len(h.indexes):
		return 0
	case right < len(h.indexes) && Compare(h.at(right), h.at(left)) < 0:
		return right
	default:
		return left
	}
}

// removeRoot puts the last lane in the place of the first. The caller must then call fixRoot.
func (h *laneHeap) removeRoot() {
	last := len(h.indexes) - 1
	h.indexes[0] = h.indexes[last]
	h.indexes = h.indexes[:last]
}

// fixRoot restores the heap after its root has changed.
func (h *laneHeap) fixRoot() {
	node := 0
	for {
		child := h.leastChild(node)
		if child == 0 || Compare(h.at(node), h.at(child)) < 0 {
			return
		}
		h.indexes[node], h.indexes[child] = h.indexes[child], h.indexes[node]
		node = child
	}
}
