package activity

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir/internal/store"
)

// maxRunning bounds the jobs that [EachRunning] reads. They come in order of id, so the
// jobs left unread tend to be ones that have only just been prefetched.
const maxRunning = 20_000

// EachRunning visits the running jobs of some queues, or of all if queues is nil. A job whose
// StartedAt is zero has been prefetched, or has started since its worker's last exchange.
func EachRunning(ctx context.Context, s store.Store, queues []string, visit func(*store.Job)) error {
	filter := store.Filter{Queues: queues, States: []store.State{store.Running}, Brief: true, Limit: maxRunning}
	for jobs, err := range store.Pages(ctx, s, filter) {
		if err != nil {
			return err
		}
		for i := range jobs {
			visit(&jobs[i])
		}
	}
	return nil
}

// Usage is the recent work of a queue and of its keys. Unlike a [History], it can count runs
// that have not ended, and so shows a key whose jobs hang.
type Usage struct {
	Keys map[string]Work
	All  Work
}

// AddRunning counts what a running job has taken until now, if it has started.
func (u *Usage) AddRunning(job *store.Job, now time.Time) {
	if job.StartedAt.IsZero() {
		return
	}
	work := workOf(job.StartedAt.Sub(job.RunAt), now.Sub(job.StartedAt))
	u.Keys[job.Key] = u.Keys[job.Key].plus(work)
	u.All = u.All.plus(work)
}

// TimeShare returns a key's fraction of the time that the queue's runs took, to four decimal places.
func (u *Usage) TimeShare(key string) float64 {
	const scale = 1e4
	all := u.All.SlotTime()
	if all == 0 {
		return 0
	}
	share := min(1, u.Keys[key].SlotTime().Seconds()/all.Seconds())
	return math.Round(scale*share) / scale
}
