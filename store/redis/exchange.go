package redis

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/weir/weir/internal/store"
)

// Exchange calls every partition that has one of the worker's queues, because each keeps a lease of its own. If one
// partition fails, the whole exchange fails, and the next exchange hands back what the others have claimed.
func (e *engine) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	updates := req.Steps(int64(len(e.partitions)))
	partitions := e.partitionsOf(req)
	reply := &store.Reply{Queues: make([]store.Status, len(req.Wants))}
	parts, err := inEach(partitions, func(p *partition) (store.Reply, error) {
		return p.exchangeWithinMemory(ctx, req, updates, reply.Queues)
	})
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		reply.LeaseLost = reply.LeaseLost || part.LeaseLost
		reply.Gap = reply.Gap || part.Gap
		reply.Stops = append(reply.Stops, part.Stops...)
		reply.Occupied = append(reply.Occupied, part.Occupied...)
	}
	if req.Close || reply.LeaseLost {
		e.leases.Delete(req.Lease)
	}
	if reply.LeaseLost {
		closeLostLease(ctx, partitions, req)
		return &store.Reply{LeaseLost: true}, nil
	}
	slices.Sort(reply.Stops)
	slices.Sort(reply.Occupied)
	reply.Surveyed = req.Survey

	if reply.Gap {
		held, err := inEach(partitions, func(p *partition) ([]store.ClaimRef, error) {
			return p.heldClaims(ctx, req)
		})
		if err != nil {
			return nil, err
		}
		reply.Held = slices.Concat(held...)
		slices.SortFunc(reply.Held, func(a, b store.ClaimRef) int { return cmp.Compare(a.ID, b.ID) })
	}
	return reply, nil
}

// partitionsOf returns the partitions that a lease is in, which its first request decides.
func (e *engine) partitionsOf(req *store.Request) []*partition {
	if len(e.partitions) == 1 {
		return e.partitions
	}
	if req.Worker != nil {
		partitions, _ := byPartition(req.Worker.Queues, e.ofQueue)
		e.leases.Store(req.Lease, partitions)
	}
	if known, ok := e.leases.Load(req.Lease); ok {
		return known.([]*partition)
	}
	return e.partitions // The lease is unknown, and each partition will reply that it is lost.
}

// closeLostLease closes a lease in all its partitions after one of them has lost it. That also hands back what req
// has just claimed in the others. A failure is ignored, since the lease then runs out.
func closeLostLease(ctx context.Context, partitions []*partition, req *store.Request) {
	if len(partitions) <= 1 {
		return
	}
	closing := &store.Request{
		Lease:     req.Lease,
		TTL:       req.TTL,
		Number:    req.Number + 1,
		LastReply: req.LastReply,
		Close:     true,
	}
	_, _ = inEach(partitions, func(p *partition) (store.Reply, error) { return p.exchange(ctx, closing, nil, nil) })
}

// One script takes updates up to maxUpdateCost. An update costs updateCost, and 1 more for each further job that
// succeeds together with its first.
const (
	maxUpdateCost = 3000
	updateCost    = 30
)

// exchange makes p's part of a request. It writes the answers to p's wants into statuses, which runs parallel to
// req.Wants.
func (p *partition) exchange(
	ctx context.Context, req *store.Request, updates []store.Step, statuses []store.Status,
) (store.Reply, error) {
	c := p.callWithUpdates(req, updates)
	wantCountAt := c.reserve()
	var wantIndexes []int
	for i, want := range req.Wants {
		if p.ofQueue(want.Queue) == p {
			wantIndexes = append(wantIndexes, i)
			c.add(want.Queue, want.Count, want.Slots, want.Bytes, want.Ahead.Microseconds(), want.SlotBytes, want.Run)
			c.add(packSteering(&want.Steering))
		}
	}
	c.args[wantCountAt] = len(wantIndexes)

	r, err := p.run(ctx, c)
	if err != nil {
		return store.Reply{}, err
	}
	if len(r) == 0 {
		return store.Reply{LeaseLost: true}, nil
	}
	now := r.time()
	previousNumber := r.int64()
	stops := p.appendIDs(nil, r.list())
	answers := r.list()
	for _, i := range wantIndexes {
		statuses[i] = p.readStatus(answers.list(), req.Wants[i], now)
	}
	var occupied []string
	for names := r.list(); len(names) > 0; {
		occupied = append(occupied, names.text())
	}
	return store.Reply{Gap: previousNumber != req.LastReply, Stops: stops, Occupied: occupied}, nil
}

// callWithUpdates returns a call of lua/exchange.lua that has p's updates, and lacks only its wants. Updates that
// would make the script too long are put in earlier calls.
func (p *partition) callWithUpdates(req *store.Request, updates []store.Step) *call {
	var earlier []*call
	var batch []store.Step
	cost := 0
	for _, update := range updates {
		if p.ofQueue(update.Queue) != p {
			continue
		}
		if cost >= maxUpdateCost {
			const wantCount = 0
			earlier = append(earlier, p.exchangeCall(req, batch, true).add(wantCount))
			batch = batch[:0]
			cost = 0
		}
		batch = append(batch, update)
		cost += updateCost + int(p.number(update.LastID)-p.number(update.ID))
	}
	c := p.exchangeCall(req, batch, false)
	c.earlier = earlier
	return c
}

// exchangeCall returns a single call of lua/exchange.lua that lacks only its wants.
func (p *partition) exchangeCall(req *store.Request, updates []store.Step, onlyUpdates bool) *call {
	var workerName string
	var workerJSON []byte
	if w := req.Worker; w != nil {
		workerName = w.Name
		// Numbers and text always encode.
		workerJSON, _ = json.Marshal(workerRecord{Queues: w.Queues, Concurrency: w.Concurrency, Format: w.Format})
	}
	closesLease := req.Close && !onlyUpdates
	c := p.call("exchange", req.Lease, req.Number, req.LastReply, onlyUpdates, req.TTL.Microseconds(), closesLease)
	c.add(req.Survey && !onlyUpdates, workerName, workerJSON, len(updates))
	for i := range updates {
		update := &updates[i]
		c.add(update.Verb, update.Queue, p.packUpdate(update), update.Data, update.Checkpoint)
	}
	return c
}

// packUpdate packs the numbers of an update into one argument.
func (p *partition) packUpdate(update *store.Step) []byte {
	numbers := [...]int64{
		update.Token,
		p.number(update.ID),
		p.number(update.LastID),
		update.Took.Microseconds(),
		update.Delay.Microseconds(),
	}
	b := make([]byte, 0, len(numbers)*numberSize)
	for _, n := range numbers {
		b = appendPacked(b, max(0, n), numberSize)
	}
	return b
}

// heldClaims returns the claims that the lease has in p from before req.
func (p *partition) heldClaims(ctx context.Context, req *store.Request) ([]store.ClaimRef, error) {
	r, err := p.run(ctx, p.call("held_claims", req.Lease))
	if err != nil {
		return nil, err
	}
	var held []store.ClaimRef
	for spans := r.list(); len(spans) > 0; {
		span := spans.list()
		token := span.int64()
		queue := span.text()
		first := span.int64()
		last := span.int64()
		if token >= req.Number {
			continue
		}
		for number := first; number <= last; number++ {
			held = append(held, store.ClaimRef{ID: p.id(number), Queue: queue, Token: token})
		}
	}
	return held, nil
}
