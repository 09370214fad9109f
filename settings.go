package weir

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/fair"
	"github.com/weir/weir/internal/store"
)

// NoLimit lifts a limit in [QueueSettings], whether that is a duration or a count.
const NoLimit = store.NoLimit

// QueueSettings are the settings of a queue. In [Client.SetQueue], a field that
// is zero is left as it is.
type QueueSettings struct {
	// Keep is how long succeeded jobs are kept. The default is 24 hours.
	Keep time.Duration
	// KeepFailed is how long failed, cancelled and expired jobs are kept. The
	// default is 30 days.
	KeepFailed time.Duration
	// KeepCount is the most jobs kept in each final state. The default is
	// 1,000,000, or 100,000 on Redis.
	KeepCount int
}

// KeySettings are the settings of one key in a queue. In [Client.SetKey], a
// field that is zero is left as it is.
type KeySettings struct {
	// Weight is the key's share of the starts, from 0.001 to 1000. The default is 1.
	Weight float64
}

// SetQueue changes a queue's settings. The queue need not have any jobs yet.
func (c *Client) SetQueue(ctx context.Context, queue string, s QueueSettings) error {
	if err := cmp.Or(checkLimit("keep", s.Keep), checkLimit("keep-failed", s.KeepFailed), checkLimit("keep-count", s.KeepCount)); err != nil {
		return err
	}
	return c.configureQueue(ctx, queue, store.QueueChange{Retention: store.Retention(s)})
}

func checkLimit[T int | time.Duration](field string, v T) error {
	if v < 0 && v != NoLimit {
		return invalid(field, "%v is negative", v)
	}
	return nil
}

// SetKey changes the settings of a key in a queue, for its waiting jobs too.
func (c *Client) SetKey(ctx context.Context, queue, key string, s KeySettings) error {
	if inRange := s.Weight >= 0.001 && s.Weight <= 1000; !inRange && s.Weight != 0 {
		return invalid("weight", "%v is not between 0.001 and 1000", s.Weight)
	}
	return c.configureKey(ctx, queue, key, store.KeyChange{Weight: fair.WeightOf(s.Weight)})
}

// Pause stops workers from claiming a queue's jobs. Jobs can still be added.
// Those that a worker has claimed already may start for another quarter of a second.
func (c *Client) Pause(ctx context.Context, queue string) error {
	return c.configureQueue(ctx, queue, store.QueueChange{Paused: new(true)})
}

// Resume undoes [Client.Pause]. Keys that are paused stay so.
func (c *Client) Resume(ctx context.Context, queue string) error {
	return c.configureQueue(ctx, queue, store.QueueChange{Paused: new(false)})
}

// PauseKey is [Client.Pause] for one key. It holds up no other key.
func (c *Client) PauseKey(ctx context.Context, queue, key string) error {
	return c.configureKey(ctx, queue, key, store.KeyChange{Paused: new(true)})
}

// ResumeKey undoes [Client.PauseKey]. The key has no credit for the time that it lost.
func (c *Client) ResumeKey(ctx context.Context, queue, key string) error {
	return c.configureKey(ctx, queue, key, store.KeyChange{Paused: new(false)})
}

func (c *Client) configureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	if err := checkName("queue", queue); err != nil {
		return err
	}
	if err := c.store.ConfigureQueue(ctx, queue, change); err != nil {
		return fmt.Errorf("set queue %q: %w", queue, err)
	}
	return nil
}

func (c *Client) configureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	if err := cmp.Or(checkName("queue", queue), checkKey("key", key)); err != nil {
		return err
	}
	if err := c.store.ConfigureKey(ctx, queue, key, change); err != nil {
		return fmt.Errorf("set key %q of queue %q: %w", key, queue, err)
	}
	return nil
}
