package redis

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// An exchange that goes to the home partition reads the version of [store.Request.Record] in its script. This file
// serves the exchanges of workers that have no queue there.
const (
	// maxVersionAge is how long a version is used before it is read again.
	maxVersionAge = 100 * time.Millisecond
	// versionTimeout is how long a home partition that does not answer can hold up an exchange.
	versionTimeout = time.Second
)

// versionCache has the version that this process has read last.
type versionCache struct {
	latest atomic.Pointer[cachedVersion]
	swaps  atomic.Int64 // counts this process's swaps, whose effects it must see at once
}

type cachedVersion struct {
	name    string
	version int64
	readAt  time.Time
	swaps   int64 // the count of swaps before the read
}

// recentVersion returns the version of a record of the home partition. While that partition is unavailable, it returns
// the last version that it has read, so that the workers of other partitions keep their leases.
func (e *engine) recentVersion(ctx context.Context, name string) (int64, error) {
	swaps := e.versions.swaps.Load()
	cached := e.versions.latest.Load()
	isKnown := cached != nil && cached.name == name
	if isKnown && cached.swaps == swaps && time.Since(cached.readAt) < maxVersionAge {
		return cached.version, nil
	}

	version, err := e.readVersion(ctx, name)
	if err != nil {
		if !isKnown || ctx.Err() != nil {
			return 0, err
		}
		version = cached.version
	}
	e.versions.latest.Store(&cachedVersion{name: name, version: version, readAt: time.Now(), swaps: swaps})
	return version, nil
}

func (e *engine) readVersion(ctx context.Context, name string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	stored, err := e.client.HGet(ctx, e.home().root+"schedules", name).Result()
	if err != nil && !errors.Is(err, goredis.Nil) {
		return 0, translate(err)
	}
	record := packed(stored)
	return record.number(), nil
}
