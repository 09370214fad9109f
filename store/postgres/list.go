package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxCandidates bounds the jobs that are put together for one page.
const maxCandidates = 2 * store.MaxPage

func (e *engine) Get(ctx context.Context, id int64) (store.Job, []store.Event, error) {
	var row jobRow
	var history []store.Event
	if err := e.row(ctx, e.shared, call("get", version(), id), append(row.fields(), &history)...); err != nil {
		return store.Job{}, nil, err
	}
	if row.ID == 0 {
		return store.Job{}, nil, store.ErrNotFound
	}
	for i := range history {
		history[i].At = history[i].At.UTC()
	}
	return row.job(), history, nil
}

// List first finds jobs by what never changes about them, and then sifts those by the rest.
func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	ids, err := e.candidates(ctx, &f)
	if err != nil {
		return store.Page{}, err
	}
	var pager store.Pager
	if len(ids) == maxCandidates {
		pager.Next = ids[len(ids)-1]
	}
	var row jobRow
	page := call("page", version(), ids, store.StateNames(f.States), f.Error, f.Limit, store.MaxPageBytes, f.Brief)
	err = e.rows(ctx, e.shared, page, row.fields(), func() error {
		pager.Add(row.job(), &f)
		row = jobRow{}
		return nil
	})
	return pager.Page, err
}

func (e *engine) candidates(ctx context.Context, f *store.Filter) (ids []int64, err error) {
	low, high := f.Range()
	var id int64
	err = e.rows(ctx, e.shared,
		call("candidates", sourceOf(f), f.IDs, low, high, orNull(f.Queues), orNull(f.Keys), orNull(f.Kinds), f.Newest, maxCandidates),
		[]any{&id}, func() error { ids = append(ids, id); return nil })
	return ids, err
}

func sourceOf(f *store.Filter) string {
	switch {
	case len(f.IDs) > 0:
		return "ids"
	case slices.Equal(f.States, []store.State{store.Running}):
		return "held"
	case f.OnlyUnusual():
		return "status"
	default:
		return "job"
	}
}

func orNull(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return list
}

// jobRow is a row of weir.job_brief as JSON, and the bytes that may come with it.
type jobRow struct {
	store.Job
	Attempts   int           `json:"attempts"`
	MaxStalls  int           `json:"max_stalls"`
	Backoff    time.Duration `json:"backoff"`
	Timeout    time.Duration `json:"timeout"`
	CreatedAt  time.Time     `json:"created_at"`
	UpdatedAt  time.Time     `json:"updated_at"`
	RunAt      time.Time     `json:"run_at"`
	StartedAt  time.Time     `json:"started_at"`
	FinishedAt time.Time     `json:"finished_at"`
	ExpiresAt  time.Time     `json:"expires_at"`
	UniqueName string        `json:"unique_name"`
	UniqueFor  int64         `json:"unique_micros"`
}

func (r *jobRow) fields() []any {
	return []any{r, &r.Meta, &r.Payload, &r.Result, &r.Progress, &r.Checkpoint}
}

func (r *jobRow) job() store.Job {
	j := r.Job
	j.Policy = store.Policy{Attempts: r.Attempts, MaxStalls: r.MaxStalls, Backoff: r.Backoff, Timeout: r.Timeout}
	j.Unique = store.Unique{Name: r.UniqueName, Period: time.Duration(r.UniqueFor) * time.Microsecond}
	j.CreatedAt, j.UpdatedAt, j.RunAt = r.CreatedAt.UTC(), r.UpdatedAt.UTC(), r.RunAt.UTC()
	j.StartedAt, j.FinishedAt, j.ExpiresAt = r.StartedAt.UTC(), r.FinishedAt.UTC(), r.ExpiresAt.UTC()
	return j
}
