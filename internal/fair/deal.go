package fair

import "slices"

// Unlimited is the room of a lane that is under no limit.
const Unlimited = -1

// Terms say what a deal may take.
type Terms struct {
	Jobs int
	// Room is how many jobs each lane's limits allow, which is at least one, or
	// [Unlimited]. A lane that uses it up is blocked as [Full]. nil is no limits.
	Room []int
	// Slots is how many of the first turns a lane under a limit may have.
	Slots int
	// LendAt, unless it is 0, is the time at which the jobs are lent.
	LendAt int64
}

// Deal serves or lends jobs, exactly as it would go one job at a time, and returns
// for each the index of its lane. It stops short if a lane needs a slot for its turn.
//
// lanes are the least Jobs+1 runnable lanes of the tier, or all of them, in the
// order of [Compare]. No other lane can matter, which is why a claim costs the
// same however many keys are waiting.
func (t *Tier) Deal(lanes []*Lane, terms Terms) (turns []int, needsSlot bool) {
	h := laneHeap{lanes: lanes, order: make([]int, len(lanes))}
	for i := range lanes {
		h.order[i] = i // sorted, and so a heap
	}
	room := slices.Clone(terms.Room)
	turns = make([]int, 0, min(terms.Jobs, t.Ready))
	for len(turns) < terms.Jobs && len(h.order) > 0 {
		first := h.order[0]
		limited := room != nil && room[first] != Unlimited
		if limited && len(turns) >= terms.Slots {
			return turns, true
		}
		if terms.LendAt != 0 {
			t.Lend(lanes[first], terms.LendAt)
		} else {
			t.Serve(lanes[first], h.second())
		}
		turns = append(turns, first)

		if limited {
			if room[first]--; room[first] == 0 {
				t.Block(lanes[first], Full)
			}
		}
		if !lanes[first].Runnable() {
			last := len(h.order) - 1
			h.order[0], h.order = h.order[last], h.order[:last]
		}
		h.sinkRoot()
	}
	return turns, false
}

// laneHeap is a binary heap of indexes. Unlike container/heap it can show its
// second least element, which Serve needs for every job.
type laneHeap struct {
	lanes []*Lane
	order []int
}

func (h *laneHeap) at(i int) *Lane { return h.lanes[h.order[i]] }

// second returns nil if there is only one lane.
func (h *laneHeap) second() *Lane {
	if child := h.leastChild(0); child > 0 {
		return h.at(child)
	}
	return nil
}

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
