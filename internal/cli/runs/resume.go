package runs

import (
	"context"
	"crypto/sha256"

	"github.com/weir/weir/internal/store"
)

// Resumed counts the jobs that earlier owners have left.
type Resumed struct {
	Succeeded int
	Failed    int
}

// A digest identifies a record by its content, since its place in the input may change. find lists files in
// no fixed order, and no longer lists those that the command has renamed.
type digest [16]byte

func digestOf(payload []byte) digest {
	sum := sha256.Sum256(payload)
	return digest(sum[:len(digest{})])
}

// resume keeps the jobs that have succeeded or that other workers are running, and deletes the rest.
func (r *Run) resume(ctx context.Context, previous state) error {
	if err := r.retain(ctx); err != nil {
		return err
	}
	// From here on, a worker that has joined can claim nothing more.
	if err := r.deleteJobs(ctx, r.Name, store.Scheduled, store.Ready); err != nil {
		return err
	}

	r.Resumed = &Resumed{}
	r.earlier = map[digest][]int64{}
	for jobs, err := range store.Pages(ctx, r.Store, store.Filter{Queues: []string{r.Name}, Kinds: []string{r.Kind}}) {
		if err != nil {
			return err
		}
		var unwanted []int64
		for i := range jobs {
			job := &jobs[i]
			r.Resumed.count(job.State)
			// The commands of an owner die with it, so its jobs need not wait for its lease to run out.
			isRunningElsewhere := job.State == store.Running && job.Worker != previous.Worker
			if job.State == store.Succeeded || isRunningElsewhere {
				d := digestOf(job.Payload)
				r.earlier[d] = append(r.earlier[d], job.ID)
			} else {
				unwanted = append(unwanted, job.ID)
			}
		}
		if err := r.delete(ctx, unwanted); err != nil {
			return err
		}
	}
	return nil
}

func (r *Resumed) count(state store.State) {
	switch state {
	case store.Succeeded:
		r.Succeeded++
	case store.Failed:
		r.Failed++
	}
}

// takeEarlier returns the id of an earlier job with a payload, or 0. Each job stands for one record, so a record
// that is in the input twice runs twice.
func (r *Run) takeEarlier(payload []byte) int64 {
	if len(r.earlier) == 0 {
		return 0
	}
	d := digestOf(payload)
	ids := r.earlier[d]
	if len(ids) == 0 {
		return 0
	}
	r.earlier[d] = ids[1:]
	if len(ids) == 1 {
		delete(r.earlier, d)
	}
	return ids[0]
}

// Unmatched counts the earlier jobs whose records have not been in the input.
func (r *Run) Unmatched() (n int) {
	for _, ids := range r.earlier {
		n += len(ids)
	}
	return n
}
