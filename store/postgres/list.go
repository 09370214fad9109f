package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// maxScan bounds the jobs whose fixed fields one page looks at.
	maxScan = 10_000
	// maxCandidates bounds those of them that the page reads whole, to check the rest of its filter.
	maxCandidates = 2 * store.MaxPage
)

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

func (e *engine) Existing(ctx context.Context, tx store.Tx, ids []int64) ([]int64, error) {
	var existing []int64
	var err error
	query := call("existing_ids", version(), ids)
	if tx == (store.Tx{}) {
		err = e.row(ctx, e.poolFor(ctx, false), query, jsonColumn{&existing})
	} else {
		err = e.rowIn(ctx, tx, query, jsonColumn{&existing})
	}
	if err != nil {
		return nil, err
	}
	return store.Among(ids, existing), nil
}

// List first finds jobs by what never changes about them, and then applies the rest of the filter to those.
func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	ids, next, err := e.candidates(ctx, &f)
	if err != nil {
		return store.Page{}, err
	}
	pager := store.Pager{Page: store.Page{Next: next}}
	var row jobRow
	first, last := f.Span()
	page := call("page", version(),
		ids, store.StateNames(f.States), f.Error, f.Erring, first, last, f.Limit, store.MaxPageBytes, f.Brief)
	err = e.rows(ctx, e.shared, page, row.fields(), func() error {
		pager.Add(row.job(), &f)
		row = jobRow{}
		return nil
	})
	return pager.Page, err
}

// candidates returns the jobs that may match f. next is the id after which the following page starts, or 0 if
// there are no more jobs to look at.
func (e *engine) candidates(ctx context.Context, f *store.Filter) (ids []int64, next int64, err error) {
	low, high := f.Range()
	source := sourceOf(f)
	given := f.IDs
	if source == "index" {
		source = "ids"
		given, err = e.lookUp(ctx, f)
		if err != nil || len(given) == 0 {
			return nil, 0, err
		}
		if len(given) == maxCandidates {
			next = given[len(given)-1]
		}
	}
	erring := f.Erring || f.Error != ""
	scansTable := source == "job" || source == "status"
	skipsRows := len(f.Queues) > 0 || len(f.Keys) > 0 || len(f.Kinds) > 0 || erring
	if scansTable && skipsRows { // Narrow the range to maxScan rows, since none of them may match.
		edge := call("scan_edge", source, low, high, f.Newest, maxScan)
		err = e.rows(ctx, e.shared, edge, []any{&next}, func() error {
			low, high = f.RangeThrough(next)
			return nil
		})
		if err != nil {
			return nil, 0, err
		}
	}
	var id int64
	query := call("candidates", source, given, low, high, orNull(f.Queues), orNull(f.Keys), orNull(f.Kinds),
		f.Name, f.Newest, maxCandidates, erring, f.Error)
	err = e.rows(ctx, e.shared, query, []any{&id}, func() error {
		ids = append(ids, id)
		return nil
	})
	if len(ids) == maxCandidates {
		next = id
	}
	return ids, next, err
}

// lookUp returns the next ids that an index has for the name or the keys of f, up to maxCandidates of them.
// If f has both, and many jobs have the name, it goes by the keys if those have fewer.
func (e *engine) lookUp(ctx context.Context, f *store.Filter) ([]int64, error) {
	low, high := f.Range()
	var byName, byKey []int64
	if f.Name != "" {
		err := e.row(ctx, e.shared, call("ids_by_name", f.Name, low, high, f.Newest, maxCandidates), &byName)
		if err != nil || len(byName) < maxCandidates || !hasIndexedKeys(f) {
			return byName, err
		}
	}
	err := e.row(ctx, e.shared, call("ids_by_key", f.Keys, low, high, f.Newest, maxCandidates), &byKey)
	if f.Name != "" && len(byKey) == maxCandidates {
		return byName, err
	}
	return byKey, err
}

// hasIndexedKeys reports whether f matches only jobs that the index by key has. It leaves out those of the empty key.
func hasIndexedKeys(f *store.Filter) bool { return len(f.Keys) > 0 && !slices.Contains(f.Keys, "") }

// sourceOf names the smallest set that has all the jobs which f can match: its own ids, an index or a table.
func sourceOf(f *store.Filter) string {
	switch {
	case len(f.IDs) > 0:
		return "ids"
	case f.OnlyRunning():
		return "held"
	case f.Name != "" || hasIndexedKeys(f):
		return "index"
	case f.OnlyUnusual():
		return "status"
	default:
		return "job"
	}
}

// orNull makes an empty list NULL, which weir.candidates takes to mean any.
func orNull(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return list
}

// jobRow is a row of weir.job_brief as JSON, and the bytes that may come with it. The fields of store.Job
// are filled from the columns that have their names. The other columns need the fields that are declared here.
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
	Behind     int64         `json:"behind"`
}

func (r *jobRow) fields() []any {
	return []any{r, &r.Meta, &r.Payload, &r.Result, &r.Progress, &r.Checkpoint}
}

func (r *jobRow) job() store.Job {
	j := r.Job
	j.Predecessor = r.Behind
	j.Policy = store.Policy{Attempts: r.Attempts, MaxStalls: r.MaxStalls, Backoff: r.Backoff, Timeout: r.Timeout}
	j.Unique = store.Unique{Name: store.PlainName(r.UniqueName), Period: time.Duration(r.UniqueFor) * time.Microsecond}
	j.CreatedAt = r.CreatedAt.UTC()
	j.UpdatedAt = r.UpdatedAt.UTC()
	j.RunAt = r.RunAt.UTC()
	j.StartedAt = r.StartedAt.UTC()
	j.FinishedAt = r.FinishedAt.UTC()
	j.ExpiresAt = r.ExpiresAt.UTC()
	return j
}
