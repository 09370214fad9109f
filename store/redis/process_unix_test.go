//go:build unix

package redis_test

import (
	"context"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/store/redis"
)

var backend = storetest.Backend{
	NewAddress: func(t *testing.T) string { return newURL(server(t)) },
	Open:       func(ctx context.Context, url string) (weir.Store, error) { return redis.Open(ctx, url) },
}

func init() { storetest.PlayChild(backend) }

func TestProcesses(t *testing.T) { storetest.RunProcesses(t, backend) }

func TestProcessesKilledAtRandom(t *testing.T) {
	t.Run("server", func(t *testing.T) { storetest.RunKills(t, backend) })

	cluster := backend
	cluster.NewAddress = func(t *testing.T) string { return ownCluster(t, false)[0].URL() }
	t.Run("cluster", func(t *testing.T) { storetest.RunKills(t, cluster) })
}

func TestALimitHoldsThroughARestart(t *testing.T) {
	t.Parallel()
	r := ownServer(t, "appendonly yes", "appendfsync always")
	storetest.RunLimitThroughRestart(t, backend, newURL(r), func() {
		r.Crash()
		check(r.Start())
	})
}
