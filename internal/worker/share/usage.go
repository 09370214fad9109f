package share

import "time"

// usage is how much of the worker a key or a crowd has.
type usage struct {
	weight  float64
	running int // the slots that its jobs hold
	planned int // the slots that wait for its jobs to be claimed

	// Its time was base, and it has since held slots for used nanoseconds, as of usedAt. Keeping
	// those apart keeps the sum of quick jobs exact, so that they start in a predictable order.
	base   float64
	used   float64
	usedAt time.Duration

	contest int // the value of Planner.contests when it last competed
}

// time returns the nanoseconds for which it has held slots, divided by its weight. Only the
// differences between such times matter.
func (u *usage) time() float64 { return u.base + u.used/u.weight }

func (u *usage) slots() int { return u.running + u.planned }

// load returns its slots for each unit of weight.
func (u *usage) load() float64 { return float64(u.slots()) / u.weight }

// nextLoad returns the load that it would have with one more slot.
func (u *usage) nextLoad() float64 { return float64(u.slots()+1) / u.weight }

// advance brings its time up to date. Call it before changing running.
func (u *usage) advance(now time.Duration) {
	u.used += float64(u.running) * float64(now-u.usedAt)
	u.usedAt = now
}

func (u *usage) setWeight(weight float64, now time.Duration) {
	if weight != u.weight {
		u.advance(now)
		u.restartAt(u.time())
		u.weight = weight
	}
}

// dropCredit makes sure that it has gained nothing from a time in which it did not compete.
func (u *usage) dropCredit(startTime float64) {
	if u.time() < startTime {
		u.restartAt(startTime)
	}
}

func (u *usage) restartAt(base float64) {
	u.base = base
	u.used = 0
}
