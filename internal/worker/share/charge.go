package share

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// A store orders a queue's lanes by their starts. A start pays for a job of the usual cost, and the worker
// settles the difference: it charges the lane for a costlier job, and refunds it for a cheaper one. So the
// store's order follows time, over all workers. A queue whose jobs are all alike needs no charges.
//
// Amounts here are in starts, and costs in nanoseconds.

const (
	// usualJobs is about how many recent jobs the usual cost reflects.
	usualJobs = 256
	// A lane's charge waits until it has grown to minCharge, since each is a write for the store.
	minCharge = 0.5
	// In a large crowd nearly every job would be worth a write. There a charge below largeCharge
	// waits for a batch, which has the largest batchCharges and goes once in batchStarts starts.
	// At most maxWaitingCharges are kept for later batches.
	largeCharge       = 4
	batchCharges      = 8
	batchStarts       = 128
	maxWaitingCharges = 1024
	// Jobs that are taking long are charged as they run, at most every chargeRunningEvery.
	chargeRunningEvery = 100 * time.Millisecond
	// Lanes that are being skipped get a charge of 0 every dropCreditEvery. See [fair.Band.Charge].
	dropCreditEvery = time.Second
	// A key's spread is counted again after spreadLasts.
	spreadLasts = 50 * time.Millisecond
	// A lane in a crowd is taken to be waiting until it has missed its turn missedTurns times.
	missedTurns = 4
)

// ledger has a queue's charges.
type ledger struct {
	usualCost float64
	ended     int // how many jobs have ended, up to usualJobs
	starts    int // how many jobs have started
	due       []*Lane
	waiting   []*Lane // those whose charges wait for a batch
	batchAt   int     // the value of starts at which the next batch goes

	chargeRunningAt time.Duration
	dropCreditAt    time.Duration
}

// account has a lane's charges.
type account struct {
	owed        float64
	isDue       bool    // the lane is in ledger.due
	awaitsBatch bool    // the lane is in ledger.waiting
	lastCost    float64 // of its latest job
	// expectedBy is the value of ledger.starts by which the lane will have started another job, if it has any.
	expectedBy int
}

// spread is the number of queues in which a key waits. A job's cost is its time multiplied by that number,
// as if the key's weight were divided among those queues.
type spread struct {
	queues   int
	priority int16
	until    time.Duration
}

// spread returns the spread of the lane's key. It is 1 if the key has no rival in the lane's queue.
func (l *Lane) spread(now time.Duration) int {
	k := l.key
	if len(k.lanes) == 1 || !l.hasRival() {
		return 1
	}
	if now >= k.spread.until || k.spread.priority != l.priority {
		k.spread = spread{priority: l.priority, until: now + spreadLasts}
		for _, other := range k.lanes {
			if other.priority == l.priority && (other == l || other.isWaiting()) {
				k.spread.queues++
			}
		}
	}
	return k.spread.queues
}

// isWaiting reports whether the lane is known or likely to have jobs in the store.
func (l *Lane) isWaiting() bool {
	q := l.queue
	return !q.wasBlocked && (l.listed || (q.hasUnlisted && q.starts < l.expectedBy))
}

// hasRival reports whether other lanes are waiting in the lane's queue.
func (l *Lane) hasRival() bool {
	q := l.queue
	return q.hasUnlisted || len(q.listed) > 1 || (len(q.listed) == 1 && !l.listed)
}

// unit returns the cost that one start pays for. Near minCost it is exactly that, so that very quick jobs
// are not all refunded a little because one of them was held up.
func (g *ledger) unit() float64 {
	if g.usualCost < float64(2*minCost) {
		return float64(minCost)
	}
	return g.usualCost
}

func (q *Queue) countStart(h *Hold) {
	l := h.lane
	q.starts++
	if h.inCrowd {
		round := q.crowd.weight / l.key.weight
		rounds := max(float64(h.spread), l.lastCost/q.unit())
		l.expectedBy = q.starts + int(missedTurns*round*rounds)
	}
}

func (q *Queue) countEnd(h *Hold, counted time.Duration) {
	cost := float64(counted) * float64(h.spread)
	h.lane.lastCost = cost
	q.ended = min(q.ended+1, usualJobs)
	q.learnCost(cost)
	h.lane.owe((cost-h.charged)/q.unit() - 1)
}

// learnCost moves the usual cost towards a job's. It is a geometric mean, which stays near the quick jobs of a mix.
// A refund comes too late to keep a slot, so a key whose starts paid for much longer jobs would get too little.
func (g *ledger) learnCost(cost float64) {
	if g.usualCost == 0 {
		g.usualCost = cost
	}
	if cost != g.usualCost {
		g.usualCost *= math.Pow(cost/g.usualCost, 1/float64(g.ended))
	}
}

// owe adds to the lane's next charge. Time is free while no other lane waits for it.
func (l *Lane) owe(amount float64) {
	if l.queue.shareJobs || !l.hasRival() {
		return
	}
	l.owed += amount
	switch size := math.Abs(l.owed); {
	case size < minCharge:
	case size >= largeCharge || !l.queue.hasLargeCrowd:
		l.makeDue()
	case !l.awaitsBatch:
		l.awaitsBatch = true
		l.queue.waiting = append(l.queue.waiting, l)
	}
}

// makeBatchDue makes the largest of the waiting charges due.
func (g *ledger) makeBatchDue() {
	g.batchAt = g.starts + batchStarts
	slices.SortFunc(g.waiting, func(a, b *Lane) int { return cmp.Compare(math.Abs(b.owed), math.Abs(a.owed)) })
	kept := g.waiting[:0]
	for i, l := range g.waiting {
		isWorthwhile := math.Abs(l.owed) >= minCharge
		l.awaitsBatch = isWorthwhile && batchCharges <= i && i < maxWaitingCharges
		if l.awaitsBatch {
			kept = append(kept, l)
		} else if isWorthwhile && i < batchCharges {
			l.makeDue()
		}
	}
	clear(g.waiting[len(kept):])
	g.waiting = kept
}

func (l *Lane) makeDue() {
	if !l.isDue {
		l.isDue = true
		l.queue.due = append(l.queue.due, l)
	}
}

// takeCharges returns the charges to send now. If the exchange fails they are lost, which costs only accuracy.
func (q *Queue) takeCharges(steering *store.Steering, now time.Duration) (charges []store.Charge) {
	if now >= q.chargeRunningAt && q.ended > 0 {
		q.chargeRunningAt = now + chargeRunningEvery
		q.chargeRunningJobs(now)
	}
	if q.starts >= q.batchAt {
		q.makeBatchDue()
	}
	if now >= q.dropCreditAt && len(q.listed) > 1 {
		q.dropCreditAt = now + dropCreditEvery
		for _, l := range q.listed {
			if steering.Skips(l.key.name) {
				l.makeDue()
			}
		}
	}

	count := min(len(q.due), store.MaxCharges)
	for _, l := range q.due[:count] {
		amount := min(l.owed*fair.PerStart, store.MaxExact)
		charges = append(charges, store.Charge{Key: l.key.name, Priority: l.priority, Amount: int64(amount)})
		l.owed = 0
		l.isDue = false
	}
	q.due = q.due[count:]
	return charges
}

// chargeRunningJobs charges for the jobs that have already cost twice the usual. Otherwise a key
// with long jobs would go on being served until the first of them had ended.
func (q *Queue) chargeRunningJobs(now time.Duration) {
	unit := q.unit()
	for _, h := range q.holds {
		cost := float64(now-h.since) * float64(h.spread)
		if now-h.since > maxHiccup && cost >= 2*unit && cost-h.charged >= unit {
			h.lane.owe((cost - h.charged) / unit)
			h.charged = cost
		}
	}
}
