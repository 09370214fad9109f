package redis

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/store"
)

const oldestServer = 7

// greeting is what a server tells any user of itself.
type greeting struct{ version, mode string }

func hello(ctx context.Context, client goredis.UniversalClient) (greeting, error) {
	cmd := goredis.NewMapStringInterfaceCmd(ctx, "hello")
	if err := client.Process(ctx, cmd); err != nil {
		return greeting{}, err
	}
	return greeting{fmt.Sprint(cmd.Val()["version"]), fmt.Sprint(cmd.Val()["mode"])}, nil
}

// inspect fails on a server that weir cannot use, and returns warnings of the
// settings that can lose jobs.
func (e *engine) inspect(ctx context.Context) (warnings []string, err error) {
	var mu sync.Mutex
	cluster, isCluster := e.client.(*goredis.ClusterClient)
	one := func(ctx context.Context, server goredis.UniversalClient) error {
		found, err := hello(ctx, server)
		if err != nil {
			return err
		}
		major, _, _ := strings.Cut(found.version, ".")
		if n, _ := strconv.Atoi(major); n < oldestServer {
			return fmt.Errorf("the server is Redis %s, and weir needs %d or later", found.version, oldestServer)
		}
		if found.mode == "cluster" && !isCluster {
			return fmt.Errorf("the server is part of a Cluster, and the client is a %T", e.client)
		}
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, e.warningsOf(ctx, server)...)
		return nil
	}
	if isCluster {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, c *goredis.Client) error { return one(ctx, c) })
	} else {
		err = one(ctx, e.client)
	}
	slices.Sort(warnings)
	return slices.Compact(warnings), err
}

// warningsOf reads INFO, as hosted servers seldom allow CONFIG. weir's keys never
// expire, so the volatile policies leave them alone.
func (e *engine) warningsOf(ctx context.Context, server goredis.UniversalClient) (warnings []string) {
	if err := server.Publish(ctx, e.channel(store.Work), "").Err(); goredis.IsPermissionError(err) {
		warnings = append(warnings, fmt.Sprintf("the Redis user may not use the channels &%s:*; polling for jobs every second", e.namespace))
	}
	info := goredis.NewInfoCmd(ctx, "info", "memory", "persistence")
	if err := server.Process(ctx, info); err != nil {
		return append(warnings, fmt.Sprintf("cannot check Redis's appendonly and maxmemory-policy, which decide whether it can lose jobs: %v", err))
	}
	if policy := info.Item("Memory", "maxmemory_policy"); strings.HasPrefix(policy, "allkeys") && info.Item("Memory", "maxmemory") != "0" {
		warnings = append(warnings, fmt.Sprintf("Redis has maxmemory-policy %s, so it drops jobs when it is full; set it to noeviction", policy))
	}
	if info.Item("Persistence", "aof_enabled") == "0" {
		warnings = append(warnings, "Redis has appendonly no, so a restart loses the jobs added since its last snapshot; set it to yes")
	}
	return warnings
}
