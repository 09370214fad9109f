package storetest

import (
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/store"
)

// This file has the calls of [Compare] that span queues.

var someLimitName = rapid.SampledFrom([]string{"s", "s", "t", "é u"})

// permits makes a request for one of the workers. Now and then it repeats a number.
func (p *storePair) permits(t *rapid.T) {
	w := &p.workers[rapid.IntRange(0, len(p.workers)-1).Draw(t, "worker")]
	if w.lease == 0 {
		return
	}
	if !rarely(t, "repeat the number") || w.permitNumber == 0 {
		w.permitNumber++
	}
	req := &store.PermitRequest{Lease: w.lease, Number: w.permitNumber, Reset: rarely(t, "reset")}
	small := rapid.IntRange(0, 3)
	for _, name := range rapid.SliceOfNDistinct(someLimitName, 0, 3, rapid.ID).Draw(t, "semaphores") {
		req.Semaphores = append(req.Semaphores, store.SemaphoreAsk{
			Name:  name,
			Limit: rapid.IntRange(1, 5).Draw(t, "limit"),
			Keep:  small.Draw(t, "keep"),
			Want:  small.Draw(t, "want"),
		})
	}
	for _, name := range rapid.SliceOfNDistinct(someLimitName, 0, 3, rapid.ID).Draw(t, "buckets") {
		req.Buckets = append(req.Buckets, store.BucketAsk{
			Name:    name,
			Adjust:  someDuration.Draw(t, "charge") - someDuration.Draw(t, "refund"),
			Count:   small.Draw(t, "count"),
			Unit:    someDuration.Draw(t, "unit") + time.Microsecond,
			Slack:   someDuration.Draw(t, "slack"),
			CatchUp: rapid.SampledFrom([]time.Duration{0, 20 * time.Millisecond}).Draw(t, "catch-up"),
			MaxDebt: rapid.SampledFrom([]time.Duration{10 * time.Hour, 2 * time.Second}).Draw(t, "max debt"),
		})
	}
	_, _ = both(t, p, func(s store.Store) (*store.PermitReply, error) { return s.Permits(p.ctx, req) })
}

// tenant counts the backlogs of keys, and now and then forgets one.
func (p *storePair) tenant(t *rapid.T) {
	keys := rapid.SliceOfNDistinct(someKey, 1, 3, rapid.ID).Draw(t, "keys")
	agree(t, p, func(s store.Store) ([]int, error) { return s.KeyBacklogs(p.ctx, keys) })
	if rapid.IntRange(0, 3).Draw(t, "forget") == 3 {
		agree(t, p, func(s store.Store) (bool, error) { return s.ForgetKey(p.ctx, keys[0]) })
	}
}
