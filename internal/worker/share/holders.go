package share

import "sort"

// Planner.holders is sorted by slots. A key gains or loses one slot at a time, so a single swap with
// the first or last of its equals keeps that order.

// takeSlot counts one more slot for a key. counter is its running or its planned.
func (p *Planner) takeSlot(k *key, counter *int) {
	slots := k.slots()
	if slots == 0 {
		k.holderIndex = len(p.holders)
		p.holders = append(p.holders, k)
		p.holdersWeight += k.exactWeight
		p.waitingEmptyHanded -= min(k.listedLanes, 1)
	} else {
		firstEqual := sort.Search(k.holderIndex, func(i int) bool { return p.holders[i].slots() == slots })
		p.swapHolders(k.holderIndex, firstEqual)
	}
	*counter++
	p.busy++
}

// returnSlot undoes takeSlot.
func (p *Planner) returnSlot(k *key, counter *int) {
	slots := k.slots()
	lastEqual := sort.Search(len(p.holders), func(i int) bool { return p.holders[i].slots() < slots }) - 1
	p.swapHolders(k.holderIndex, lastEqual)
	if slots == 1 {
		p.holders = p.holders[:lastEqual]
		p.holdersWeight -= k.exactWeight
		p.waitingEmptyHanded += min(k.listedLanes, 1)
	}
	*counter--
	p.busy--
}

func (p *Planner) swapHolders(i, j int) {
	p.holders[i], p.holders[j] = p.holders[j], p.holders[i]
	p.holders[i].holderIndex = i
	p.holders[j].holderIndex = j
}
