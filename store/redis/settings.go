package redis

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/weir/weir/internal/store"
)

// unchanged is the argument for a setting that stays as it is. emptyIfNil and emptyIfZero return it too.
const unchanged = ""

func (e *engine) ConfigureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	p := e.ofQueue(queue)
	c := p.call("configure", "queue", queue)
	c.add(emptyIfNil(change.Paused), emptyIfNil(change.Ordered), emptyIfNil(change.ShareTime))
	addLimitsChange(c, change.Limits)
	addLimitsChange(c, change.KeyLimits)
	retention := change.Retention
	c.add(emptyIfZero(retention.Keep), emptyIfZero(retention.KeepFailed), emptyIfZero(int64(retention.KeepCount)))
	if err := p.configure(ctx, c, "permits", queue); err != nil {
		return err
	}
	if !change.ReachesKeys() {
		return nil
	}
	const firstPage = ""
	return p.configure(ctx, p.call("configure", "recompute", queue, firstPage), "recompute", queue)
}

func (e *engine) ConfigureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	p := e.ofQueue(queue)
	c := p.call("configure", "key", queue, key, emptyIfNil(change.Paused), emptyIfZero(change.Weight))
	addLimitsChange(c, change.Limits)
	return p.configure(ctx, c, "permits", queue)
}

// configure makes a call of lua/configure.lua. While the script returns a cursor, it goes on with nextStep.
func (p *partition) configure(ctx context.Context, c *call, nextStep, queue string) error {
	for {
		r, err := p.run(ctx, c)
		if err != nil {
			return err
		}
		cursor := r.text()
		if cursor == "" {
			return nil
		}
		c = p.call("configure", nextStep, queue, cursor)
	}
}

// addLimitsChange adds an argument for each field of the limits in lua/lib/limit.lua.
func addLimitsChange(c *call, change store.LimitsChange) {
	c.add(emptyIfNil(change.Concurrency), emptyIfNil(change.Backlog))
	rate := change.Rate
	if rate == nil {
		c.add(unchanged, unchanged, unchanged, unchanged)
		return
	}
	// A count of 0 removes a rate, and a count of -1 exempts a key from the default. Such a rate has no spacing, so
	// the count is sent in its place.
	spacing := cmp.Or(rate.Spacing(), int64(rate.Count))
	c.add(spacing, rate.Burst, rate.Count, rate.Per.Microseconds())
}

func emptyIfNil[T any](v *T) any {
	if v == nil {
		return ""
	}
	return *v
}

func emptyIfZero[N ~int64](n N) any {
	if n == 0 {
		return ""
	}
	return int64(n)
}

// readRules reads a queue's rules as lua/lib/limit.lua stores them. An empty string gives the defaults.
func readRules(stored packed, settings *store.QueueSettings) {
	settings.Ordered = stored.bool()
	stored.take(1)             // a flag that only programs of format 1 use
	stored.take(2 * countSize) // the numbers of keys that have limits of their own
	settings.Limits = readLimits(&stored)
	settings.KeyLimits = readLimits(&stored)
}

// readLimits consumes a set of limits. An empty string gives no limits.
func readLimits(stored *packed) (limits store.Limits) {
	limits.Concurrency = int(stored.int(countSize))
	limits.Backlog = int(stored.int(countSize))
	stored.take(numberSize) // the spacing, which follows from the rate
	limits.Rate.Burst = stored.count()
	limits.Rate.Count = int(stored.int(countSize))
	limits.Rate.Per = stored.micros()
	return limits
}

// readRetention consumes a queue's three settings of retention, and fills in the defaults.
func readRetention(r *reply) store.Retention {
	setting := func() int64 {
		n, _ := strconv.ParseInt(r.text(), 10, 64) // An empty setting gives 0, which stands for the default.
		return n
	}
	own := store.Retention{
		Keep:       time.Duration(setting()),
		KeepFailed: time.Duration(setting()),
		KeepCount:  int(setting()),
	}
	return own.Or(defaultRetention)
}
