package redis

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
)

// A full server must still take outcomes, or it could never drain. To keep it near its limit, errors are cut short,
// and a queue whose jobs keep storing bytes gets no more claims. A queue's overage is what its jobs have stored while
// the server was full.
const (
	// maxOverage is the overage above which a queue gets no claims.
	maxOverage = 4 << 20
	// valueOverhead is about what Redis needs for a result or an error, beyond its bytes.
	valueOverhead = 100
	// checkEvery is how many bytes a process stores between two checks of whether the server is full.
	checkEvery = 256 << 10
	// fullPoll is how soon a worker asks again for a queue that has been stopped.
	fullPoll = time.Second
	// maxOverageEntries keeps a run of lua/overage.lua short.
	maxOverageEntries = 500

	maxErrorWhenFull = 120
	cutErrorSuffix   = " [cut: Redis was full]"
)

// memoryState is what a process knows of the memory of a partition's server.
type memoryState struct {
	full      atomic.Bool
	unchecked atomic.Int64 // bytes stored since the last check
}

// exchangeWithinMemory wraps [partition.exchange], and keeps it from taking a full server far past its limit.
func (p *partition) exchangeWithinMemory(
	ctx context.Context, req *store.Request, updates []store.Step, statuses []store.Status,
) (store.Reply, error) {
	isNewLease := req.Worker != nil
	full, err := p.isFull(ctx, p.bytesStoredBy(updates), isNewLease)
	if err != nil {
		return store.Reply{}, err
	}
	if !full {
		return p.exchange(ctx, req, updates, statuses)
	}

	updates = withShortErrors(updates)
	stopped, err := p.recordOverage(ctx, updates, req.Wants)
	if err != nil {
		return store.Reply{}, err
	}
	reply, err := p.exchange(ctx, withoutClaimsFrom(req, stopped), updates, statuses)
	for i, want := range req.Wants {
		if slices.Contains(stopped, want.Queue) && statuses[i].Ready > 0 {
			status := &statuses[i]
			status.Ready = 0
			status.Priority = 0
			status.Throttled = true
			status.OpensIn = fullPoll
			status.StoreFull = true
		}
	}
	return reply, err
}

// withoutClaimsFrom returns a copy of a request that asks some queues only for their status.
func withoutClaimsFrom(req *store.Request, queues []string) *store.Request {
	reduced := *req
	reduced.Wants = slices.Clone(req.Wants)
	for i := range reduced.Wants {
		want := &reduced.Wants[i]
		if slices.Contains(queues, want.Queue) {
			want.Count = 0
			want.Slots = 0
		}
	}
	return &reduced
}

// bytesStoredBy returns about how much memory the updates will take in p.
func (p *partition) bytesStoredBy(updates []store.Step) (total int) {
	for i := range updates {
		update := &updates[i]
		size := len(update.Data) + len(update.Checkpoint) + postSize(update.Post)
		for j := range update.Attachments {
			size += attachmentSize(&update.Attachments[j]) + valueOverhead
		}
		if size > 0 && p.ofQueue(update.Queue) == p {
			total += size + valueOverhead
		}
	}
	return total
}

// attachmentSize returns the bytes of an attachment and its post.
func attachmentSize(a *store.Attachment) int { return len(a.Name) + len(a.Value) + postSize(a.Post) }

// isFull reports whether the server is full. It asks the server only at the start of a lease, after every checkEvery
// bytes, and for as long as the server is full. So jobs that store nothing cause no extra call.
func (p *partition) isFull(ctx context.Context, adding int, isNewLease bool) (bool, error) {
	unchecked := p.memory.unchecked.Add(int64(adding))
	if unchecked < checkEvery && !isNewLease && !p.memory.full.Load() {
		return false, nil
	}
	_, err := p.run(ctx, p.call("check_memory"))
	full := goredis.IsOOMError(err)
	if err != nil && !full {
		return false, err
	}
	p.memory.full.Store(full)
	// This exchange's bytes are stored after the check, and may be the ones that fill the server.
	p.memory.unchecked.Store(int64(adding))
	return full, nil
}

// withShortErrors returns a copy of the updates in which long errors are cut.
func withShortErrors(updates []store.Step) []store.Step {
	updates = slices.Clone(updates)
	for i := range updates {
		update := &updates[i]
		dataIsError := update.Verb != "succeed" && update.Verb != "report"
		if dataIsError && len(update.Data) > maxErrorWhenFull+len(cutErrorSuffix) {
			start := strings.ToValidUTF8(string(update.Data[:maxErrorWhenFull]), "")
			update.Data = []byte(start + cutErrorSuffix)
		}
	}
	return updates
}

// recordOverage records what the updates are about to store, and returns the wanted queues that have stored too much.
func (p *partition) recordOverage(ctx context.Context, updates []store.Step, wants []store.Want) ([]string, error) {
	entries := p.overageEntries(updates)
	for len(entries) > maxOverageEntries {
		if _, err := p.run(ctx, p.overageCall(entries[:maxOverageEntries])); err != nil {
			return nil, err
		}
		entries = entries[maxOverageEntries:]
	}

	// The last call also checks the queues.
	c := p.overageCall(entries)
	for _, want := range wants {
		if p.ofQueue(want.Queue) == p {
			c.add(want.Queue)
		}
	}
	r, err := p.run(ctx, c)
	if err != nil {
		return nil, err
	}
	var stopped []string
	for queues := r.list(); len(queues) > 0; {
		stopped = append(stopped, queues.text())
	}
	return stopped, nil
}

// overageEntry is one value that a job stores on a full server.
type overageEntry struct {
	job  store.ClaimRef
	sort string // A later value of the same job and sort replaces this one.
	size int
}

// overageEntries returns the values that the updates store in p. It leaves out the error of a job that is to run
// again, because no pruning could free that memory.
func (p *partition) overageEntries(updates []store.Step) (entries []overageEntry) {
	for _, update := range updates {
		if p.ofQueue(update.Queue) != p {
			continue
		}
		dataCounts := update.Verb == "succeed" || update.Verb == "fail" || update.Verb == "report"
		if dataCounts && len(update.Data) > 0 {
			entries = append(entries, overageEntry{job: update.ClaimRef, sort: update.Verb, size: len(update.Data)})
		}
		if len(update.Checkpoint) > 0 {
			entries = append(entries, overageEntry{job: update.ClaimRef, sort: "checkpoint", size: len(update.Checkpoint)})
		}
		if update.Verb == "succeed" && update.Post != nil {
			entries = append(entries, overageEntry{job: update.ClaimRef, sort: "post", size: postSize(update.Post)})
		}
		for i := range update.Attachments {
			attachment := &update.Attachments[i]
			sort := "attachment " + attachment.Name
			entries = append(entries, overageEntry{job: update.ClaimRef, sort: sort, size: attachmentSize(attachment)})
		}
	}
	return entries
}

func (p *partition) overageCall(entries []overageEntry) *call {
	c := p.call("overage", maxOverage, len(entries))
	for _, entry := range entries {
		c.add(entry.job.Queue, p.number(entry.job.ID), entry.sort, entry.size+valueOverhead)
	}
	return c
}
