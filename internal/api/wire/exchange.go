package wire

import (
	"bytes"
	"time"

	"github.com/weir/weir/internal/store"
)

// An exchange can move thousands of jobs, most of which are alike. Encoding every field of each
// would take longer than the store does. So outcomes and claims are run-length encoded: a run of
// similar ones is sent once, and the fields that differ are sent as columns.

// Request is a [store.Request]. Each of its Outcomes stands for a run.
type Request struct {
	store.Request
	Runs []int // how many outcomes each stands for
	// These have an element for each outcome of all the runs.
	IDs []int64
	Ran []time.Duration

	unpacked bool
}

// PackRequest returns r as it is sent.
func PackRequest(r *store.Request) Request {
	p := Request{Request: *r, IDs: make([]int64, len(r.Outcomes)), Ran: make([]time.Duration, len(r.Outcomes))}
	p.Outcomes = nil
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		p.IDs[i] = o.ID
		p.Ran[i] = o.Ran
		if i == 0 || !alikeOutcomes(o, &r.Outcomes[i-1]) {
			p.Outcomes = append(p.Outcomes, *o)
			p.Runs = append(p.Runs, 0)
		}
		p.Runs[len(p.Runs)-1]++
	}
	return p
}

func alikeOutcomes(a, b *store.Outcome) bool {
	return a.Queue == b.Queue &&
		a.Token == b.Token &&
		a.Verdict == b.Verdict &&
		a.Delay == b.Delay &&
		a.LosePlace == b.LosePlace &&
		a.Error == "" && b.Error == "" &&
		a.Result == nil && b.Result == nil &&
		a.Post == nil && b.Post == nil
}

// Unpack returns the request that p was made of. It ignores runs and columns whose lengths do not match.
func (p *Request) Unpack() *store.Request {
	if !p.unpacked {
		n := min(len(p.IDs), len(p.Ran))
		all := make([]store.Outcome, 0, n)
		for i, o := range p.Outcomes[:min(len(p.Outcomes), len(p.Runs))] {
			if o.Result != nil || o.Error != "" || o.Post != nil {
				p.Runs[i] = 1 // Otherwise a small request could expand into a huge one.
			}
			for range min(p.Runs[i], n-len(all)) {
				o.ID = p.IDs[len(all)]
				o.Ran = p.Ran[len(all)]
				all = append(all, o)
			}
		}
		p.Outcomes = all
		p.unpacked = true
	}
	return &p.Request
}

// Reply is a [store.Reply]. Each of its Claims stands for a run.
type Reply struct {
	store.Reply
	Runs []int
	// These have an element for each claim of all the runs, queue by queue.
	IDs      []int64
	Keys     []string
	Payloads [][]byte
	Created  []int64 // Unix microseconds
	Waited   []time.Duration
}

// PackReply returns r as it is sent, or nil for nil.
func PackReply(r *store.Reply) *Reply {
	if r == nil {
		return nil
	}
	p := &Reply{Reply: *r}
	p.Queues = make([]store.Status, len(r.Queues))
	for q, status := range r.Queues {
		p.Queues[q] = status
		p.Queues[q].Claims = nil
		for i := range status.Claims {
			c := &status.Claims[i]
			if i == 0 || !alikeClaims(c, &status.Claims[i-1]) {
				first := *c
				first.Payload = nil
				p.Queues[q].Claims = append(p.Queues[q].Claims, first)
				p.Runs = append(p.Runs, 0)
			}
			p.Runs[len(p.Runs)-1]++
			p.IDs = append(p.IDs, c.ID)
			p.Keys = append(p.Keys, c.Key)
			p.Payloads = append(p.Payloads, c.Payload)
			p.Created = append(p.Created, c.CreatedAt.UnixMicro())
			p.Waited = append(p.Waited, c.Waited)
		}
	}
	return p
}

func alikeClaims(a, b *store.Claim) bool {
	return a.Kind == b.Kind &&
		a.Priority == b.Priority &&
		a.Policy == b.Policy &&
		bytes.Equal(a.Meta, b.Meta) &&
		a.Started == b.Started &&
		a.Spent == b.Spent &&
		a.Stalls == b.Stalls &&
		a.Suspect == b.Suspect &&
		a.Checkpoint == nil && b.Checkpoint == nil &&
		a.Attached == b.Attached &&
		a.DueIn == b.DueIn &&
		a.Expires == b.Expires &&
		a.ExpiresIn == b.ExpiresIn
}

// Unpack returns the reply that p was made of.
func (p *Reply) Unpack() *store.Reply {
	n := min(len(p.IDs), len(p.Keys), len(p.Payloads), len(p.Created), len(p.Waited))
	all := make([]store.Claim, 0, len(p.IDs))
	for q := range p.Queues {
		first := len(all)
		for _, c := range p.Queues[q].Claims[:min(len(p.Queues[q].Claims), len(p.Runs))] {
			for range min(p.Runs[0], n-len(all)) {
				i := len(all)
				c.ID = p.IDs[i]
				c.Key = p.Keys[i]
				c.Payload = p.Payloads[i]
				c.CreatedAt = time.UnixMicro(p.Created[i]).UTC()
				c.Waited = p.Waited[i]
				all = append(all, c)
			}
			p.Runs = p.Runs[1:]
		}
		p.Queues[q].Claims = all[first:len(all):len(all)]
	}
	return &p.Reply
}
