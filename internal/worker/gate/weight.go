package gate

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// A store orders a queue's lanes by the weights that are set in that queue, and knows nothing of a tenant's. So the
// gate puts tenants' weights into the statuses, for the worker's planner. It also charges their lanes, so that the
// store's order follows: at weight 4 a start costs a quarter, and three quarters are refunded.
//
// Each charge is a write for the store, and breaks up the runs of consecutive jobs that make its work cheap. So
// when quick jobs of many keys pass, a lane's charges first add up. None is lost by waiting, so the shares still hold.

const (
	// A charge waits until it has grown to minCharge starts.
	minCharge = 0.5
	// If over maxSmallCharges lanes have reached that since the previous want, theirs wait until they reach largeCharge.
	maxSmallCharges = 32
	largeCharge     = 4
	// maxDebts bounds the lanes whose charges wait. Beyond it, the gate forgets them all.
	maxDebts = 1 << 17
	// maxOwnWeights bounds the keys of a queue that are known to have weights of their own.
	maxOwnWeights = 4096
	// Hidden lanes get a charge of 0 every dropCreditEvery. See [fair.Band.Charge].
	dropCreditEvery = time.Second
)

type laneName struct {
	queue    *queue
	key      string
	priority int16
}

// debt is what a lane has yet to be charged. It is 0 once it has been taken out of Gate.debts.
type debt struct {
	laneName
	starts float64 // negative for a refund
}

// ledger has the charges that the gate is to make in one queue.
type ledger struct {
	small        []*debt         // those that have reached minCharge since the previous want, or one too many of them
	large        []*debt         // those that have reached largeCharge, in that order
	hasOwnWeight map[string]bool // a weight is set for the key in this queue, and so wins
	dropCreditAt time.Time
}

// weightOf returns the weight that is in force for a key, given the one that the store has for it in the queue.
func (g *Gate) weightOf(q *queue, key string, stored fair.Weight, tenant *quota.Tenant) fair.Weight {
	if stored == fair.One {
		delete(q.hasOwnWeight, key)
		return g.view.TermsOf(tenant).Weight
	}
	if q.hasOwnWeight == nil || len(q.hasOwnWeight) >= maxOwnWeights {
		q.hasOwnWeight = map[string]bool{}
	}
	q.hasOwnWeight[key] = true
	return stored
}

// reweighLanes puts the weights that are in force into a status's lanes.
func (g *Gate) reweighLanes(q *queue, status *store.Status, tenants map[string]*quota.Tenant) {
	var stored, inForce fair.Weight // of the listed lanes of the last band
	for i := range status.Lanes {
		l := &status.Lanes[i]
		weight := g.weightOf(q, l.Key, l.Weight, tenants[l.Key])
		if l.Priority == status.Lanes[len(status.Lanes)-1].Priority {
			stored += l.Weight
			inForce += weight
		}
		l.Weight = weight
	}
	if stored != inForce { // The lanes that are not listed are taken to be like those that are.
		unlisted := float64(status.BandWeight-stored) * float64(inForce) / float64(stored)
		status.BandWeight = inForce + fair.Weight(unlisted)
	}
}

// oweForStart notes the charge for a job whose key has a tenant's weight.
func (g *Gate) oweForStart(q *queue, claim *store.Claim, weight fair.Weight) {
	name := laneName{queue: q, key: claim.Key, priority: claim.Priority}
	d := g.debts[name]
	if d == nil {
		if len(g.debts) == maxDebts {
			g.forgetDebts()
		}
		name.key = strings.Clone(name.key) // It could keep a whole reply alive.
		d = &debt{laneName: name}
		g.debts[name] = d
	}
	wasLarge := math.Abs(d.starts) >= largeCharge
	d.starts += float64(fair.One)/float64(weight) - 1

	switch size := math.Abs(d.starts); {
	case wasLarge || size < minCharge:
	case size >= largeCharge:
		q.large = append(q.large, d)
	case len(q.small) <= maxSmallCharges && !slices.Contains(q.small, d):
		q.small = append(q.small, d)
	}
}

func (g *Gate) forgetDebts() {
	clear(g.debts)
	for _, q := range g.queues {
		q.small = nil
		q.large = nil
	}
}

// charge scales the wants' charges by their tenants' weights, and adds the gate's own.
func (g *Gate) charge(ctx context.Context, wants []store.Want, now time.Time) error {
	for i := range wants {
		want := &wants[i]
		q := g.queue(want.Queue)
		keys := make([]string, len(want.Charges))
		for n, c := range want.Charges {
			keys[n] = c.Key
		}
		tenants, err := g.view.Tenants(ctx, keys)
		if err != nil {
			return err
		}
		want.Charges = slices.Clone(want.Charges)
		for n, c := range want.Charges {
			starts := float64(c.Amount) / fair.PerStart
			if !q.hasOwnWeight[c.Key] {
				starts *= float64(fair.One) / float64(g.view.TermsOf(tenants[n]).Weight)
			}
			want.Charges[n] = g.takeCharge(laneName{queue: q, key: c.Key, priority: c.Priority}, starts)
		}
		g.dropCredit(q, want, now)
		g.addCharges(q, want)
	}
	return nil
}

// takeCharge returns the charge for some starts and all that the lane owes.
func (g *Gate) takeCharge(name laneName, starts float64) store.Charge {
	if d := g.debts[name]; d != nil {
		starts += d.starts
		d.starts = 0
		delete(g.debts, name)
	}
	amount := min(max(starts*fair.PerStart, -store.MaxExact), store.MaxExact)
	return store.Charge{Key: name.key, Priority: name.priority, Amount: int64(amount)}
}

// dropCredit adds to a want a charge for each hidden lane, if that is due.
func (g *Gate) dropCredit(q *queue, want *store.Want, now time.Time) {
	if q.hidden == 0 || len(q.lanes) <= 1 || now.Before(q.dropCreditAt) {
		return
	}
	q.dropCreditAt = now.Add(dropCreditEvery)
	for _, l := range q.lanes {
		isOfLane := func(c store.Charge) bool { return c.Key == l.Key && c.Priority == l.Priority }
		if l.isHidden && len(want.Charges) < store.MaxCharges && !slices.ContainsFunc(want.Charges, isOfLane) {
			want.Charges = append(want.Charges, g.takeCharge(laneName{queue: q, key: l.Key, priority: l.Priority}, 0))
		}
	}
}

// addCharges adds to a want the charges that are due, as far as it has room.
func (g *Gate) addCharges(q *queue, want *store.Want) {
	add := func(debts []*debt) (left []*debt) {
		for ; len(debts) > 0 && len(want.Charges) < store.MaxCharges; debts = debts[1:] {
			if debts[0].starts != 0 {
				want.Charges = append(want.Charges, g.takeCharge(debts[0].laneName, 0))
			}
		}
		return debts
	}
	q.large = add(q.large)
	if len(q.small) <= maxSmallCharges {
		add(q.small)
	}
	q.small = q.small[:0]
}
