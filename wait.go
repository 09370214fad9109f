package weir

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
)

const (
	// waitPollInterval is how often Wait reads its job when no notice comes.
	waitPollInterval = time.Second
	// A busy queue sends notices all the time. So between two reads Wait
	// leaves a tenth of the time that it has waited, up to maxWaitGap.
	maxWaitGap = 100 * time.Millisecond
)

// Wait returns the job once it is in a final state, whichever that is. If ctx
// ends first, it returns ctx's error and the job goes on.
//
// A job is not pruned while it is waited for, nor in the first 3 s after it has ended,
// however little its queue keeps.
func (c *Client) Wait(ctx context.Context, id int64) (*JobInfo, error) {
	job, err := c.Get(ctx, id)
	if err != nil || job.State.Final() {
		return job, err
	}

	release := c.pins.Hold(job.Queue, id)
	defer release(ctx)
	notices, stopWatching := store.Changes(c.store, store.Ended, []string{job.Queue})
	defer stopWatching()

	began := time.Now()
	for {
		job, err = c.Get(ctx, id)
		if err != nil || job.State.Final() {
			return job, err
		}
		poll := min(waitPollInterval, c.pins.Sync(ctx, job.Queue))
		gap := min(time.Since(began)/10, maxWaitGap)
		select {
		case <-time.After(gap):
		case <-ctx.Done():
		}
		select {
		case <-notices:
		case <-time.After(poll):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("job %d is still %s: %w", id, job.State, ctx.Err())
		}
	}
}

// Result waits for a job, and returns what its handler gave [Run.SetResult], or
// the zero R if it gave nothing. If the job did not succeed, the error is a [*JobError].
func Result[R any](ctx context.Context, c *Client, id int64) (R, error) {
	var result R
	job, err := c.Wait(ctx, id)
	switch {
	case err != nil:
		return result, err
	case job.State != Succeeded:
		return result, &JobError{Job: job}
	case job.CodecError != nil && envelope.Is(job.Result):
		return result, fmt.Errorf("job %d: %w", id, job.CodecError)
	case job.Result != nil:
		if err := decode(job.Result, &result); err != nil {
			return result, fmt.Errorf("the result of job %d does not fit %T: %w", id, result, err)
		}
	}
	return result, nil
}
