package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

const (
	// streamPollEvery is how often a stream of changes reads the store.
	streamPollEvery = 500 * time.Millisecond
	// A stream is never silent for longer than heartbeat, so that both ends notice a dead connection.
	heartbeat = 15 * time.Second
	// maxFollowed is how many jobs one stream may follow.
	maxFollowed = 20
)

func (s *Server) eventRoutes() []route {
	return []route{{
		pattern: "GET /v1/events",
		id:      "streamChanges",
		tenants: ownJobs,
		summary: "Stream changes as server-sent events: stats, job, gone for a job that has been deleted, " +
			"and problem while the store is away",
		query:      []parameter{param[[]string]("job", "Follow these jobs too, up to 20.")},
		role:       Read,
		noDeadline: true,
		reads:      readsNothing,
		serve:      s.streamChanges,
	}}
}

// streamChanges sends the stats and each followed job at first, and again whenever a poll finds them changed.
func (s *Server) streamChanges(c *call) error {
	ids, err := parseIDs("job", c.query["job"])
	if err != nil {
		return err
	}
	if len(ids) > maxFollowed {
		return valid.Errorf("job", "there are %d, and the limit is %d", len(ids), maxFollowed)
	}
	if len(ids) == 0 && c.token.isTenant() {
		return fmt.Errorf("%w; it can follow its own jobs, with ?job=ID", errTenantToken)
	}
	done, err := c.beginWait(0)
	if err != nil {
		return err
	}
	defer done()

	feed := &feed{call: c, reader: s.newCaller(c.token, s.recent).client, sent: map[int64][sha256.Size]byte{}}
	for {
		err := feed.poll(ids)
		skipped := errors.Is(err, errBusy) && c.answered // The next poll makes up for this one.
		if err != nil && !skipped {
			return err
		}
		if err := feed.keepAlive(); err != nil {
			return err
		}
		select {
		case <-time.After(streamPollEvery):
		case <-c.ctx.Done():
			return nil
		case <-s.stopping.Done():
			return nil
		}
	}
}

// statsSubject stands for the stats in [feed.sent]. No job has this id.
const statsSubject = 0

// feed is one stream of changes. It remembers what it has sent, so that it sends nothing twice.
type feed struct {
	*call
	reader *weir.Client
	sent   map[int64][sha256.Size]byte // the hash of the last event of each subject: a job's id, or statsSubject
	sentAt time.Time
}

// keepAlive sends a comment if the stream has been silent for too long.
func (f *feed) keepAlive() error {
	if time.Since(f.sentAt) <= heartbeat {
		return nil
	}
	f.sentAt = time.Now()
	if !f.answered {
		f.beginStream("text/event-stream")
	}
	return f.flush([]byte(":\n\n"))
}

// poll sends an event for the stats and for each job, if they have changed.
func (f *feed) poll(ids []int64) error {
	storeFailed := false
	err := f.sendIfChanged(statsSubject, func(ctx context.Context) (string, any) {
		if f.token.isTenant() { // The stats count the jobs of all tenants.
			return "", nil
		}
		queues, err := f.reader.Stats(ctx)
		if err != nil {
			storeFailed = true
			return "problem", problem.Of(err)
		}
		return "stats", stats{Queues: queues}
	})
	if err != nil || storeFailed {
		return err
	}
	for _, id := range ids {
		err := f.sendIfChanged(id, func(ctx context.Context) (string, any) { return f.readJob(ctx, id) })
		if err != nil {
			return err
		}
	}
	return nil
}

// readJob returns the event for a job. Its name is empty if the job cannot be read now.
func (f *feed) readJob(ctx context.Context, id int64) (name string, v any) {
	job, err := f.reader.Get(ctx, id)
	switch {
	case errors.Is(err, weir.ErrNotFound):
		return "gone", map[string]string{"id": fmt.Sprint(id)}
	case err != nil:
		return "", nil
	default:
		return "job", job
	}
}

// sendIfChanged sends the event that read returns, unless it has no name or equals the subject's last event.
func (f *feed) sendIfChanged(subject int64, read func(context.Context) (name string, v any)) error {
	defer f.account.Set(budget.Transfers, 0)
	defer f.endWork()
	err := f.beginWork(readsJob)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(f.ctx, readyDeadline)
	defer cancel()
	name, v := read(ctx)
	if name == "" || f.ctx.Err() != nil {
		return nil
	}
	data, err := marshal(v)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(data)
	if hash == f.sent[subject] {
		return nil
	}
	err = f.reserveAnswer(len(data))
	if err != nil {
		return err
	}
	f.sent[subject] = hash
	f.sentAt = time.Now()
	return f.rawEvent(name, data)
}

// recentStats is a store whose stats can be a moment old, so that all streams share one call of Stats.
type recentStats struct {
	store.Store

	mu     sync.Mutex
	at     time.Time
	queues []store.QueueStats
	err    error
}

func (r *recentStats) Stats(ctx context.Context) ([]store.QueueStats, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > streamPollEvery/2 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyDeadline)
		defer cancel()
		r.queues, r.err = r.Store.Stats(ctx)
		r.at = time.Now()
	}
	return slices.Clone(r.queues), r.err
}
