package fair

// Deal serves up to n jobs, exactly as n calls of [Tier.Serve] would, and
// returns for each the index of its lane.
//
// lanes are the least n+1 runnable lanes of the tier, or all of them, in the
// order of [Compare]. No other lane can matter, which is why a claim costs the
// same however many keys are waiting.
func (t *Tier) Deal(lanes []*Lane, n int) []int {
	h := laneHeap{lanes: lanes, order: make([]int, len(lanes))}
	for i := range lanes {
		h.order[i] = i // sorted, and so a heap
	}
	turns := make([]int, 0, min(n, t.Ready))
	for len(turns) < n && len(h.order) > 0 {
		first := h.order[0]
		var rival *Lane
		if child := h.leastChild(0); child > 0 {
			rival = h.at(child)
		}
		t.Serve(lanes[first], rival)
		turns = append(turns, first)

		if !lanes[first].Runnable() {
			last := len(h.order) - 1
			h.order[0], h.order = h.order[last], h.order[:last]
		}
		h.sinkRoot()
	}
	return turns
}

// laneHeap is a binary heap of indexes. Unlike container/heap it can show its
// second least element, which Serve needs for every job.
type laneHeap struct {
	lanes []*Lane
	order []int
}

func (h *laneHeap) at(i int) *Lane { return h.lanes[h.order[i]] }

// leastChild returns 0 for a leaf.
func (h *laneHeap) leastChild(i int) int {
	left, right := 2*i+1, 2*i+2
	switch {
	case left >= len(h.order):
		return 0
	case right < len(h.order) && Compare(h.at(right), h.at(left)) < 0:
		return right
	default:
		return left
	}
}

func (h *laneHeap) sinkRoot() {
	for i := 0; ; {
		child := h.leastChild(i)
		if child == 0 || Compare(h.at(i), h.at(child)) < 0 {
			return
		}
		h.order[i], h.order[child] = h.order[child], h.order[i]
		i = child
	}
}
