package gate

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
)

// Gate makes the exchanges of one worker. It is not safe for concurrent use.
type Gate struct {
	settings *quota.Cache
	running  func() []Job
	view     *quota.View
	snoozes  snoozes

	lease        int64
	lastReply    int64 // the number of the latest exchange that has gone through
	permitNumber int64
	needsReset   bool // the store may not agree with what the gate believes the lease to hold
	needsRecount bool // the running jobs may count against other limits than the gate believes

	holdings map[store.ClaimRef]holding
	counters map[scope]*counter
	listed   []*counter // see permits.go
	forgetAt time.Time

	queues map[string]*queue
	hiding []*queue           // those that have hidden lanes
	debts  map[laneName]*debt // see weight.go
	served int                // counts the claims of listed lanes

	rules []rule // reused by calls of appendRules
}

// New returns the gate of a worker, which may have been making its exchanges through another. Exchange
// calls running to learn which jobs the worker runs or may yet start, when it takes over and when the settings change.
func New(settings *quota.Cache, running func() []Job) *Gate {
	g := &Gate{settings: settings, running: running, view: settings.Latest()}
	g.snoozes.until = map[string]time.Time{}
	g.forgetLease()
	return g
}

func (g *Gate) forgetLease() {
	*g = Gate{
		settings:     g.settings,
		view:         g.view,
		snoozes:      g.snoozes,
		running:      g.running,
		needsRecount: true,
		holdings:     map[store.ClaimRef]holding{},
		counters:     map[scope]*counter{},
		queues:       map[string]*queue{},
		debts:        map[laneName]*debt{},
	}
}

// IsActive reports whether the store has any settings for the gate to enforce. If it has none, there is no need
// to call End or Calls.
func (g *Gate) IsActive() bool { return g.view.Version != 0 }

// Job is a job that has been claimed through a gate.
type Job struct {
	store.ClaimRef
	Key   string
	Costs map[string]int64
	// Meta can stand in for Costs in a running job. The gate then parses it only if it must.
	Meta []byte
}

// SetRunning replaces the function that was given to New.
func (g *Gate) SetRunning(running func() []Job) { g.running = running }

// Continues reports whether the gate has made the exchange with a number, and none since.
func (g *Gate) Continues(number int64) bool { return g.lastReply == number && !g.needsReset }

// Ending is the end of a job's run.
type Ending struct {
	Job
	// Corrected has what the job has really cost in some limits, if its handler has said so.
	Corrected map[string]int64
	// SnoozedLimit, unless it is empty, is to be snoozed for Snooze.
	SnoozedLimit string
	Snooze       time.Duration
}

// End frees the permits of a job that has run. The gate also does so when an exchange has the job's outcome, so End
// is needed only for a job that has none or has more to say. But it lets Calls pass the permits on at once.
func (g *Gate) End(e *Ending, now time.Time) {
	g.free(e.ClaimRef, true, now)
	if e.SnoozedLimit != "" {
		g.snoozes.until[e.SnoozedLimit] = latest(g.snoozes.until[e.SnoozedLimit], now.Add(e.Snooze))
	}
	if len(e.Corrected) == 0 {
		return
	}

	stated := job{queue: e.Queue, key: e.Key, costs: e.Costs, tenant: &quota.Tenant{}}
	for _, r := range g.appendRules(nil, &stated) {
		cost, isCorrected := e.Corrected[r.scope.limit]
		if !isCorrected || r.scope.limit == "" || r.limits.Rate.Count <= 0 {
			continue
		}
		c := g.counter(r.scope)
		c.bucket.setRate(r.limits.Rate)
		difference := c.bucket.timeOf(cost) - c.bucket.timeOf(r.tokens)
		c.bucket.adjust = min(c.bucket.adjust+difference, longestDebt)
		g.list(c)
		if c.shares != nil {
			c.shares.correct(e.Key, difference)
		}
	}
}

// Result is the result of an exchange through a gate.
type Result struct {
	// Reply has only the claims that may start, and its statuses leave out the held lanes.
	Reply *store.Reply
	// Refused has the outcomes of the other claims. The worker must send them promptly.
	Refused []store.Outcome
	// Recalls says that a limit has been snoozed or changed, so the worker must release its prefetched jobs.
	Recalls bool
	// SnoozeErr says why a handler's snooze of a limit has not been stored. Only this worker keeps to it so far.
	SnoozeErr error
}

// Exchange is [store.Store.Exchange] within the limits. After an error the worker must go on as if no reply had come.
func (g *Gate) Exchange(ctx context.Context, s store.Store, req *store.Request) (Result, error) {
	g.begin(req)
	ctx = store.Apart(ctx)
	snoozeErr := g.storeSnoozes(ctx, req.Close)
	result, err := g.exchange(ctx, s, req)
	if err != nil {
		g.needsReset = true
		return Result{}, err
	}
	if !result.Reply.LeaseLost {
		g.lastReply = req.Number
	}
	result.SnoozeErr = snoozeErr
	result.Recalls = result.Recalls || snoozeErr != nil
	return result, nil
}

func (g *Gate) begin(req *store.Request) {
	g.lease = req.Lease
	g.needsReset = g.needsReset || req.LastReply != g.lastReply
	g.permitNumber = max(g.permitNumber, req.Number*numbersPerExchange)
	if len(g.holdings) == 0 {
		return
	}
	now := time.Now()
	for i := range req.Outcomes {
		g.free(req.Outcomes[i].ClaimRef, req.Outcomes[i].Verdict != store.Release, now)
	}
}

func (g *Gate) exchange(ctx context.Context, s store.Store, req *store.Request) (Result, error) {
	sent := *req
	sent.Record = quota.StampName
	if g.IsActive() {
		sent.Wants = slices.Clone(req.Wants)
		if err := g.steer(ctx, s, sent.Wants); err != nil {
			return Result{}, err
		}
	}
	reply, err := s.Exchange(ctx, &sent)
	if err != nil {
		return Result{}, err
	}
	result := Result{Reply: reply}
	if reply.LeaseLost {
		g.forgetLease()
		return result, nil
	}
	if req.Close {
		g.close(ctx, s)
		return result, nil
	}

	result.Recalls, err = g.follow(ctx, reply.RecordVersion)
	if err != nil {
		return Result{}, err
	}
	if !g.IsActive() && len(g.counters) == 0 {
		g.needsReset = false
		return result, nil
	}
	g.needsReset = g.needsReset || reply.Gap
	if err := g.recount(ctx); err != nil {
		return Result{}, err
	}
	result.Refused, err = g.admit(ctx, s, &sent, reply)
	if err != nil {
		return Result{}, err
	}
	g.forgetIdleCounters(time.Now())
	if err := g.settle(ctx, s); err != nil {
		g.freeClaims(req.Number, reply)
		return Result{}, err
	}
	return result, nil
}

// freeClaims undoes the admission of claims that the worker will not receive.
func (g *Gate) freeClaims(token int64, reply *store.Reply) {
	now := time.Now()
	for _, status := range reply.Queues {
		for i := range status.Claims {
			g.free(store.ClaimRef{ID: status.Claims[i].ID, Queue: status.Claims[i].Queue, Token: token}, false, now)
		}
	}
}

// close gives up all that a lease holds, once it has ended. If that fails, a sweep does it.
func (g *Gate) close(ctx context.Context, s store.Store) {
	if !g.IsActive() {
		return
	}
	for ref := range g.holdings {
		g.free(ref, true, time.Now())
	}
	g.needsReset = true
	_ = g.settle(ctx, s)
}

// follow brings the settings up to a version. It reports whether they differ in more than their tenants.
func (g *Gate) follow(ctx context.Context, version int64) (differs bool, err error) {
	if version == g.view.Version {
		return false, nil
	}
	view, err := g.settings.At(ctx, version)
	if err != nil {
		return false, err
	}
	lanes := g.hiddenLanes()
	keys := make([]string, len(lanes))
	for i, l := range lanes {
		keys[i] = l.Key
	}
	tenants, err := view.Tenants(ctx, keys)
	if err != nil {
		return false, err
	}

	differs = view.DiffersBeyondTenants(g.view)
	g.view = view
	g.needsRecount = true
	for i, l := range lanes {
		l.tenant = tenants[i]
		l.demands = g.demandsOf(l.nextJob())
	}
	return differs, nil
}
