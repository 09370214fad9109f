package audit

import (
	"context"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
)

var _ flow.Served = (*Watched)(nil)

// Flows implements [flow.Served]. The service works on the store that is watched, so what follows
// from other jobs is not recorded as the actor's doing.
func (w *Watched) Flows() flow.Service {
	return w.WatchFlows(flow.ServiceOf(w.Store, event.NewReporter(w.log.warnings, nil)))
}

// WatchFlows returns a service of the watched store as the actor is to use it.
func (w *Watched) WatchFlows(flows flow.Service) flow.Service {
	return watchedFlows{Service: flows, watched: w}
}

// watchedFlows records the cancels and deletions of groups.
type watchedFlows struct {
	flow.Service
	watched *Watched
}

func (f watchedFlows) CancelGroup(ctx context.Context, group flow.GroupRef) error {
	return f.watched.change(ctx, groupEntries(actionCancel, group), func(ctx context.Context) error {
		return f.Service.CancelGroup(ctx, group)
	})
}

func (f watchedFlows) DeleteGroup(ctx context.Context, group flow.GroupRef) error {
	return f.watched.change(ctx, groupEntries(actionDelete, group), func(ctx context.Context) error {
		return f.Service.DeleteGroup(ctx, group)
	})
}

func groupEntries(action string, group flow.GroupRef) []Entry {
	return []Entry{{Action: action, Subject: subjectGroup, Key: group.Key, Name: group.Name}}
}
