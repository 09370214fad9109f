package storetest

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/store"
)

// This file has the calls of [Compare] that a worker makes.

// randomWorker is a worker that sends random updates, including some that a correct worker would never send.
type randomWorker struct {
	lease        int64            // 0 if its next exchange opens a new lease
	number       int64            // of its latest exchange
	lastReply    int64            // the number of the latest exchange whose reply it received
	permitNumber int64            // of its latest request for permits
	claims       []store.ClaimRef // including some that are stale
}

// exchange makes an exchange for one of the workers. Now and then it repeats a number or loses the reply.
func (p *storePair) exchange(t *rapid.T) {
	w := &p.workers[rapid.IntRange(0, len(p.workers)-1).Draw(t, "worker")]
	if w.lease == 0 {
		p.lastLease++
		w.lease = p.lastLease
		w.number = 0
		w.lastReply = 0
	}
	if !rarely(t, "repeat the number") || w.number == 0 {
		w.number++
	}
	req := w.request(t)
	for i := range req.Wants {
		if p.withNames && rapid.IntRange(0, 3).Draw(t, "claim ahead") == 3 {
			req.Wants[i].Ahead = someDuration.Draw(t, "ahead")
		}
	}
	if p.withOutbox {
		addPostsAndParks(t, req)
	}
	reply, err := both(t, p, func(s store.Store) (*store.Reply, error) { return s.Exchange(p.ctx, req) })
	if err != nil || rarely(t, "lose the reply") {
		return
	}
	if reply.LeaseLost || req.Close {
		w.lease = 0
		return
	}
	w.receive(reply)
}

// receive keeps the claims of a reply, in place of any earlier claims on the same jobs.
func (w *randomWorker) receive(reply *store.Reply) {
	w.lastReply = w.number
	for _, status := range reply.Queues {
		for _, c := range status.Claims {
			w.claims = slices.DeleteFunc(w.claims, func(ref store.ClaimRef) bool { return ref.ID == c.ID })
			w.claims = append(w.claims, store.ClaimRef{ID: c.ID, Queue: c.Queue, Token: w.number})
		}
	}
}

func (w *randomWorker) request(t *rapid.T) *store.Request {
	req := &store.Request{
		Lease:     w.lease,
		TTL:       3 * time.Second,
		Number:    w.number,
		LastReply: w.lastReply,
		MaxClaims: rapid.SampledFrom([]int{0, 0, 0, 1, 3}).Draw(t, "max claims"),
		Survey:    rapid.Bool().Draw(t, "survey"),
		Close:     rarely(t, "close"),
	}
	if w.lastReply == 0 {
		req.Worker = &store.Worker{
			Name:        fmt.Sprint("worker ", w.lease),
			Queues:      []string{"a", "b"},
			Concurrency: 3,
			Format:      store.CurrentFormat,
		}
	}
	w.addUpdates(t, req)
	for _, queue := range rapid.SliceOfNDistinct(someQueue, 0, 2, rapid.ID).Draw(t, "queues") {
		req.Wants = append(req.Wants, someWant(t, queue))
	}
	return req
}

// addUpdates adds a start, a report, an outcome or nothing to req for each claim.
// The worker usually forgets a claim once it has sent its outcome.
func (w *randomWorker) addUpdates(t *rapid.T, req *store.Request) {
	var kept []store.ClaimRef
	for _, ref := range w.claims {
		keep := true
		switch rapid.IntRange(0, 5).Draw(t, "update") {
		case 1:
			req.Starts = append(req.Starts, ref)
		case 2:
			req.Reports = append(req.Reports, store.Report{
				ClaimRef:   ref,
				Progress:   someBytes.Draw(t, "progress"),
				Checkpoint: someBytes.Draw(t, "checkpoint"),
			})
		case 3, 4, 5:
			req.Outcomes = append(req.Outcomes, someOutcome(t, ref))
			keep = rarely(t, "send it again")
		}
		if keep {
			kept = append(kept, ref)
		}
	}
	w.claims = kept
}

func someWant(t *rapid.T, queue string) store.Want {
	want := store.Want{Queue: queue, Bytes: 1 << 20}
	want.Count = rapid.IntRange(0, 8).Draw(t, "count")
	want.Slots = rapid.IntRange(0, want.Count).Draw(t, "slots")
	want.Run = rapid.SampledFrom([]int{0, 0, 1, 2, 4}).Draw(t, "run")
	if want.Run <= 1 {
		// Stores compute sizes differently, but a budget of one byte admits exactly one job in all of them.
		want.SlotBytes = rapid.SampledFrom([]int{0, 1 << 20, 1 << 20, 1}).Draw(t, "slot bytes")
	}
	if rapid.Bool().Draw(t, "steer") {
		want.Steering = someSteering(t)
	}
	return want
}

func someSteering(t *rapid.T) store.Steering {
	steering := store.Steering{Peek: rapid.IntRange(0, 4).Draw(t, "peek")}
	for _, key := range rapid.SliceOfNDistinct(someKey, 0, 3, rapid.ID).Draw(t, "steered keys") {
		if rapid.Bool().Draw(t, "skip") {
			steering.Skip = append(steering.Skip, key)
		} else {
			steering.Caps = append(steering.Caps, store.Cap{Key: key, Jobs: rapid.IntRange(0, 3).Draw(t, "cap")})
		}
	}
	for _, key := range rapid.SliceOfNDistinct(someKey, 0, 3, rapid.ID).Draw(t, "charged keys") {
		steering.Charges = append(steering.Charges, store.Charge{
			Key:      key,
			Priority: rapid.SampledFrom([]int16{0, 0, 0, -1, 1}).Draw(t, "charged priority"),
			Amount:   rapid.SampledFrom([]int64{0, 333, 1000, 2500, 100_000, -900, -3000}).Draw(t, "amount"),
		})
	}
	return steering
}

func someOutcome(t *rapid.T, ref store.ClaimRef) store.Outcome {
	o := store.Outcome{ClaimRef: ref}
	o.Verdict = store.Verdict(rapid.IntRange(int(store.Succeed), int(store.Expire)).Draw(t, "verdict"))
	o.Ran = someDuration.Draw(t, "ran")
	switch o.Verdict {
	case store.Succeed:
		o.Result = someBytes.Draw(t, "result")
	case store.Release:
		o.Delay = someDuration.Draw(t, "delay")
	case store.Fail, store.Retry, store.Snooze, store.SnoozeKey:
		o.Delay = someDuration.Draw(t, "delay")
		o.Error = rapid.SampledFrom([]string{"", "boom", "bang"}).Draw(t, "error")
		o.LosePlace = o.Verdict == store.Snooze && rapid.Bool().Draw(t, "lose its place")
	}
	return o
}
