package quota

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/internal/store"
)

// backlog is the backlog of a tenant that has a cap, during one enqueue.
type backlog struct {
	key     string
	limit   int
	adding  int
	earlier int // the jobs of other enqueues that are under way
}

// cappedBacklogs returns the backlogs with caps that the jobs would add to, in order of key.
func (v *View) cappedBacklogs(ctx context.Context, jobs []store.Spec) (capped []backlog, err error) {
	adding := map[string]int{}
	for i := range jobs {
		adding[jobs[i].Key]++
	}
	keys := slices.Sorted(maps.Keys(adding))
	tenants, err := v.Tenants(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		if limit := v.TermsOf(tenants[i]).Backlog; limit > 0 {
			capped = append(capped, backlog{key: key, limit: limit, adding: adding[key]})
		}
	}
	return capped, nil
}

// checkBacklogs returns a [store.FullError] if the jobs would take any of the backlogs past its cap.
func (c *Cache) checkBacklogs(ctx context.Context, jobs []store.Spec, capped []backlog) error {
	var overflows []store.Overflow
	for page := range slices.Chunk(capped, store.MaxPage) {
		keys := make([]string, len(page))
		for i, b := range page {
			keys[i] = b.key
		}
		stored, err := c.store.KeyBacklogs(ctx, keys)
		if err != nil {
			return fmt.Errorf("count the backlogs of tenants: %w", err)
		}
		for i, b := range page {
			overflow := store.Overflow{Key: &b.key, Limit: b.limit, Waiting: stored[i] + b.earlier, Adding: b.adding}
			fits, err := c.fits(ctx, jobs, &overflow)
			if err != nil {
				return err
			}
			if !fits {
				overflows = append(overflows, overflow)
			}
		}
	}
	return store.Refuse(overflows)
}

// fits reports whether the jobs that count against a cap fit under it. A job whose unique name is taken adds nothing.
func (c *Cache) fits(ctx context.Context, jobs []store.Spec, o *store.Overflow) (bool, error) {
	room := max(0, o.Limit-o.Waiting)
	if o.Adding <= room {
		return true, nil
	}
	for i := range jobs {
		job := &jobs[i]
		if !o.Covers(&job.Body) {
			continue
		}
		var holders []int64
		if job.Unique.Name != "" {
			var err error
			holders, err = c.store.Holders(ctx, job.Unique.In(&job.Body))
			if err != nil {
				return false, fmt.Errorf("look for duplicates: %w", err)
			}
		}
		if len(holders) == 0 {
			room--
		}
		if room < 0 {
			return false, nil
		}
	}
	return true, nil
}

// underway counts, by key, the jobs that have been let through and may not be in the store yet.
type underway struct {
	mu   sync.Mutex
	jobs map[string]int
}

// begin adds an enqueue to the counts, and tells its backlogs what they were.
func (u *underway) begin(backlogs []backlog) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.jobs == nil {
		u.jobs = map[string]int{}
	}
	for i, b := range backlogs {
		backlogs[i].earlier = u.jobs[b.key]
		u.jobs[b.key] += b.adding
	}
}

func (u *underway) end(backlogs []backlog) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, b := range backlogs {
		u.jobs[b.key] -= b.adding
		if u.jobs[b.key] == 0 {
			delete(u.jobs, b.key)
		}
	}
}
