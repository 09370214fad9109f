package postgres

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Stats(ctx context.Context) (all []store.QueueStats, err error) {
	var s store.QueueStats
	var oldestMicros, keep, keepFailed int64
	var keepCount int
	var limits, keyLimits *limitsRow
	dest := []any{
		&s.Name, &s.Scheduled, &s.Ready, &s.Running, &s.Succeeded, &s.Failed, &s.Cancelled, &s.Expired,
		&s.Blocked, &oldestMicros, &s.Paused, &keep, &keepFailed, &keepCount,
		&s.Ordered, &s.ShareJobs, &limits, &keyLimits, &s.Permits, &s.NextAllowedAt,
	}
	err = e.rows(ctx, e.shared, call("stats", version(), e.now()), dest, func() error {
		s.OldestReady = time.Duration(oldestMicros) * time.Microsecond
		own := store.Retention{Keep: time.Duration(keep), KeepFailed: time.Duration(keepFailed), KeepCount: keepCount}
		s.Retention = own.Or(store.DefaultRetention)
		s.Limits = limits.limits()
		s.KeyLimits = keyLimits.limits()
		// The next queue's limits must not be decoded on top of these.
		limits = nil
		keyLimits = nil
		all = append(all, s)
		return nil
	})
	return all, err
}
