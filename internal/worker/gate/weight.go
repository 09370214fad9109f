package gate

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// A store orders a queue's lanes by the weights that are set in that queue, and knows nothing of a tenant's. So the
// gate puts tenants' weights into the statuses, for the worker's planner. It also charges their lanes, so that the
// store's order follows: at weight 4 a start costs a quarter, and three quarters are refunded.

const (
	// A charge waits until it has grown to minCharge starts, since each is a write for the store.
	minCharge = 0.5
	// maxOwing bounds the lanes whose charges wait, and the keys that are known to have weights of their own.
	maxOwing = 4096
	// Hidden lanes get a charge of 0 every dropCreditEvery. See [fair.Band.Charge].
	dropCreditEvery = time.Second
)

type laneName struct {
	key      string
	priority int16
}

// ledger has the charges that the gate is to make in one queue.
type ledger struct {
	owed         map[laneName]float64 // in starts
	hasOwnWeight map[string]bool      // a weight is set for the key in this queue, and so wins
	dropCreditAt time.Time
}

// weightOf returns the weight that is in force for a key, given the one that the store has for it in the queue.
func (g *Gate) weightOf(q *queue, key string, stored fair.Weight, tenant *quota.Tenant) fair.Weight {
	if stored == fair.One {
		delete(q.hasOwnWeight, key)
		return g.view.TermsOf(tenant).Weight
	}
	if q.hasOwnWeight == nil || len(q.hasOwnWeight) >= maxOwing {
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
func (q *queue) oweForStart(claim *store.Claim, weight fair.Weight) {
	name := laneName{key: claim.Key, priority: claim.Priority}
	if _, isOwing := q.owed[name]; !isOwing && len(q.owed) >= maxOwing {
		return
	}
	if q.owed == nil {
		q.owed = map[laneName]float64{}
	}
	q.owed[name] += float64(fair.One)/float64(weight) - 1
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
			want.Charges[n] = q.takeCharge(laneName{key: c.Key, priority: c.Priority}, starts)
		}
		q.addCharges(want, now)
	}
	return nil
}

// takeCharge returns the charge for some starts and all that the lane owes.
func (q *queue) takeCharge(name laneName, starts float64) store.Charge {
	amount := (starts + q.owed[name]) * fair.PerStart
	delete(q.owed, name)
	amount = min(max(amount, -store.MaxExact), store.MaxExact)
	return store.Charge{Key: name.key, Priority: name.priority, Amount: int64(amount)}
}

// addCharges adds to a want the charges that are due, as far as it has room.
func (q *queue) addCharges(want *store.Want, now time.Time) {
	if q.hidden > 0 && len(q.lanes) > 1 && !now.Before(q.dropCreditAt) {
		q.dropCreditAt = now.Add(dropCreditEvery)
		for _, l := range q.lanes {
			isOfLane := func(c store.Charge) bool { return c.Key == l.Key && c.Priority == l.Priority }
			if l.isHidden && len(want.Charges) < store.MaxCharges && !slices.ContainsFunc(want.Charges, isOfLane) {
				want.Charges = append(want.Charges, q.takeCharge(laneName{key: l.Key, priority: l.Priority}, 0))
			}
		}
	}
	for name, starts := range q.owed {
		if len(want.Charges) == store.MaxCharges {
			return
		}
		if math.Abs(starts) >= minCharge {
			want.Charges = append(want.Charges, q.takeCharge(name, 0))
		}
	}
	if len(q.owed) >= maxOwing {
		clear(q.owed) // These are all too small to send.
	}
}
