package redis

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (keptIDs bool, err error) {
	p := e.ofQueue(swap.Queue)
	// Ids that come close to maxNumber would leave too few for later jobs.
	mayKeepIDs := len(e.partitions) == 1 && jobs[len(jobs)-1].ID < maxNumber/2
	c := p.swapCall("restore", []store.Swap{swap}, noJobPositions)
	c.replicas = p.replicas
	c.add(mayKeepIDs, jobs[0].ID)
	c.add(swap.WantsIDs(), len(e.partitions), p.index)
	for i := range jobs {
		addArchivedJob(c, &jobs[i])
	}
	r, err := p.run(ctx, c)
	return r.bool(), err
}

// addArchivedJob adds the arguments that restore_job in lua/restore.lua reads.
func addArchivedJob(c *call, job *store.ArchivedJob) {
	createdAt := appendPacked(nil, microsOf(job.CreatedAt), numberSize)
	body, largeContent := appendBody(createdAt, &store.Spec{Body: job.Body, Unique: job.Unique})
	c.add(job.ID, body, string(job.State))
	c.add(microsOf(job.RunAt), microsOf(job.UpdatedAt), microsOf(job.ExpiresAt))
	c.add(microsOf(job.StartedAt), microsOf(job.FinishedAt))
	c.add(job.Failures(), job.Stalls, job.Suspect, job.Fresh, job.Parked)
	c.add(job.Error, packOrdering(job.Urgent, job.Sequence))
	c.add(largeContent, job.Result, job.Progress, job.Checkpoint)
	c.add(appendFingerprint(nil, 0, job.Key), appendFingerprint(nil, 0, job.Unique.Name))
	c.add(job.Usual(), job.Named, len(job.History))
	for _, event := range job.History {
		c.add(packEvent(event))
	}
	successTags, otherTags := packTags(job.Tags)
	c.add(successTags, otherTags, len(job.Attachments))
	for _, attachment := range job.Attachments {
		c.add(attachment.Name, attachment.Value, microsOf(attachment.At))
	}
}
