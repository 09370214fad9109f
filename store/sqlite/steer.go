package sqlite

import (
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// This file applies a want's [store.Steering].

// chargeLanes applies the charges, and saves the lanes so that queries find them in their new order.
func (t *txn) chargeLanes(q *queue, charges []store.Charge) {
	if len(charges) == 0 || q.counts.Ready == 0 {
		return
	}
	for _, charge := range charges {
		b := t.findBand(bandName{queue: q.name, priority: charge.Priority})
		if b == nil || b.Ready == 0 {
			continue
		}
		l := t.lane(laneName{bandName: b.bandName, key: charge.Key})
		b.Charge(&l.Lane, charge.Amount)
	}
	t.saveLanes()
}

// candidates are the first lanes of a band that a want may take jobs from.
type candidates struct {
	lanes []*lane // in the order in which they will be served
	caps  []int   // see [fair.Terms.Caps]
	// skippedJobs counts the ready jobs in the skipped lanes that came before the last candidate.
	// If there are fewer candidates than were asked for, it counts those of the whole band.
	skippedJobs int
}

// firstCandidates returns the first n runnable lanes of a band that the steering lets give a job.
func (t *txn) firstCandidates(b *band, n int, steering *store.Steering) (found candidates) {
	mostLeftOut := len(steering.Skip) + len(steering.Caps)
	lanes := t.firstLanes(b, n+mostLeftOut)
	if len(lanes) == 0 {
		t.fail(errDamaged)
	}
	if mostLeftOut == 0 {
		return candidates{lanes: lanes}
	}

	for _, l := range lanes {
		laneCap := steering.CapOf(l.key)
		switch {
		case len(found.lanes) == n:
			return found
		case laneCap != 0:
			found.lanes = append(found.lanes, l)
			found.caps = append(found.caps, laneCap)
		case steering.Skips(l.key):
			found.skippedJobs += l.Ready
		}
	}
	return found
}

// listLanes answers a want's Peek. The lanes must have been saved.
func (t *txn) listLanes(q *queue, steering *store.Steering, status *store.Status) {
	status.ShareJobs = t.exists("shares_jobs", args{"queue": q.name})
	var row store.LaneStatus
	var bandWeight fair.Weight
	for range t.rows("runnable_lanes", args{"queue": q.name},
		&row.Key, &row.Priority, &row.Weight, &row.Ready, &bandWeight,
	) {
		if wantsMore := status.ListLane(steering, row, bandWeight); !wantsMore {
			return
		}
	}
}
