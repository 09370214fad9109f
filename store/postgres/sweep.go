package postgres

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Sweep(ctx context.Context, req store.SweepRequest) (swept store.Swept, err error) {
	var finished []finishedRow
	var stalled, expired []jobRow
	sweep := call("sweep", version(), e.now(), req.Interval, req.Brief)
	if err := e.change(ctx, e.upkeep, sweep, &stalled, &expired, &finished, &swept.More, &swept.SetBack); err != nil {
		return store.Swept{}, err
	}
	e.indexer.wake()
	swept.Stalled = jobsOf(stalled)
	swept.Expired = jobsOf(expired)
	swept.Finished = finishedStatsOf(finished)
	return swept, nil
}

func jobsOf(rows []jobRow) (jobs []store.Job) {
	for i := range rows {
		jobs = append(jobs, rows[i].job())
	}
	return jobs
}
