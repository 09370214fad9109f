package sqlite

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (keptIDs bool, err error) {
	err = e.writeJobs(ctx, store.Tx{}, func(t *txn) (refusal error) {
		if t.recordVersion(swap.Name) != swap.Old {
			return store.ErrConflict
		}
		keptIDs = jobs[0].ID > t.meta.lastID
		var ids []int64
		for _, archived := range jobs {
			if !keptIDs {
				archived.ID = t.meta.lastID + 1
			}
			t.restoreJob(&archived)
			ids = append(ids, archived.ID)
		}
		t.giveTurns()
		written := swap
		written.Job = 0
		written.ListIDs(ids)
		t.writeRecords([]store.Swap{written}, nil)
		return nil
	})
	return keptIDs, err
}

// restoreJob writes the rows of one job. It changes archived, so that must be a copy of the caller's.
func (t *txn) restoreJob(archived *store.ArchivedJob) {
	j := &archived.Job
	needsStatus := !archived.Usual()
	j.Spent = archived.Failures() // weir_status.spent does not count a success
	var qualifier string
	if archived.Named {
		qualifier = t.restoreName(j)
	}

	t.meta.lastID = j.ID
	j.JoinSequence()
	t.index(j)
	t.exec("restore_job", args{
		"id":         j.ID,
		"seq":        j.Seq,
		"queue":      j.Queue,
		"key":        j.Key,
		"kind":       j.Kind,
		"priority":   j.Priority,
		"created_at": micros(j.CreatedAt),
		"policy":     policyValue(j.Policy),
		"unique_for": int64(j.Unique.Period),
		"name":       store.Qualify(j.Unique.Name, qualifier),
		"meta":       blob(j.Meta),
		"payload":    j.Payload,
	})
	t.addTags(j, archived.Tags)
	if !needsStatus {
		return
	}
	t.putStatus(j)
	t.addOptions(j)
	t.addEvents(j.ID, archived.History)
	for _, a := range archived.Attachments {
		t.attach(j.ID, a.Name, a.Value, a.At)
	}
	if j.Progress != nil || j.Checkpoint != nil {
		t.putReport(j.ID, j.UpdatedAt, j.Progress, j.Checkpoint)
	}
}

// restoreName makes a job the latest of its unique name, unless an unfinished job has
// the name. It returns the qualifier of the record that the job's kind uses.
func (t *txn) restoreName(j *store.Job) (qualifier string) {
	records, jobs := t.loadName(jobPath(j))
	qualifier = records.Qualifier(j.Kind, jobs, t.now)
	if records[qualifier].Holder(jobs) == nil {
		t.putName(store.Qualify(jobPath(j), qualifier), store.Name{Latest: j.ID, Since: j.CreatedAt.UnixMicro()})
	}
	return qualifier
}
