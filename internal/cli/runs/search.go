package runs

import (
	"context"
	"maps"
	"slices"
	"time"
)

// These are the least times between two counts of the store's unfinished jobs, and between two reads of them all.
const (
	minLookRest = 100 * time.Millisecond
	minFullRest = 2 * time.Second
)

// A searchSchedule keeps a tracker's share of the store's time to a few percent.
type searchSchedule struct {
	lookAt time.Time // when to count the unfinished jobs
	fullAt time.Time // when to read them all, whatever the count
}

func newSearchSchedule() searchSchedule {
	now := time.Now()
	return searchSchedule{lookAt: now.Add(minLookRest), fullAt: now.Add(minFullRest)}
}

// searchIfDue finds the ends of which there is no hint, such as those of other workers' jobs.
// The store's count says how many there are, and they are mostly among the oldest jobs.
func (t *Tracker) searchIfDue(ctx context.Context) error {
	const (
		restPerLook = 20
		restPerFull = 100
	)
	began := time.Now()
	if len(t.unfinished) == 0 || began.Before(t.search.lookAt) {
		return nil
	}
	// The count also has any job that is not this owner's, which would hide an end for good.
	isFull := began.After(t.search.fullAt)
	target := 0
	if !isFull {
		target = t.countUnfinished(ctx)
	}
	var err error
	if target < len(t.unfinished) {
		err = t.check(ctx, slices.Sorted(maps.Keys(t.unfinished)), target)
	}

	took := time.Since(began)
	if isFull {
		t.search.fullAt = time.Now().Add(max(minFullRest, min(restPerFull*took, time.Minute)))
	} else {
		t.search.lookAt = time.Now().Add(max(minLookRest, min(restPerLook*took, minFullRest)))
	}
	return err
}

// countUnfinished returns the store's count for the queue. If there is none, it returns the tracker's.
func (t *Tracker) countUnfinished(ctx context.Context) int {
	queues, err := t.run.Store.Stats(ctx)
	if err != nil {
		return len(t.unfinished)
	}
	for _, q := range queues {
		if q.Name == t.run.Name {
			return q.Scheduled + q.Ready + q.Running
		}
	}
	return 0
}
