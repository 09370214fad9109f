package redis

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
)

// maxApplied keeps a script short. Apply is atomic for each job, not for all.
const maxApplied = 50

func (e *engine) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	partitions, groups := byPartition(ids, e.ofJob)
	done, err := inEach(partitions, func(p *partition) (done []int64, _ error) {
		for batch := range slices.Chunk(groups[p], maxApplied) {
			c := p.call("apply", action.Verb(), fmt.Sprint(action.Accepted(states)))
			for _, id := range batch {
				c.add(p.number(id))
			}
			r, err := p.run(ctx, c)
			if err != nil {
				return nil, err
			}
			for numbers := r.list(); len(numbers) > 0; {
				done = append(done, p.id(numbers.int64()))
			}
		}
		return done, nil
	})
	if err != nil {
		return nil, err
	}
	return store.Among(ids, slices.Concat(done...)), nil
}
