package weir

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
)

// This file adapts a client to a server's token that is confined to one tenant. The server enforces the confinement.

// tenantMiddleware gives the tenant's key to the jobs that have none. It is empty for a store that is not confined.
func tenantMiddleware(s store.Store) []Middleware {
	key := store.TenantKeyOf(s)
	if key == "" {
		return nil
	}
	fillInKeys := func(ctx context.Context, specs []Spec, next EnqueueFunc) ([]Receipt, error) {
		specs = slices.Clone(specs)
		for i := range specs {
			if specs[i].job.Key == "" {
				specs[i].job.Key = key
			}
		}
		return next(ctx, specs)
	}
	return []Middleware{{Enqueue: fillInKeys}}
}

// reasonsWithinTenant says what a job waits for, as far as its tenant's own jobs and its key's settings show that.
func (c *Client) reasonsWithinTenant(ctx context.Context, job *JobInfo) ([]Reason, error) {
	if job.State == Running {
		return nil, nil
	}
	keys, err := c.store.Keys(ctx, job.Queue, &job.Key)
	if err != nil {
		return nil, fmt.Errorf("read the keys of queue %q: %w", job.Queue, err)
	}
	turn, err := c.sequenceReasons(ctx, job)
	if err != nil {
		return nil, err
	}

	reasons := slices.Concat(ownReasons(job), turn)
	if len(keys.Keys) > 0 {
		view := &queueView{now: keys.Now}
		reasons = append(reasons, view.keyReasons(&keys.Keys[0], job.ID)...)
	}
	if job.Held {
		awaited, err := c.dependencyReasons(ctx, job)
		return append(reasons, awaited...), err
	}
	if waits := stepReasons(job, keys.Now); len(waits) > 0 {
		return append(reasons, waits...), nil
	}
	if job.RunAt.After(keys.Now) {
		reasons = append(reasons, timedReason(CauseNotDue, "it is not due for", job.RunAt, keys.Now))
	}
	if len(reasons) == 0 {
		text := "it waits for its turn or for a limit; a tenant's token is not shown the queue and its workers"
		reasons = append(reasons, Reason{Cause: CauseBacklog, Text: text})
	}
	return reasons, nil
}
