//go:build unix

package redis_test

import (
	"context"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/redis"
)

var backend = storetest.Backend{
	NewAddress: func(t *testing.T) string { return newURL(server(t)) },
	Open:       func(ctx context.Context, url string) (weir.Store, error) { return redis.Open(ctx, url) },
}

func init() { storetest.PlayChild(backend) }

func TestProcesses(t *testing.T) { storetest.RunProcesses(t, backend) }

func TestALimitHoldsThroughARestart(t *testing.T) {
	t.Parallel()
	r := ownServer(t, "appendonly yes", "appendfsync always")
	storetest.RunLimitThroughRestart(t, backend, newURL(r), func() {
		r.Crash()
		check(r.Start())
	})
}

func TestSharedLimitsHoldThroughARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	t.Parallel()
	r := ownServer(t, "appendonly yes", "appendfsync always")
	own := backend
	own.NewAddress = func(*testing.T) string { return newURL(r) }
	storetest.RunSharedLimits(t, own, func() {
		r.Crash()
		check(r.Start())
	})
}

func TestSharedLimitsHoldOnACluster(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	t.Parallel()
	cluster := ownCluster(t, false)
	for _, r := range cluster {
		check(r.Do("config", "set", "appendfsync", "always"))
		check(r.Do("config", "rewrite"))
	}
	restart := func() {
		for _, r := range cluster {
			r.Crash()
			check(r.Start())
		}
	}
	own := backend
	own.NewAddress = func(*testing.T) string { return newURL(cluster[0]) }
	storetest.RunLimitThroughRestart(t, own, own.NewAddress(t), restart)

	withJobs := 0
	for _, r := range cluster {
		withJobs += min(1, len(must(r.Client.Keys(t.Context(), "*:job:*").Result())))
	}
	live.Equal(t, "the queues are on several servers", withJobs > 1, true)
	storetest.RunSharedLimits(t, own, restart)
}
