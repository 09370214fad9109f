package redis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// listRounds is the most scripts that one partition runs for one page.
	listRounds = 10
	// minShare is the least number of items that a partition is asked for, when several contribute to a page.
	minShare = 100
	// maxScriptBytes is about the most that one script returns of a page.
	maxScriptBytes = store.MaxPageBytes / 8
	// maxGivenIDs is the most ids that are sent to lua/list.lua. It is more than the script can look at, so the script
	// never mistakes the end of a shortened list for the end of the listing.
	maxGivenIDs = 2000
)

func (e *engine) Get(ctx context.Context, id int64) (store.Job, []store.Event, error) {
	p := e.ofJob(id)
	c := p.listCall(&store.Filter{IDs: []int64{id}}, 1, true)
	c.add(p.number(id))
	r, err := p.run(ctx, c)
	if err != nil {
		return store.Job{}, nil, err
	}
	jobs := r.list()
	if len(jobs) == 0 {
		return store.Job{}, nil, store.ErrNotFound
	}
	r.skip() // the id to go on after
	var history []store.Event
	for events := r.list(); len(events) > 0; {
		history = append(history, readEvent(events.packed()))
	}
	return p.readJob(jobs.list()), history, nil
}

// List merges a page from each partition. The result ends where the first of those pages was cut short, because that
// partition may have more jobs right after it.
func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	partitions := e.partitions
	if len(f.Queues) > 0 {
		partitions, _ = byPartition(f.Queues, e.ofQueue)
	}
	share := f
	share.Limit = shareOf(f.Limit, len(partitions))
	pages, err := inEach(partitions, func(p *partition) (store.Page, error) { return p.list(ctx, share) })
	if err != nil {
		return store.Page{}, err
	}

	var pager store.Pager
	var jobs []store.Job
	order := orderOf(&f)
	for _, page := range pages {
		jobs = append(jobs, page.Jobs...)
		if page.Next != 0 && (pager.Next == 0 || order(page.Next, pager.Next) < 0) {
			pager.Next = page.Next
		}
	}
	slices.SortFunc(jobs, func(a, b store.Job) int { return order(a.ID, b.ID) })
	for _, job := range jobs {
		if pager.Next != 0 && order(job.ID, pager.Next) > 0 {
			break
		}
		if !pager.Add(job, &f) {
			break
		}
	}
	return pager.Page, nil
}

// shareOf returns how many items to ask of each partition for a page of at most limit items.
func shareOf(limit, partitions int) int { return max(limit/partitions, min(limit, minShare)) }

// LastIDs implements [store.Partitioned].
func (e *engine) LastIDs(ctx context.Context) ([]int64, error) {
	return inEach(e.partitions, func(p *partition) (int64, error) {
		page, err := p.list(ctx, store.Filter{Newest: true, Limit: 1, Brief: true})
		return page.Next, err
	})
}

// orderOf returns a function that compares ids in the order in which a filter lists them.
func orderOf(f *store.Filter) func(a, b int64) int {
	if f.Newest {
		return func(a, b int64) int { return cmp.Compare(b, a) }
	}
	return cmp.Compare[int64]
}

// list returns a page of p's jobs.
func (p *partition) list(ctx context.Context, f store.Filter) (store.Page, error) {
	if f.OnlyRunning() && len(f.IDs) == 0 {
		// Running jobs are few, and the leases list them. That is quicker than looking at every job.
		held, err := p.heldIDs(ctx, f.Queues)
		if err != nil || len(held) == 0 {
			return store.Page{}, err
		}
		f.IDs = held
	}

	var pager store.Pager
	for range listRounds {
		ids := p.remainingIDs(&f)
		if len(f.IDs) > 0 && len(ids) == 0 {
			return pager.Page, nil
		}
		c := p.listCall(&f, f.Limit-len(pager.Jobs), false)
		for _, id := range ids {
			c.add(p.number(id))
		}
		r, err := p.run(ctx, c)
		if err != nil {
			return store.Page{}, err
		}

		for jobs := r.list(); len(jobs) > 0; {
			job := p.readJob(jobs.list())
			if f.Brief {
				job = job.Brief()
			}
			if !pager.Add(job, &f) {
				return pager.Page, nil
			}
		}
		after := r.int64()
		if after == 0 {
			return pager.Page, nil
		}
		f.After = p.id(after)
	}
	pager.Next = f.After
	return pager.Page, nil
}

// heldIDs returns the ids of the jobs that workers hold in some queues, or in all if none is given.
func (p *partition) heldIDs(ctx context.Context, queues []string) ([]int64, error) {
	stats, err := p.stats(ctx)
	if err != nil {
		return nil, err
	}
	var ids []int64
	for _, queue := range stats {
		isWanted := len(queues) == 0 || slices.Contains(queues, queue.Name)
		if !isWanted || queue.Running <= 0 {
			continue
		}
		_, err := p.scanKeys(ctx, "held", queue.Name, nil, func(r reply, _ time.Time) {
			r.skip() // the job's key
			ids = append(ids, p.id(r.int64()))
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// remainingIDs returns the first of a filter's ids that are in p and past the filter's cursor, in the filter's order.
func (p *partition) remainingIDs(f *store.Filter) (ids []int64) {
	low, high := f.Range()
	for _, id := range f.IDs {
		if low <= id && id <= high && p.ofJob(id) == p {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, orderOf(f))
	ids = slices.Compact(ids)
	return ids[:min(len(ids), maxGivenIDs)]
}

// listCall returns a call of lua/list.lua. If the filter has ids, the caller must add their numbers.
func (p *partition) listCall(f *store.Filter, limit int, withHistory bool) *call {
	low, high := f.Range()
	earliest, latest := f.Span()
	lowNumber := p.number(low-1) + 1 // p.number rounds down, and the lower bound must be rounded up.
	c := p.call("list", lowNumber, p.number(high), f.Newest, limit, maxScriptBytes)
	c.add(!f.Brief, withHistory, f.OnlyUnusual(), f.Error, f.Erring, earliest, latest)
	column, fingerprints := searchFingerprints(f)
	c.add(f.Name, column)
	for _, set := range [][]string{fingerprints, f.Queues, f.Keys, f.Kinds, store.StateNames(f.States)} {
		c.add(len(set))
		for _, name := range set {
			c.add(name)
		}
	}
	return c
}
