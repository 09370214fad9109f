package weir

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/store"
)

// maxSequenceSearch bounds how many of a key's waiting jobs are read to find the first job of a sequence.
const maxSequenceSearch = 20_000

// sequenceReasons says whether a job waits for its turn in its sequence, and which job is first.
func (c *Client) sequenceReasons(ctx context.Context, job *JobInfo) ([]Reason, error) {
	if job.Sequence == "" || job.State != Scheduled {
		return nil, nil
	}
	stored, _, err := c.store.Get(ctx, job.ID)
	if err != nil {
		return nil, fmt.Errorf("job %d: %w", job.ID, err)
	}
	if !stored.AwaitsTurn() {
		return nil, nil
	}
	first, err := c.firstOfSequence(ctx, stored.SequencePath())
	if err != nil {
		return nil, err
	}
	reason := Reason{Cause: CauseBehindJob, Text: fmt.Sprintf("it waits for its turn in sequence %q", job.Sequence)}
	if first != nil && first.ID != job.ID {
		reason.Job = first.ID
		reason.Text += fmt.Sprintf(", where job %d is first, and is %s", first.ID, first.State)
	}
	return []Reason{reason}, nil
}

// firstOfSequence returns the job whose turn it is, or nil if it finds none.
func (c *Client) firstOfSequence(ctx context.Context, path store.SequencePath) (*store.Job, error) {
	filter := store.Filter{
		Queues: []string{path.Queue},
		Keys:   []string{path.Key},
		Limit:  maxSequenceSearch,
		Brief:  true,
	}
	// Running jobs are few, so they are searched first.
	for _, states := range [][]store.State{{store.Running}, {store.Ready, store.Scheduled}} {
		filter.States = states
		for jobs, err := range store.Pages(ctx, c.store, filter) {
			if err != nil {
				return nil, err
			}
			for i := range jobs {
				if jobs[i].Sequence == path.Name && !jobs[i].AwaitsTurn() {
					return &jobs[i], nil
				}
			}
		}
	}
	return nil, nil
}
