package redis_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// keysWith returns those of the Redis keys that match a pattern which have a text in their names or contents.
func keysWith(t *testing.T, c *goredis.Client, pattern, text string) (found []string) {
	ctx := t.Context()
	for _, key := range must(c.Keys(ctx, pattern).Result()) {
		commands := map[string][]any{
			"string": {"get", key},
			"hash":   {"hgetall", key},
			"list":   {"lrange", key, 0, -1},
			"set":    {"smembers", key},
			"zset":   {"zrange", key, 0, -1},
		}
		command := commands[must(c.Type(ctx, key).Result())]
		content := must(c.Do(ctx, command...).Result())
		if strings.Contains(fmt.Sprint(key, content), text) {
			found = append(found, key)
		}
	}
	return found
}

// specOf returns a job for the store itself, whose kind is its queue.
func specOf(queue, key, payload string) store.Spec {
	body := store.Body{Kind: queue, Queue: queue, Key: key, Policy: store.DefaultPolicy, Payload: []byte(payload)}
	return store.Spec{Body: body}
}

func idsOf(t *testing.T, s store.Store, f store.Filter) (ids []int64) {
	for jobs, err := range store.Pages(t.Context(), s, f) {
		for _, job := range must(jobs, err) {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

func TestAForgottenKeyIsNowhere(t *testing.T) {
	t.Parallel()
	const (
		key    = `ac*me[\` // A scan would take it for a pattern.
		secret = `"secret"`
	)
	for _, partitions := range []string{"1", "5"} {
		t.Run(partitions+" partitions", func(t *testing.T) {
			ctx := t.Context()
			r := ownServer(t)
			opened := open(t, r.URL()+"&partitions="+partitions)
			q, _ := live.Client(opened)
			s := store.Of(opened)
			l := live.NewLease(t, opened)
			queue := live.Kind.Name()
			check(q.SetKey(ctx, queue, key, weir.KeySettings{Weight: 2, MaxBacklog: 99, Rate: weir.Rate{Count: 99, Burst: 99}}))
			check(q.PauseKey(ctx, "without jobs", key))

			var specs []store.Spec
			for i := range 9 {
				spec := specOf(queue, key, secret)
				spec.Unique = store.Unique{Name: fmt.Sprint("secret ", i), Period: time.Hour}
				spec.Sequence = fmt.Sprint("secret ", min(i, 6))
				spec.Urgent = i%2 == 0
				specs = append(specs, spec)
			}
			otherKind := specs[0]
			otherKind.Kind = "other kind"
			delayed := specOf("other", key, strings.Repeat(secret, 1000))
			delayed.Delay = time.Hour
			delayed.Expire = time.Hour
			must(s.Enqueue(ctx, store.Tx{}, append(specs, otherKind, delayed)))

			outcomes := l.Start(7)
			verdicts := []store.Verdict{store.Succeed, store.Succeed, store.Fail, store.Retry, store.Expire, store.SnoozeKey}
			for i, verdict := range verdicts {
				outcomes[i].Verdict = verdict
				outcomes[i].Delay = time.Hour
				outcomes[i].Result = []byte(secret)
				outcomes[i].Error = secret
			}
			l.Settle(outcomes[:len(verdicts)]...)

			// A job that is pruned leaves its name behind.
			set := store.FinishedSet{Queue: queue, State: store.Succeeded}
			page := must(s.Finished(ctx, store.FinishedFilter{FinishedSet: set, Through: time.Now().Add(time.Hour)}))
			must(s.Prune(ctx, set, page.Ranges[:1]))
			bystander := live.Add(t, q, "stays", weir.Key("ac me"), weir.Unique("name"))
			live.Add(t, q, "secret", weir.Key(key))

			must(s.Apply(ctx, store.DeleteJob, idsOf(t, s, store.Filter{Keys: []string{key}}), nil))
			live.Equal(t, "forgotten while a deleted job runs", must(s.ForgetKey(ctx, key)), false)
			l.Settle(outcomes[len(verdicts):]...)
			live.Equal(t, "forgotten", must(s.ForgetKey(ctx, key)), true)
			live.Equal(t, "Redis keys with the key", keysWith(t, r.Client, "*", key), []string(nil))
			live.Equal(t, "Redis keys with its data", keysWith(t, r.Client, "*", "secret"), []string(nil))

			holders := must(s.Holders(ctx, store.Path{Queue: queue, Key: "ac me", Name: "name"}))
			live.Equal(t, "the holder of another key's name", holders, []int64{bystander})
		})
	}
}

func TestACodecLeavesNoPlainText(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	isStored := func(text string) bool { return len(keysWith(t, r.Client, "*", text)) > 0 }
	storetest.SealsEverything(t, open(t, r.URL()), isStored)
}
