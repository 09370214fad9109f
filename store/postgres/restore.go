package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (keptIDs bool, err error) {
	var ids []int64
	var usual, named []bool
	var metas, payloads, results, progresses, checkpoints [][]byte
	var tags tagging
	var attachments restoredAttachments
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
		tags.addJob(job.Queue, job.Tags)
		attachments.add(job.Attachments, i+1)
		briefs = append(briefs, briefOf(job, i+1))
		events = append(events, eventsOf(job, i+1)...)
	}
	briefsJSON, _ := json.Marshal(briefs) // numbers, text and valid times cannot fail
	eventsJSON, _ := json.Marshal(events)
	args := []any{
		version(), e.now(), ids, string(briefsJSON), string(eventsJSON), usual, named,
		metas, payloads, results, progresses, checkpoints,
	}
	args = slices.Concat(args, tags.args(), attachments.args(), swapColumns([]store.Swap{swap}))
	err = e.change(ctx, e.shared, call("restore", args...), &keptIDs)
	return keptIDs, err
}

// restoredAttachments has the attachments of a restore's jobs, as a slice for each field.
type restoredAttachments struct {
	jobs   []int32 // their numbers in the call, from 1
	names  []string
	values [][]byte
	times  []time.Time
}

func (r *restoredAttachments) add(attachments []store.Attachment, job int) {
	for _, a := range attachments {
		r.jobs = append(r.jobs, int32(job))
		r.names = append(r.names, a.Name)
		r.values = append(r.values, a.Value)
		r.times = append(r.times, a.At)
	}
}

func (r *restoredAttachments) args() []any { return []any{r.jobs, r.names, r.values, r.times} }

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
		"parked":          job.Parked,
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
