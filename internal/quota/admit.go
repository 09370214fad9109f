package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// FullError refuses an enqueue that would pass a tenant's cap on its backlog.
type FullError struct {
	Key     string
	Limit   int
	Waiting int
	Adding  int
}

func (e *FullError) Error() string { return store.ErrFull.Error() }

// Admit checks jobs that are about to be added against their tenants' caps and their queues' named limits.
// Unless it fails, the caller must call done once the jobs have been added or refused.
//
// No store can count a backlog and add to it in one step over all queues. So a cap is exact for the enqueues of one
// cache, and those of others can pass it by what they add at the same moment.
func (c *Cache) Admit(ctx context.Context, jobs []store.Spec) (done func(), err error) {
	view, err := c.Recent(ctx)
	if err != nil {
		return nil, err
	}
	if view.Version == 0 {
		return func() {}, nil
	}
	for i := range jobs {
		if err := view.CheckCosts(&jobs[i].Body); err != nil {
			return nil, err
		}
	}

	adding := map[string]int{}
	for i := range jobs {
		adding[jobs[i].Key]++
	}
	caps, err := view.backlogCaps(ctx, slices.Collect(maps.Keys(adding)))
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(adding, func(key string, _ int) bool { return caps[key] == 0 })

	earlier := c.backlogs.begin(adding)
	done = func() { c.backlogs.end(adding) }
	if err := c.checkBacklogs(ctx, jobs, caps, adding, earlier); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// CheckCosts refuses a job that costs more than a limit of its queue could ever allow.
func (v *View) CheckCosts(job *store.Body) error {
	uses := v.Uses[job.Queue]
	if len(uses) == 0 {
		return nil
	}
	costs := job.Costs()
	for _, name := range uses {
		if most := v.Limits[name].MaxCost(); most > 0 && costs[name] > int64(most) {
			return valid.Errorf("cost", "%d will never fit in limit %q, which allows %d", costs[name], name, most)
		}
	}
	return nil
}

// backlogCaps returns the caps of those keys that have one.
func (v *View) backlogCaps(ctx context.Context, keys []string) (map[string]int, error) {
	tenants, err := v.Tenants(ctx, keys)
	if err != nil {
		return nil, err
	}
	caps := map[string]int{}
	for i, tenant := range tenants {
		if limit := v.TermsOf(tenant).Backlog; limit > 0 {
			caps[keys[i]] = limit
		}
	}
	return caps, nil
}

// checkBacklogs returns a [*FullError] for the first key whose cap the jobs would pass. earlier
// counts the jobs of other enqueues that are under way.
func (c *Cache) checkBacklogs(ctx context.Context, jobs []store.Spec, caps, adding, earlier map[string]int) error {
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(caps)), store.MaxPage) {
		stored, err := c.store.KeyBacklogs(ctx, keys)
		if err != nil {
			return fmt.Errorf("count the backlogs of tenants: %w", err)
		}
		for i, key := range keys {
			full := &FullError{Key: key, Limit: caps[key], Waiting: stored[i] + earlier[key], Adding: adding[key]}
			if err := c.discountDuplicates(ctx, jobs, full); err != nil {
				return err
			}
			if full.passesCap() {
				return full
			}
		}
	}
	return nil
}

func (e *FullError) passesCap() bool { return e.Adding > 0 && e.Waiting+e.Adding > e.Limit }

// discountDuplicates takes out of an overflow the jobs that would add nothing, because their unique names are taken.
func (c *Cache) discountDuplicates(ctx context.Context, jobs []store.Spec, full *FullError) error {
	if !full.passesCap() {
		return nil
	}
	room := max(0, full.Limit-full.Waiting)
	seen := map[store.Path]bool{}
	for i := range jobs {
		job := &jobs[i]
		if job.Key != full.Key {
			continue
		}
		isDuplicate := false
		if job.Unique.Name != "" {
			path := job.Unique.In(&job.Body)
			holders, err := c.store.Holders(ctx, path)
			if err != nil && !errors.Is(err, store.ErrDenied) {
				return fmt.Errorf("look for duplicates: %w", err)
			}
			isDuplicate = seen[path] || len(holders) > 0
			seen[path] = true
		}
		if isDuplicate {
			full.Adding--
		} else if room--; room < 0 {
			return nil
		}
	}
	return nil
}

// backlogs counts, by key, the jobs that have been admitted and may not be in the store yet.
type backlogs struct {
	mu     sync.Mutex
	adding map[string]int
}

// begin adds to the counts, and returns what they were.
func (b *backlogs) begin(adding map[string]int) (earlier map[string]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.adding == nil {
		b.adding = map[string]int{}
	}
	earlier = map[string]int{}
	for key, jobs := range adding {
		earlier[key] = b.adding[key]
		b.adding[key] += jobs
	}
	return earlier
}

func (b *backlogs) end(adding map[string]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, jobs := range adding {
		b.adding[key] -= jobs
		if b.adding[key] == 0 {
			delete(b.adding, key)
		}
	}
}
