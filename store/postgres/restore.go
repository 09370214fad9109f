package postgres

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (keptIDs bool, err error) {
	var ids []int64
	var usual, named []bool
	var metas, payloads, results, progresses, checkpoints [][]byte
	briefs := []map[string]any{}
	events := []map[string]any{}
	for i := range jobs {
		job := &jobs[i]
		ids = append(ids, job.ID)
		usual = append(usual, job.Usual())
		named = append(named, job.Named)
		metas = append(metas, job.Meta)
		payloads = append(payloads, job.Payload)
		results = append(results, job.Result)
		progresses = append(progresses, job.Progress)
		checkpoints = append(checkpoints, job.Checkpoint)
		briefs = append(briefs, briefOf(job, i+1))
		events = append(events, eventsOf(job, i+1)...)
	}
	briefsJSON, _ := json.Marshal(briefs) // numbers, text and valid times cannot fail
	eventsJSON, _ := json.Marshal(events)
	args := []any{
		version(), e.now(), ids, string(briefsJSON), string(eventsJSON), usual, named,
		metas, payloads, results, progresses, checkpoints,
	}
	args = append(args, swapColumns([]store.Swap{swap})...)
	err = e.change(ctx, e.shared, call("restore", args...), &keptIDs)
	return keptIDs, err
}

// briefOf returns a row of weir.job_brief. In place of an id it has the job's number in the call, from 1, since the
// server may give the job a new id.
func briefOf(job *store.ArchivedJob, number int) map[string]any {
	row := map[string]any{
		"id":              number,
		"kind":            job.Kind,
		"queue":           job.Queue,
		"key":             job.Key,
		"priority":        job.Priority,
		"state":           job.State,
		"spent":           job.Failures(),
		"stalls":          job.Stalls,
		"suspect":         job.Suspect,
		"events":          len(job.History),
		"error":           job.Error,
		"fresh":           job.Fresh,
		"attempts":        job.Policy.Attempts,
		"max_stalls":      job.Policy.MaxStalls,
		"backoff":         job.Policy.Backoff,
		"timeout":         job.Policy.Timeout,
		"size":            len(job.Payload) + len(job.Meta),
		"checkpoint_size": len(job.Checkpoint),
		"urgent":          job.Urgent,
	}
	if job.Sequence != "" {
		row["sequence"] = job.Sequence
	}
	times := map[string]time.Time{
		"created_at":  job.CreatedAt,
		"updated_at":  job.UpdatedAt,
		"run_at":      job.RunAt,
		"started_at":  job.StartedAt,
		"finished_at": job.FinishedAt,
		"expires_at":  job.ExpiresAt,
	}
	for name, t := range times {
		if !t.IsZero() {
			row[name] = t
		}
	}
	if job.Unique.Name != "" {
		row["unique_name"] = job.Unique.Name
		row["unique_micros"] = job.Unique.Period.Microseconds()
	}
	return row
}

// eventsOf returns a job's rows of weir.event, with the same number in place of its id as [briefOf] gives it.
func eventsOf(job *store.ArchivedJob, number int) (rows []map[string]any) {
	for i, event := range job.History {
		rows = append(rows, map[string]any{
			"id":      number,
			"n":       i + 1,
			"at":      event.At,
			"attempt": event.Attempt,
			"type":    event.Type,
			"worker":  event.Worker,
			"error":   event.Error,
		})
	}
	return rows
}
