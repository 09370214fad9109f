package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
)

// workerRow is a row of weir.workers. It is read as JSON, since formats differ in its columns.
type workerRow struct {
	Lease       int64     `json:"lease"`
	Name        string    `json:"name"`
	Queues      []string  `json:"queues"`
	Concurrency int       `json:"concurrency"`
	Format      int       `json:"format"`
	Held        int       `json:"held"`
	StartedAt   time.Time `json:"started_at"`
	SeenAt      time.Time `json:"seen_at"`
	Overdue     bool      `json:"overdue"`
}

func (e *engine) Workers(ctx context.Context) ([]store.WorkerStats, error) {
	var rows []workerRow
	err := e.row(ctx, e.poolFor(ctx, false), call("workers", version(), e.now()), &rows)
	if codeOf(err) == codeNoFunction {
		rows, err = e.unmigratedWorkers(ctx)
	}
	var all []store.WorkerStats
	for _, r := range rows {
		all = append(all, store.WorkerStats{
			Lease: r.Lease,
			Worker: store.Worker{
				Name:        r.Name,
				Queues:      r.Queues,
				Concurrency: r.Concurrency,
				Format:      max(1, r.Format), // format 1 has no such column
			},
			Held:      r.Held,
			StartedAt: r.StartedAt.UTC(),
			SeenAt:    r.SeenAt.UTC(),
			Overdue:   r.Overdue,
		})
	}
	return all, err
}

// unmigratedWorkers asks the functions of the schema's own format, for someone who is planning its migration.
func (e *engine) unmigratedWorkers(ctx context.Context) (rows []workerRow, err error) {
	found, err := e.Format(ctx)
	if err != nil {
		return nil, err
	}
	query := e.schema.rename(versioned(statements()["workers"], found.Version))
	err = e.shared.QueryRow(ctx, query, pgx.QueryExecModeExec, found.Version, nil).Scan(&rows)
	return rows, err
}
