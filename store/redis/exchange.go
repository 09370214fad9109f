package redis

import (
	"bytes"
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
	if req.Record != "" && !slices.Contains(partitions, e.home()) {
		version, err := e.recentVersion(ctx, req.Record)
		if err != nil {
			return nil, err
		}
		reply.RecordVersion = version
	}
	parts, err := inEach(partitions, func(p *partition) (store.Reply, error) {
		return p.exchangeWithinMemory(ctx, req, updates, reply.Queues)
	})
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		reply.LeaseLost = reply.LeaseLost || part.LeaseLost
		reply.Gap = reply.Gap || part.Gap
		reply.Posted = reply.Posted || part.Posted
		reply.RecordVersion = max(reply.RecordVersion, part.RecordVersion)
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
// succeeds together with its first. Each attachment costs attachmentCost more.
const (
	maxUpdateCost  = 3000
	updateCost     = 30
	attachmentCost = 5
)

// exchange makes p's part of a request. It writes the answers to p's wants into statuses, which runs parallel to
// req.Wants.
func (p *partition) exchange(
	ctx context.Context, req *store.Request, updates []store.Step, statuses []store.Status,
) (store.Reply, error) {
	var wantIndexes []int
	for i := range req.Wants {
		if p.ofQueue(req.Wants[i].Queue) == p {
			wantIndexes = append(wantIndexes, i)
		}
	}
	earlier, lastUpdates := p.splitUpdates(req, updates)
	c := p.exchangeCall(req, lastUpdates, wantIndexes, false)
	c.earlier = earlier

	r, err := p.run(ctx, c)
	if err != nil {
		return store.Reply{}, err
	}
	if len(r) == 0 {
		return store.Reply{LeaseLost: true}, nil
	}
	posted := r.bool()
	for _, earlierCall := range earlier {
		earlierReply := earlierCall.earlierReply()
		posted = posted || earlierReply.bool()
	}
	now := r.time()
	previousNumber := r.int64()
	stops := p.appendIDs(nil, r.list())
	answers := r.list()
	for _, i := range wantIndexes {
		statuses[i] = p.readStatus(answers.next(), req.Wants[i].Slots, now)
	}
	part := store.Reply{Gap: previousNumber != req.LastReply, Stops: stops, RecordVersion: r.int64(), Posted: posted}
	for names := r.list(); len(names) > 0; {
		part.Occupied = append(part.Occupied, names.text())
	}
	return part, nil
}

// splitUpdates returns p's updates for the call that has the wants. Updates that would make that script too long are
// put in earlier calls.
func (p *partition) splitUpdates(req *store.Request, updates []store.Step) (earlier []*call, batch []store.Step) {
	cost := 0
	for _, update := range updates {
		if p.ofQueue(update.Queue) != p {
			continue
		}
		if cost >= maxUpdateCost {
			earlier = append(earlier, p.exchangeCall(req, batch, nil, true))
			batch = batch[:0]
			cost = 0
		}
		batch = append(batch, update)
		cost += updateCost + int(p.number(update.LastID)-p.number(update.ID))
		cost += attachmentCost * len(update.Attachments)
	}
	return earlier, batch
}

// exchangeCall returns a single call of lua/exchange.lua with some updates, and the wants at some indexes.
func (p *partition) exchangeCall(req *store.Request, updates []store.Step, wantIndexes []int, onlyUpdates bool) *call {
	var workerName string
	var workerJSON []byte
	if w := req.Worker; w != nil {
		workerName = w.Name
		// Numbers and text always encode.
		workerJSON, _ = json.Marshal(workerRecord{Queues: w.Queues, Concurrency: w.Concurrency, Format: w.Format})
	}
	var record string
	if p == p.home() && !onlyUpdates {
		record = req.Record
	}
	closesLease := req.Close && !onlyUpdates
	c := p.call("exchange", req.Lease, req.Number, req.LastReply, onlyUpdates, req.TTL.Microseconds(), closesLease)
	c.add(req.Survey && !onlyUpdates, record, workerName, workerJSON)

	queues := queuesOfCall(req, updates, wantIndexes)
	c.add(len(queues)).add(queues...)
	c.add(len(updates))
	for i := range updates {
		update := &updates[i]
		c.add(p.packUpdate(update), update.Data, update.Checkpoint)
	}
	groups := groupWants(req, wantIndexes)
	c.add(cmp.Or(req.MaxClaims, maxNumber), len(groups))
	for _, group := range groups {
		c.add(group.wants, group.packed)
	}
	return c
}

// wantGroup stands for consecutive wants that are the same but for their queues.
type wantGroup struct {
	wants  int
	packed []byte
}

func groupWants(req *store.Request, wantIndexes []int) (groups []wantGroup) {
	for _, i := range wantIndexes {
		want := packWant(&req.Wants[i])
		if len(groups) == 0 || !bytes.Equal(want, groups[len(groups)-1].packed) {
			groups = append(groups, wantGroup{packed: want})
		}
		groups[len(groups)-1].wants++
	}
	return groups
}

// queuesOfCall returns the queues of some wants, in order, and then the other queues that the updates name.
func queuesOfCall(req *store.Request, updates []store.Step, wantIndexes []int) (queues []any) {
	listed := make(map[string]bool, len(wantIndexes))
	for _, i := range wantIndexes {
		queues = append(queues, req.Wants[i].Queue)
		listed[req.Wants[i].Queue] = true
	}
	for i := range updates {
		if name := updates[i].Queue; !listed[name] {
			queues = append(queues, name)
			listed[name] = true
		}
	}
	return queues
}

// packUpdate packs an update, without its data and checkpoint, into one argument.
func (p *partition) packUpdate(update *store.Step) []byte {
	numbers := [...]int64{
		update.Token,
		p.number(update.ID),
		p.number(update.LastID),
		update.Took.Microseconds(),
		update.Delay.Microseconds(),
	}
	b := make([]byte, 0, len(update.Verb)+len(update.Queue)+2+len(numbers)*numberSize)
	b = appendName(b, update.Verb)
	b = appendName(b, update.Queue)
	for _, n := range numbers {
		b = appendPacked(b, max(0, n), numberSize)
	}
	if update.Verb == "succeed" {
		return append(b, packPost(update.Post)...)
	}
	return appendAttachments(b, update.Attachments)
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
