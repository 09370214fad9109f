package memory

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (keptIDs bool, err error) {
	err = e.atomically(ctx, func() error {
		if e.recordVersion(swap.Name) != swap.Old {
			return store.ErrConflict
		}
		keptIDs = jobs[0].ID > e.lastID
		var ids []int64
		for _, archived := range jobs {
			if !keptIDs {
				archived.ID = e.lastID + 1
			}
			e.restoreJob(&archived)
			ids = append(ids, archived.ID)
		}
		swap.ListIDs(ids)
		e.giveTurns()
		e.writeRecord(swap.Record, store.Receipt{})
		return nil
	})
	return keptIDs, err
}

func (e *engine) restoreJob(archived *store.ArchivedJob) {
	j := &job{Job: archived.Job, history: slices.Clone(archived.History)}
	j.Job = j.snapshot() // the store must not keep the caller's slices
	j.Attached = false
	for _, attachment := range archived.Attachments {
		j.attach(attachment.Name, attachment.Value, attachment.At)
	}
	j.addTags(archived.Tags...)
	if archived.Named {
		e.restoreName(j)
	}
	e.lastID = j.ID
	j.JoinSequence()
	e.insert(j)
}

// restoreName makes a job the latest of its unique name, unless an unfinished job has the name.
func (e *engine) restoreName(j *job) {
	names := e.names[j.namePath()]
	qualifier := names.Qualifier(j.Kind, e.findJob, e.now)
	if names[qualifier].Holder(e.findJob) == nil {
		e.putName(j.namePath(), qualifier, store.Name{Latest: j.ID, Since: j.CreatedAt.UnixMicro()})
	}
}
