package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/valid"
)

const (
	lookEvery = 500 * time.Millisecond
	// A stream is never silent for longer than this, so that both ends notice a dead connection.
	heartbeat   = 15 * time.Second
	maxFollowed = 20
)

func (s *Server) eventRoutes() []route {
	return []route{{
		pattern: "GET /v1/events", id: "streamChanges", role: Read, endless: true, serve: s.streamChanges,
		summary: "Stream changes as server-sent events: stats, job, gone for a job that has been deleted, and problem while the store is away",
		query:   []parameter{{"job", "Follow these jobs too, up to 20.", []string{}}},
	}}
}

// streamChanges sends each thing as it is at first, and again whenever it is found to differ.
func (s *Server) streamChanges(c *call) error {
	var ids []int64
	for _, text := range c.query["job"] {
		id, err := parseID("job", text)
		if ids = append(ids, id); err != nil {
			return err
		}
	}
	if len(ids) > maxFollowed {
		return valid.Errorf("job", "there are %d, and the limit is %d", len(ids), maxFollowed)
	}
	done, err := c.linger()
	if err != nil {
		return err
	}
	defer done()

	feed := &feed{call: c, reader: s.newCaller(c.token, s.recent).client, sent: map[int64][]byte{}}
	for err == nil {
		if err = feed.look(ids); err == nil && time.Since(feed.sentAt) > heartbeat {
			feed.sentAt, err = time.Now(), c.flush([]byte(":\n\n"))
		}
		select {
		case <-time.After(lookEvery):
		case <-c.ctx.Done():
			return nil
		case <-s.stopping.Done():
			return nil
		}
	}
	return err
}

// feed is what a stream has been sent: for each job, and under 0 the stats.
type feed struct {
	*call
	reader *weir.Client
	sent   map[int64][]byte
	sentAt time.Time
}

func (f *feed) look(ids []int64) error {
	ctx, cancel := context.WithTimeout(f.ctx, readyDeadline)
	defer cancel()
	queues, err := f.reader.Stats(ctx)
	if err != nil {
		return f.offer(0, "problem", problem.Of(err))
	}
	err = f.offer(0, "stats", stats{queues})
	for _, id := range ids {
		switch job, getErr := f.reader.Get(ctx, id); {
		case err != nil:
		case errors.Is(getErr, weir.ErrNotFound):
			err = f.offer(id, "gone", map[string]string{"id": fmt.Sprint(id)})
		case getErr == nil:
			err = f.offer(id, "job", job)
		}
	}
	return err
}

func (f *feed) offer(subject int64, name string, v any) error {
	data, err := marshal(v)
	if err != nil || bytes.Equal(data, f.sent[subject]) {
		return err
	}
	f.sent[subject], f.sentAt = data, time.Now()
	return f.rawEvent(name, data)
}

// recentStats is a store whose stats can be a moment old, so that all streams share one call.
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
	if time.Since(r.at) > lookEvery/2 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyDeadline)
		defer cancel()
		r.queues, r.err = r.Store.Stats(ctx)
		r.at = time.Now()
	}
	return slices.Clone(r.queues), r.err
}
