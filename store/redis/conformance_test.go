package redis_test

import (
	"context"
	"crypto/rand"
	"regexp"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/redis"
)

func fixture(s weir.Store) storetest.Fixture {
	return storetest.Fixture{Store: s, MaxPromote: 100, KeepCount: 100_000}
}

// acrossPartitions has the groups of cases that call most on the layer which fans calls out.
var acrossPartitions = regexp.MustCompile(`/(durable|one_outcome|stalls|export|outbox|groups|after|follow|steps)`)

func TestConformance(t *testing.T) {
	// The suite expects ids to rise across its two queues, which share a partition of 23.
	for _, partitions := range []int{1, 23} {
		t.Run(strconv.Itoa(partitions)+" partitions", func(t *testing.T) {
			// A case of flat cost counts all commands of its server, so each gets its own.
			busy, quiet := server(t), make(chan *testserver.Redis, 3)
			runsAll := !testing.Short() || partitions == 1
			for runsAll && len(quiet) < cap(quiet) {
				quiet <- ownServer(t)
			}
			close(quiet)
			storetest.Run(t, func(t *testing.T) storetest.Fixture {
				if !runsAll && !acrossPartitions.MatchString(t.Name()) {
					t.Skip("it is for scripts/test --long")
				}
				if strings.Contains(t.Name(), "flat_cost") {
					return inBubble(t, <-quiet, partitions)
				}
				return inBubble(t, busy, partitions)
			})
		})
	}
}

func inBubble(t *testing.T, r *testserver.Redis, partitions int) storetest.Fixture {
	// To wait for a connection or for its turn to dial, the client would share timers with other bubbles.
	c := goredis.NewClient(&goredis.Options{Addr: r.Addr(), Password: testserver.RedisPassword, Dialer: dialInBubble, ReadTimeout: -1, PoolSize: 1000})
	t.Cleanup(func() { check(c.Close()) })
	ctx, namespace := context.Background(), rand.Text()
	connect := func() weir.Store {
		return must(redis.Wrap(ctx, c, redis.Namespace(namespace), redis.Partitions(partitions)))
	}

	f := fixture(connect())
	f.Connect = connect
	f.CountStored = func() (n int) {
		for _, key := range must(c.Keys(ctx, namespace+":*").Result()) {
			if !strings.HasSuffix(key, ":meta") {
				n++
			}
		}
		return n
	}
	f.Search = func(text string) []string { return keysWith(t, c, namespace+":*", text) }
	f.Steps = func() int64 {
		return must(strconv.ParseInt(c.InfoMap(ctx, "stats").Item("Stats", "total_commands_processed"), 10, 64))
	}
	return f
}

func TestAgreesWithMemory(t *testing.T) {
	t.Parallel()
	r := server(t)
	storetest.Compare(t, func(t *testing.T) storetest.Fixture { return fixture(open(t, newURL(r))) })
}
