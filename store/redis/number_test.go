package redis_test

import (
	"context"
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestLargeIDsStayExact(t *testing.T) {
	t.Parallel()
	for _, last := range []int64{99_999_999_999_900, 1<<53 - 1000} {
		r := ownServer(t)
		check(r.Do("hset", "weir:{0}:meta", "number", last))
		q, _ := client(t, r.URL())
		var ids, ran []int64
		for i, receipt := range must(q.Enqueue(t.Context(), live.Backlog(200, 1, weir.Attempts(2), weir.Expire(time.Hour))...)) {
			live.Equal(t, "id", receipt.ID, last+1+int64(i))
			ids = append(ids, receipt.ID)
		}

		w := weir.Worker{Client: q, Concurrency: 1, Handlers: []weir.Handler{live.Kind.Handle(func(ctx context.Context, j *live.Job) error {
			if j.Attempt == 1 {
				return weir.RetryAfter(time.Millisecond, errors.New("once more"))
			}
			ran = append(ran, j.ID)
			if j.ID == ids[150] {
				check(q.Cancel(ctx, j.ID))
				<-ctx.Done()
			}
			return errors.Join(ctx.Err(), j.SetResult(j.ID))
		})}}
		check(w.Drain(t.Context()))
		live.Equal(t, "runs", ran, ids)
		live.Equal(t, "history", len(must(q.Get(t.Context(), ids[150])).History), 3)
		live.Equal(t, "result", must(weir.Result[int64](t.Context(), q, ids[199])), ids[199])
		live.Equal(t, "deleted", must(q.Apply(t.Context(), weir.Bulk{Action: weir.ActionDelete, All: true})), 200)
		live.Equal(t, "counts", totals(t, q), counts{})
	}
}

func TestANewEraKeepsTheOrder(t *testing.T) {
	t.Parallel()
	const (
		bandsKey = "weir:{0}:tiers:q"
		priority = "\x80\x00"
		stride   = 27_720_000
	)
	order := func(virtualTime uint64) (keys string, era byte) {
		r := ownServer(t)
		q, _ := client(t, r.URL())
		l := live.NewLease(t, open(t, r.URL()))
		check(q.PauseKey(t.Context(), "q", "p"))
		check(q.SetKey(t.Context(), "q", "a", weir.KeySettings{Weight: 3}))
		live.Add(t, q, "", weir.Key("p"))
		l.Finish(0)
		band := []byte(r.Client.HGet(t.Context(), bandsKey, priority).Val())
		copy(band[4:], binary.BigEndian.AppendUint64(nil, virtualTime)[1:])
		check(r.Do("hset", bandsKey, priority, band))

		must(q.Enqueue(t.Context(), live.Backlog(80, 2)...))
		for i := range 8 {
			l.Finish(5)
			live.Add(t, q, "", weir.Key("c"))
			if i == 5 {
				check(q.ResumeKey(t.Context(), "q", "p"))
			}
		}
		return l.Keys, r.Client.HGet(t.Context(), bandsKey, priority).Val()[3]
	}
	want, _ := order(0)
	got, era := order(1<<52 - 3*stride)
	live.Equal(t, "order and era", []any{got, era}, []any{want, byte(4)})
}
