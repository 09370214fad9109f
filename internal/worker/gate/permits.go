package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/store"
)

// numbersPerExchange is how many numbers of permit requests belong to each exchange. So a gate that takes over a
// lease from another begins with a higher number than that one has used.
const numbersPerExchange = 4

// need is what the next jobs want of a counter.
type need struct {
	isListed bool // the counter is in Gate.listed
	mustAsk  bool // the store is to hear of the semaphore even if nothing has changed

	permits int
	tokens  int
	largest time.Duration // the greatest amount among those tokens
}

// list notes that a counter may have something to settle with the store, and returns its need.
func (g *Gate) list(c *counter) *need {
	if !c.need.isListed {
		c.need.isListed = true
		g.listed = append(g.listed, c)
	}
	return &c.need
}

// addNeeds adds what some equal jobs take to the needs of their counters.
func (g *Gate) addNeeds(demands []demand, jobs int) {
	for _, d := range demands {
		n := g.list(d.counter)
		n.permits += jobs * d.permits
		if d.amount > 0 {
			n.tokens += jobs
			n.largest = max(n.largest, d.amount)
		}
	}
}

// batch is the asks for the store, with the counter of each.
type batch struct {
	request    store.PermitRequest
	semaphores []*counter
	buckets    []*counter
}

// acquire asks the store for the needs that the worker cannot cover, and then clears all needs. If it
// makes a call and givesBack is set, it also gives back all that is not needed.
func (g *Gate) acquire(ctx context.Context, s store.Store, givesBack bool) error {
	now := time.Now()
	isCovered := !g.needsReset
	for _, c := range g.listed {
		n := &c.need
		isCovered = isCovered && c.semaphore.covers(n.permits, now) && c.bucket.covers(n.tokens, n.largest)
	}
	if isCovered {
		g.clearNeeds()
		return nil
	}
	return g.askForListed(ctx, s, givesBack)
}

// settle gives back all that no job is using, and pays what the worker owes.
func (g *Gate) settle(ctx context.Context, s store.Store) error {
	if err := g.askForListed(ctx, s, true); err != nil {
		return err
	}
	for _, c := range g.listed {
		c.need = need{}
	}
	clear(g.listed)
	g.listed = g.listed[:0]
	return nil
}

func (g *Gate) clearNeeds() {
	for _, c := range g.listed {
		c.need = need{isListed: true, mustAsk: c.need.mustAsk}
	}
}

func (g *Gate) askForListed(ctx context.Context, s store.Store, givesBack bool) error {
	defer g.clearNeeds()
	b := batch{request: store.PermitRequest{Reset: g.needsReset}}
	if g.needsReset {
		for _, c := range g.counters {
			c.semaphore.held = 0
			c.semaphore.waits = false
			g.list(c)
		}
	}
	now := time.Now()
	for _, c := range g.listed {
		b.add(c, givesBack, now)
		if max(len(b.semaphores), len(b.buckets)) < store.MaxAsks {
			continue
		}
		if err := g.send(ctx, s, &b); err != nil {
			return err
		}
		b = batch{}
	}
	return g.send(ctx, s, &b)
}

// add adds a counter's asks, if it has any.
func (b *batch) add(c *counter, givesBack bool, now time.Time) {
	n := &c.need
	sem := &c.semaphore
	hasSurplus := givesBack && sem.held > sem.used+n.permits
	if n.mustAsk || hasSurplus || sem.held < sem.used || !sem.covers(n.permits, now) {
		n.mustAsk = false
		b.request.Semaphores = append(b.request.Semaphores, sem.ask(c.name, n.permits, now))
		b.semaphores = append(b.semaphores, c)
	}
	isUnsettled := givesBack && n.tokens == 0 && !c.bucket.isSettled()
	if isUnsettled || !c.bucket.covers(n.tokens, n.largest) {
		b.request.Buckets = append(b.request.Buckets, c.bucket.ask(c.name, n.tokens, n.largest))
		b.buckets = append(b.buckets, c)
	}
}

func (g *Gate) send(ctx context.Context, s store.Store, b *batch) error {
	req := &b.request
	if len(req.Semaphores) == 0 && len(req.Buckets) == 0 && !req.Reset {
		return nil
	}
	g.permitNumber++
	req.Lease = g.lease
	req.Number = g.permitNumber
	reply, err := s.Permits(ctx, req)
	if err != nil {
		return fmt.Errorf("ask for permits: %w", err)
	}
	g.needsReset = false

	now := time.Now()
	for i, c := range b.semaphores {
		c.semaphore.receive(&req.Semaphores[i], reply.Semaphores[i], now)
		if c.semaphore.waits {
			c.deny(now)
		}
	}
	for i, c := range b.buckets {
		c.bucket.receive(&req.Buckets[i], reply.Buckets[i], now)
		if c.bucket.tokens < req.Buckets[i].Count {
			c.deny(now)
		}
	}
	return nil
}

// deny makes the counter tight until tightFor after a time.
func (c *counter) deny(at time.Time) {
	if until := at.Add(tightFor); until.After(c.deniedUntil) {
		c.deniedUntil = until
	}
}
