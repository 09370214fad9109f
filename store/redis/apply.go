package redis

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
)

// maxJobsPerScript keeps a script short. Apply need only be atomic for each job.
const maxJobsPerScript = 50

func (e *engine) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	return e.runOnJobs(ctx, ids, maxJobsPerScript, "apply", action.Verb(), fmt.Sprint(action.Accepted(states)))
}

func (e *engine) Retryable(ctx context.Context, ids []int64) ([]int64, error) {
	return e.runOnJobs(ctx, ids, maxJobsPerScript, "retryable")
}

func (e *engine) Existing(ctx context.Context, tx store.Tx, ids []int64) ([]int64, error) {
	if tx != (store.Tx{}) {
		return nil, errNoTx
	}
	return e.runOnJobs(ctx, ids, store.MaxPage, "existing")
}

// runOnJobs runs a script that takes args and then a batch of jobs, and that replies with some of those jobs. It
// returns their ids in the order of ids.
func (e *engine) runOnJobs(
	ctx context.Context, ids []int64, batchSize int, script string, args ...any,
) ([]int64, error) {
	partitions, groups := byPartition(ids, e.ofJob)
	parts, err := inEach(partitions, func(p *partition) ([]int64, error) {
		var replied []int64
		for batch := range slices.Chunk(groups[p], batchSize) {
			c := p.call(script, args...)
			for _, id := range batch {
				c.add(p.number(id))
			}
			r, err := p.run(ctx, c)
			if err != nil {
				return nil, err
			}
			replied = p.appendIDs(replied, r.list())
		}
		return replied, nil
	})
	if err != nil {
		return nil, err
	}
	return store.Among(ids, slices.Concat(parts...)), nil
}
