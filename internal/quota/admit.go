package quota

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Enforcer is a store that calls [Cache.Add] itself, for all of its clients.
type Enforcer interface{ EnforcesQuotas() }

// Add calls add, which is to add the jobs to the store. But it returns a [store.FullError] instead if they would
// pass their tenants' caps.
//
// No store can count a backlog and add to it in one step over all queues. So a cap is exact for the calls of one
// cache, and those of others can pass it by what they add at the same moment.
func (c *Cache) Add(
	ctx context.Context, tx store.Tx, jobs []store.Spec, add func() ([]store.Receipt, error),
) ([]store.Receipt, error) {
	if _, isEnforced := c.store.(Enforcer); isEnforced || len(jobs) == 0 {
		return add()
	}
	ctx = store.ApartFrom(ctx, tx)
	view, err := c.Recent(ctx)
	if err != nil {
		return nil, err
	}
	if view.Version == 0 {
		return add()
	}
	capped, err := view.cappedBacklogs(ctx, jobs)
	if err != nil {
		return nil, err
	}
	c.underway.begin(capped)
	defer c.underway.end(capped)
	if err := c.checkBacklogs(ctx, jobs, capped); err != nil {
		return nil, err
	}
	return add()
}

// CheckCosts refuses a job that costs more than a limit of its queue could ever allow. In a queue that uses
// limits it also refuses a cost in a limit that does not exist, since that is most likely a misspelling.
func (c *Cache) CheckCosts(ctx context.Context, tx store.Tx, jobs []store.Spec) error {
	for i := range jobs {
		costs := jobs[i].Costs()
		if len(costs) == 0 {
			continue
		}
		err := c.checkCosts(store.ApartFrom(ctx, tx), jobs[i].Queue, costs)
		if _, isInvalid := errors.AsType[*valid.Error](err); isInvalid && len(jobs) > 1 {
			return fmt.Errorf("job %d of %d: %w", i+1, len(jobs), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkCosts reads the settings anew before it refuses a job, since its limit may just have been set.
func (c *Cache) checkCosts(ctx context.Context, queue string, costs map[string]int64) error {
	view, err := c.Recent(ctx)
	if err != nil || view.checkCosts(queue, costs) == nil {
		return err
	}
	view, err = c.Current(ctx)
	if err != nil {
		return err
	}
	return view.checkCosts(queue, costs)
}

func (v *View) checkCosts(queue string, costs map[string]int64) error {
	uses := v.Uses[queue]
	for name := range costs {
		if _, exists := v.Limits[name]; !exists && len(uses) > 0 {
			return valid.Errorf("cost", "there is no limit %q; queue %q uses %q", name, queue, uses)
		}
	}
	for _, name := range uses {
		if most := v.Limits[name].MaxCost(); most > 0 && costs[name] > int64(most) {
			return valid.Errorf("cost", "%d will never fit in limit %q, which allows %d", costs[name], name, most)
		}
	}
	return nil
}
