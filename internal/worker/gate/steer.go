package gate

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// heldPeek is how many lanes are listed of a queue that has held lanes, besides those that are skipped.
const heldPeek = 16

// steering is a want, and the lanes of its queue that are held.
type steering struct {
	want     *store.Want
	queue    *queue
	holdsAll bool
	held     []*lane
}

// steer takes the permits for the held lanes that the wants are to serve, and keeps the wants from claiming any
// other job of a held lane. It changes the wants, but not the slices that they have.
func (g *Gate) steer(ctx context.Context, s store.Store, wants []store.Want) error {
	now := time.Now()
	var steerings []steering
	var waiting []*lane
	for i := range wants {
		st := g.findHeld(&wants[i], now)
		if st.holdsAll || len(st.held) > 0 {
			steerings = append(steerings, st)
			waiting = append(waiting, g.waitingFor(&st, now)...)
		}
	}

	if len(waiting) > 0 {
		giveTurnsWithin(steerings, waiting, likelyRoom, now)
		for _, l := range waiting {
			g.addNeeds(l.demands, l.turns)
		}
		if err := g.acquire(ctx, s, false); err != nil {
			return err
		}
		giveTurnsWithin(steerings, waiting, grantedRoom, time.Now())
	}
	for _, st := range steerings {
		g.apply(st, now)
	}
	return g.charge(ctx, wants, now)
}

func (g *Gate) findHeld(want *store.Want, now time.Time) steering {
	q := g.queue(want.Queue)
	st := steering{want: want, queue: q, holdsAll: g.holdsQueue(q, now)}
	for _, l := range st.queue.lanes {
		l.turns = 0
		if l.isHidden {
			st.held = append(st.held, l)
		} else if st.holdsAll || (st.queue.hidden == 0 && g.holdsLane(l, now)) {
			l.demands = g.demandsOf(l.nextJob())
			st.held = append(st.held, l)
		}
	}
	return st
}

// waitingFor returns the held lanes that could have a job claimed by a want.
func (g *Gate) waitingFor(st *steering, now time.Time) (waiting []*lane) {
	if st.want.Count == 0 || now.Before(g.snoozedUntil(st.queue.name)) {
		return nil
	}
	for _, l := range st.held {
		l.most = l.Ready
		if most := st.want.CapOf(l.Key); most != fair.Unlimited {
			l.most = min(l.most, most)
		}
		if l.mayHaveTurn() {
			waiting = append(waiting, l)
		}
	}
	return waiting
}

// giveTurnsWithin gives out as many turns as the wants have room for.
func giveTurnsWithin(steerings []steering, waiting []*lane, roomOf func(demand, time.Time) room, now time.Time) {
	for _, st := range steerings {
		// A want can leave the slots that were planned for its calls to jobs that it prefetches.
		slots := min(max(st.want.Slots, st.queue.called), st.want.Count)
		st.queue.budget = budget{slots: slots, prefetch: st.want.Count - slots}
	}
	giveTurns(waiting, math.MaxInt, roomOf, now)
}

// apply changes the want. If it cannot name every key, those of the held lanes go first.
func (g *Gate) apply(st steering, now time.Time) {
	want := st.want
	turns := map[string]int{}
	total := 0
	for _, l := range st.held {
		turns[l.Key] = max(turns[l.Key], l.turns)
		total += l.turns
	}

	var steered store.Steering
	name := func(key string, jobs int, skips bool) {
		isNamed := steered.CapOf(key) != fair.Unlimited
		switch {
		case isNamed || len(steered.Skip)+len(steered.Caps) == store.MaxSteered:
		case skips:
			steered.Skip = append(steered.Skip, key)
		default:
			steered.Caps = append(steered.Caps, store.Cap{Key: key, Jobs: jobs})
		}
	}
	for _, l := range st.held {
		// Under a total, a key that waits its turn is only capped. So it still counts towards the want's Peek.
		skips := turns[l.Key] == 0 && (!st.holdsAll || g.isClosed(l, now) || want.Skips(l.Key))
		name(l.Key, turns[l.Key], skips)
	}
	for _, key := range want.Skip {
		name(key, 0, true)
	}
	for _, c := range want.Caps {
		name(c.Key, c.Jobs, false)
	}
	want.Skip = steered.Skip
	want.Caps = steered.Caps
	want.Peek = max(want.Peek, heldPeek)

	if st.holdsAll {
		want.Count = total
		want.Slots = min(want.Slots, total)
		want.Run = min(want.Run, max(1, total))
	}
}
