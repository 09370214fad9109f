package share

// minCost is the least time, in seconds, that a job counts for. So very quick jobs are shared by
// their number, which is what they cost the store, and need no charges.
const minCost = 0.005

// usage is how much of the worker a key or a crowd has. Times are those of [Planner.seconds].
type usage struct {
	weight  float64
	running int // the slots that its jobs hold
	planned int // the slots that wait for its jobs to be claimed

	// time is the seconds for which it has held slots, divided by its weight. Only the
	// differences between such times matter. It is up to date as of timeAt.
	time   float64
	timeAt float64

	contest int // the value of Planner.contests when it last competed
}

func (u *usage) slots() int { return u.running + u.planned }

// load returns its slots for each unit of weight.
func (u *usage) load() float64 { return float64(u.slots()) / u.weight }

// nextLoad returns the load that it would have with one more slot.
func (u *usage) nextLoad() float64 { return float64(u.slots()+1) / u.weight }

// advance brings time up to date. Call it before changing running or weight.
func (u *usage) advance(now float64) {
	if u.running > 0 {
		u.time += float64(u.running) * (now - u.timeAt) / u.weight
	}
	u.timeAt = now
}

// dropCredit makes sure that it has gained nothing from a time in which it did not compete.
func (u *usage) dropCredit(startTime float64) { u.time = max(u.time, startTime) }
