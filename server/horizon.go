package server

import (
	"context"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Before a bulk action, the dashboard counts the matching jobs and asks the user to confirm.
// The action must not touch jobs that are added meanwhile. So the dashboard first fetches a
// horizon, which is the highest job id of each partition, and sends it back with the action.

// getHorizon returns the current horizon.
func getHorizon(c *call, _ *none) (ids []string, err error) {
	last, err := store.LastIDs(c.ctx, c.store)
	for _, id := range last {
		ids = append(ids, strconv.FormatInt(id, 10))
	}
	return ids, err
}

// withinHorizon is a guard that reports a horizon as its last ids. A bulk action stops at
// the last ids, and so leaves later jobs alone.
type withinHorizon struct {
	*guard
	last []int64
}

func (h withinHorizon) LastIDs(context.Context) ([]int64, error) { return h.last, nil }

// actWithinHorizon is a bulk action with progress, on the jobs of the query's horizon.
func actWithinHorizon(c *call, in *selection) (none, error) {
	h := withinHorizon{guard: c.guard()}
	for text := range strings.SplitSeq(c.query.Get("horizon"), ",") {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return none{}, valid.Errorf("horizon", "it is not a list of ids")
		}
		h.last = append(h.last, id)
	}
	bulk, err := in.bulk(weir.Action(c.r.PathValue("action")))
	if err != nil {
		return none{}, err
	}
	if err := c.reserveFor(bulk); err != nil {
		return none{}, err
	}
	return none{}, c.applyWithProgress(weir.New(store.NewHandle(h), nil), bulk)
}
