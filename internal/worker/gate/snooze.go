package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// storeSnoozesWithin bounds the writing of snoozes for an exchange that has no deadline.
	storeSnoozesWithin = 2 * time.Second
	// After a failure, the exchanges of the next retrySnoozesAfter write no snooze.
	retrySnoozesAfter = time.Second
)

// snoozes has those that handlers have asked for, and the store does not have yet. The gate keeps to them meanwhile.
type snoozes struct {
	until   map[string]time.Time // by limit
	retryAt time.Time
}

// storeSnoozes writes the snoozes, if a try is due or this is the last chance. It takes at most half of the time
// that ctx has left, since the exchange that follows must renew the lease whatever happens here.
func (g *Gate) storeSnoozes(ctx context.Context, isLastChance bool) error {
	if len(g.snoozes.until) == 0 {
		return nil
	}
	now := time.Now()
	maps.DeleteFunc(g.snoozes.until, func(_ string, until time.Time) bool { return !until.After(now) })
	if now.Before(g.snoozes.retryAt) && !isLastChance {
		return nil
	}
	timeout := storeSnoozesWithin
	if deadline, ok := ctx.Deadline(); ok {
		timeout = deadline.Sub(now) / 2
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	for _, limit := range slices.Sorted(maps.Keys(g.snoozes.until)) {
		if err := g.settings.Snooze(ctx, limit, time.Until(g.snoozes.until[limit])); err != nil {
			g.snoozes.retryAt = time.Now().Add(retrySnoozesAfter)
			return fmt.Errorf("snooze limit %q: %w", limit, err)
		}
		delete(g.snoozes.until, limit)
	}
	return nil
}

// snoozedUntil returns until when one of a queue's limits is snoozed. The time may have passed.
func (g *Gate) snoozedUntil(queue string) (until time.Time) {
	for _, name := range g.view.Uses[queue] {
		until = latest(until, g.view.SnoozedUntil(name))
		until = latest(until, g.snoozes.until[name])
	}
	return until
}
