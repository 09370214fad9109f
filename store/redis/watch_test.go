package redis_test

import (
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestAProcessIsSubscribedOnlyWhileItWatches(t *testing.T) {
	t.Parallel()
	r := server(t)
	url := r.URL() + "&namespace=watching"
	q, _ := client(t, url)
	watching := store.Of(open(t, url))
	subscribers := func() int64 { return r.Client.PubSubNumSub(t.Context(), "watching:work").Val()["watching:work"] }

	for _, key := range []string{"a", "b"} {
		var notices atomic.Int32
		stop := watching.Watch(store.Work, []string{"q"}, func(string) { notices.Add(1) })
		live.Await(t, "it is subscribed", func() bool { return subscribers() == 1 && notices.Load() > 0 })
		before := notices.Load()
		live.Add(t, q, "", weir.Key(key))
		live.Await(t, "it hears of a job", func() bool { return notices.Load() > before })

		stop()
		live.Add(t, q, "", weir.Key(key+" again"))
		live.Await(t, "it has unsubscribed", func() bool { return subscribers() == 0 })
	}
}
