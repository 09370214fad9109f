package gate

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

const (
	// A want can name only so many keys. So a queue hides at most maxHidden lanes for their own keys' limits, of which
	// at most maxPaused are of paused tenants. The jobs of further keys are claimed and refused: see admit.go.
	maxHidden = 48
	maxPaused = 16

	// relistEvery is how often the worker is to ask about a queue that has held lanes.
	relistEvery = time.Second
	// A queue's lanes are not called for restAfterMiss after a want has brought nothing.
	restAfterMiss = 5 * time.Millisecond
)

// queue is what the gate knows about one of the worker's queues.
type queue struct {
	name    string
	running map[string]int // by key, the worker's jobs that count against a limit

	// These fields come from the latest status.
	lanes       []*lane
	hidden      int         // how many of the lanes are hidden
	crowdWeight fair.Weight // the total weight of the waiting keys if some are not listed, and otherwise 0
	isBlocked   bool        // the queue's own limits let no job start
	isClogged   bool        // see findClog
	restsUntil  time.Time

	called int    // how many jobs the latest calls were for
	budget budget // see turn.go

	costs map[string]int64 // those of its latest job
	ledger
}

// lane is a lane that the latest status has listed. Its weight is the one that is in force.
type lane struct {
	store.LaneStatus
	queue      *queue
	tenant     *quota.Tenant
	costs      map[string]int64 // a guess at those of its next job
	lastServed int              // the value of Gate.served when it last had a job claimed
	seenAt     time.Time        // when it was last known to have jobs
	isHidden   bool
	isBehind   bool // its key has more urgent jobs, which the store would hand out in its place
	isUnlisted bool // the status leaves it out: see takeBack and keepVanished

	// These fields are for a lane that is held. See turn.go.
	demands []demand
	most    int
	turns   int
	share   *laneShare
}

func (g *Gate) queue(name string) *queue {
	q := g.queues[name]
	if q == nil {
		q = &queue{name: name, running: map[string]int{}}
		g.queues[name] = q
	}
	return q
}

func (l *lane) nextJob() *job {
	return &job{queue: l.queue.name, key: l.Key, costs: l.costs, tenant: l.tenant}
}

// mayHaveTurn reports whether a job of the lane could be claimed, if its limits had room.
func (l *lane) mayHaveTurn() bool { return l.Ready > 0 && !l.isBehind && !l.tenant.Paused }

func (l *lane) waitsFor(other *lane) bool {
	return other.Priority < l.Priority && other.Ready > 0 && other.Key == l.Key
}

func findLane(lanes []*lane, key string, priority int16) *lane {
	at := slices.IndexFunc(lanes, func(l *lane) bool { return l.Key == key && l.Priority == priority })
	if at < 0 {
		return nil
	}
	return lanes[at]
}

// hiddenLanes returns the hidden lanes of all queues.
func (g *Gate) hiddenLanes() (lanes []*lane) {
	for _, q := range g.hiding {
		for _, l := range q.lanes {
			if l.isHidden {
				lanes = append(lanes, l)
			}
		}
	}
	return lanes
}

// holdsQueue reports whether all of a queue's lanes are held, listed or not.
func (g *Gate) holdsQueue(q *queue, now time.Time) bool {
	isTight := func(name string) bool {
		return g.isTight(scope{limit: name, isTotal: true}, now) && g.view.Limits[name].Total.Slows()
	}
	return now.Before(g.snoozedUntil(q.name)) || (!q.isClogged && slices.ContainsFunc(g.view.Uses[q.name], isTight))
}

// findClog notes whether all listed lanes are closed, while there are others. Holding the whole queue could then keep
// those from ever being listed. So the closed lanes that cannot be hidden are claimed, refused and blocked.
func (g *Gate) findClog(q *queue, now time.Time) {
	q.isClogged = q.crowdWeight > 0 && !slices.ContainsFunc(q.lanes, func(l *lane) bool { return !g.isClosed(l, now) })
}

// isClosed reports whether a lane's tenant is paused, or a limit that counts only its key is tight.
func (g *Gate) isClosed(l *lane, now time.Time) bool {
	g.rules = g.appendRules(g.rules[:0], l.nextJob())
	return l.tenant.Paused || slices.ContainsFunc(g.rules, func(r rule) bool {
		return !r.scope.isTotal && g.isTight(r.scope, now)
	})
}

func (g *Gate) isTight(s scope, now time.Time) bool {
	c := g.counters[s]
	return c != nil && c.isTight(now)
}

// holdsLane reports whether a lane's tenant is paused, or one of its limits is tight.
func (g *Gate) holdsLane(l *lane, now time.Time) bool {
	g.rules = g.appendRules(g.rules[:0], l.nextJob())
	return l.tenant.Paused || slices.ContainsFunc(g.rules, func(r rule) bool { return g.isTight(r.scope, now) })
}

// relist replaces a queue's lanes with those of a status whose weights are in force.
func (q *queue) relist(want *store.Want, status *store.Status, tenants map[string]*quota.Tenant, now time.Time) {
	previous := q.lanes
	q.lanes = make([]*lane, len(status.Lanes))
	for i, listed := range status.Lanes {
		l := &lane{LaneStatus: listed, queue: q, tenant: tenants[listed.Key], costs: q.costs, seenAt: now}
		if old := findLane(previous, l.Key, l.Priority); old != nil {
			l.costs = old.costs
			l.lastServed = old.lastServed
		}
		q.lanes[i] = l
	}
	q.crowdWeight = 0
	if len(status.Lanes) > 0 && status.MayHaveMoreLanes(&want.Steering) {
		q.crowdWeight = status.BandWeight
	}
	if (status.Running > 0 || status.Throttled) && q.crowdWeight == 0 {
		q.keepVanished(previous, status.Throttled, now)
	}
	q.isBlocked = status.Ready == 0 && len(status.Lanes) > 0
	if want.Count > 0 && len(status.Claims) == 0 {
		q.restsUntil = now.Add(restAfterMiss)
	}
}

// keepVanished keeps the hidden lanes that are no longer listed for a while, with no jobs. Such a lane may be gone only
// because another worker has claimed its job, and is about to hand that back. Workers that forgot the lane would
// claim and refuse the job in turn, without end. Or the lane may be waiting for its key's rate in the queue, which
// each refused claim would use up again.
func (q *queue) keepVanished(previous []*lane, isThrottled bool, now time.Time) {
	for _, l := range previous {
		isOfKey := func(listed *lane) bool { return listed.Key == l.Key }
		mayReturn := isThrottled || now.Sub(l.seenAt) < tightFor
		if l.isHidden && mayReturn && len(q.lanes) < maxHidden && !slices.ContainsFunc(q.lanes, isOfKey) {
			l.Ready = 0
			l.isUnlisted = true
			q.lanes = append(q.lanes, l)
		}
	}
}

// takeBack counts a refused job as ready. If its lane had no other, the status has not listed that.
func (q *queue) takeBack(claim *store.Claim, c *candidate, weight fair.Weight, now time.Time) {
	l := findLane(q.lanes, claim.Key, claim.Priority)
	if l == nil {
		listed := store.LaneStatus{Key: claim.Key, Priority: claim.Priority, Weight: weight}
		l = &lane{LaneStatus: listed, queue: q, tenant: c.tenant, costs: c.costs, isUnlisted: true}
		q.lanes = append(q.lanes, l)
	}
	if l.isUnlisted {
		l.Ready++
		l.seenAt = now
	}
}

// hide decides which of a queue's lanes are hidden, and takes them out of its status.
func (g *Gate) hide(q *queue, status *store.Status, now time.Time) {
	g.findClog(q, now)
	hidesAll := g.holdsQueue(q, now)
	wasHiding := q.hidden > 0
	q.hidden = 0
	paused := 0
	for _, l := range q.lanes {
		l.isBehind = slices.ContainsFunc(q.lanes, l.waitsFor)
		hasRoom := q.hidden < maxHidden && (!l.tenant.Paused || paused < maxPaused)
		l.isHidden = hidesAll || (hasRoom && g.holdsLane(l, now))
		if !l.isHidden {
			continue
		}
		l.demands = g.demandsOf(l.nextJob())
		q.hidden++
		if l.tenant.Paused {
			paused++
		}
	}

	switch {
	case q.hidden > 0 && !wasHiding:
		g.hiding = append(g.hiding, q)
	case q.hidden == 0 && wasHiding:
		g.hiding = slices.DeleteFunc(g.hiding, func(other *queue) bool { return other == q })
	}
	if q.hidden > 0 {
		q.rewrite(status, q.crowdWeight > 0 && !hidesAll)
	}
	if q.hidden > paused || (hidesAll && q.crowdWeight > 0) { // A drain waits for these jobs, but not for paused ones.
		throttle(status, relistEvery)
	}
}

// rewrite makes a status describe the queue as it would be without its hidden lanes.
func (q *queue) rewrite(status *store.Status, hasUnlisted bool) {
	if len(status.Lanes) == 0 {
		return
	}
	lastPriority := status.Lanes[len(status.Lanes)-1].Priority
	status.Lanes = status.Lanes[:0]
	var visibleWeight fair.Weight // at the priority of the last visible lane
	ready := 0                    // at the priority of the first
	for _, l := range q.lanes {
		if l.isUnlisted {
			continue
		}
		if l.isHidden {
			status.Behind += l.Ready
			if l.Priority == lastPriority {
				status.BandWeight -= l.Weight
			}
			continue
		}
		if n := len(status.Lanes); n > 0 && status.Lanes[n-1].Priority != l.Priority {
			visibleWeight = 0
		}
		visibleWeight += l.Weight
		status.Lanes = append(status.Lanes, l.LaneStatus)
		if l.Priority == status.Lanes[0].Priority {
			ready += l.Ready
		}
	}

	priority := lastPriority
	if len(status.Lanes) > 0 {
		priority = status.Lanes[0].Priority
	}
	switch {
	case !hasUnlisted:
		status.BandWeight = visibleWeight
	case priority == lastPriority:
		ready = max(ready, status.Ready-q.hiddenReady(priority), 1)
	}
	if !q.isBlocked {
		status.Ready = ready
		status.Priority = priority
	}
}

func (q *queue) hiddenReady(priority int16) (jobs int) {
	for _, l := range q.lanes {
		if l.isHidden && !l.isUnlisted && l.Priority == priority {
			jobs += l.Ready
		}
	}
	return jobs
}

// throttle says in a status that jobs are waiting, and that the worker is to ask again within some time.
func throttle(status *store.Status, within time.Duration) {
	if !status.Throttled || within < status.OpensIn {
		status.Throttled = true
		status.OpensIn = within
	}
}
