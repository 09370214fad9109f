package redis_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestAFullServerRefusesJobsAndCanBeDrained(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	q, _ := client(t, r.URL())
	batch := make([]weir.Spec, 100)
	for i := range batch {
		batch[i] = live.Kind.Spec(strings.Repeat("x", 2000), weir.Key(strconv.Itoa(i)), weir.Delay(time.Duration(i%2)*time.Millisecond))
	}
	for range 30 {
		must(q.Enqueue(t.Context(), batch...))
	}
	check(r.Do("config", "set", "maxmemory", must(strconv.Atoi(info(t, r, "used_memory")))-2<<20))

	changes := info(t, r, "rdb_changes_since_last_save")
	_, err := q.Enqueue(t.Context(), batch...)
	live.WantError(t, err, "Redis server is full")
	live.Equal(t, "uncertain", errors.Is(err, weir.ErrUncertain), false)
	live.Equal(t, "writes", info(t, r, "rdb_changes_since_last_save"), changes)

	late, _ := client(t, r.URL())
	live.Work(t, weir.Worker{Client: late}, func(ctx context.Context, j *live.Job) error {
		if j.Attempt == 1 && j.ID%10 == 0 {
			return weir.RetryAfter(time.Millisecond, errors.Join(errors.New("once more"), j.Checkpoint(ctx, 1)))
		}
		return nil
	})
	live.Await(t, "all have succeeded", func() bool { return totals(t, q) == counts{Succeeded: 3000} })

	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{KeepCount: 10}))
	live.Await(t, "they are pruned", func() bool { return totals(t, q).Succeeded == 10 })
	live.AwaitState(t, q, live.Add(t, q, "with room again"), weir.Succeeded)
}
