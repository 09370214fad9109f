package postgres

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/store"
)

var actionVerbs = map[store.Action]string{store.RetryJob: "revive", store.CancelJob: "cancel", store.DeleteJob: "delete"}

func (e *engine) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	accepted := slices.DeleteFunc(slices.Clone(store.States), func(s store.State) bool { return !action.Accepts(s, states) })
	var done []int64
	if err := e.change(ctx, e.shared, call("apply", version(), e.now(), actionVerbs[action], ids, stateNames(accepted)), &done); err != nil {
		return nil, err
	}
	slices.Sort(done)
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool {
		_, found := slices.BinarySearch(done, id)
		return !found
	}), nil
}
