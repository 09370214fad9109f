package sqlite

import (
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// This file picks the jobs that a want gets. It gives the same order as picking them one at a
// time, but works out all the picks of a band first, and then reads each lane with one query.

var errDamaged = errors.New("the counts of ready jobs do not match the jobs; " +
	"something other than weir has changed its tables")

// selection is the picks from one band. It is worked out on copies of the band and
// its lanes, so that it can be thrown away if the jobs turn out to be too large.
type selection struct {
	band      fair.Band     // as the picks leave it
	shares    []laneShare   // one for each lane that took part
	claims    []store.Claim // one for each pick, in order
	needsSlot bool          // it stopped at a job that may not be prefetched

	// These fields grow as the jobs are read.
	read          int // all jobs
	prefetched    int // the jobs that have no slot
	slotBytes     int // the size of the jobs that have a slot
	prefetchBytes int // the size of the jobs that have no slot

	retryCount int // how many jobs to select instead, once the jobs have proved too large
}

// laneShare is one lane's part of a selection.
type laneShare struct {
	laneName
	id      int64
	lane    fair.Lane // as the picks leave it
	picks   []int     // indexes into selection.claims
	lastSeq int64     // of the last job that has been read
}

// selectJobs takes ready jobs out of their lanes and adds them to status.Claims. It starts
// with the queue's next band, which may be nil, and returns the band that is next afterwards.
func (t *txn) selectJobs(q *queue, next *band, want *store.Want, status *store.Status) *band {
	want.Limit(q.Capacity(q.settings.Limits, t.nowMicros()))
	if want.SlotBytes == 0 {
		want.SlotBytes = math.MaxInt
	}

	from := math.MinInt16 // the more urgent bands have only skipped lanes
	for next != nil && want.Count > 0 {
		if isSkipped := t.selectFromBand(q, next, want, status); isSkipped {
			from = int(next.priority) + 1
		}
		t.recomputeDirtyKeys()
		next = t.nextBandFrom(q, from)
	}
	if from != math.MinInt16 {
		return t.nextBand(q)
	}
	return next
}

// selectFromBand takes jobs from one band's lanes, and lowers want by what it took.
// If the want skips all of the band's runnable lanes, it reports that instead.
func (t *txn) selectFromBand(q *queue, b *band, want *store.Want, status *store.Status) (isSkipped bool) {
	terms := fair.Terms{Jobs: min(want.Count, b.Ready), Slots: want.Slots, Run: want.Run, Whole: want.Count}
	found := t.firstCandidates(b, terms.Jobs+1, &want.Steering)
	if found.skippedJobs == b.Ready {
		return true
	}
	lanes := found.lanes
	terms.Caps = found.caps
	t.addLimits(&terms, q, lanes)
	if len(t.dirtyKeys) > 0 {
		return false // one of the lanes ought to be blocked; the caller recomputes its key and tries again
	}

	s := newSelection(b, lanes, terms)
	for !t.readSelection(s, want) {
		want.Count = s.retryCount
		terms.Jobs = s.retryCount
		s = newSelection(b, lanes, terms)
	}
	if s.read != len(s.claims) {
		t.fail(errDamaged)
	}

	b.Band = s.band
	for i := range s.shares {
		share := &s.shares[i]
		if len(share.picks) == 0 {
			continue
		}
		lanes[i].Lane = share.lane
		lanes[i].headChanged = true
		t.exec("take_ready", args{"lane": share.id, "seq": share.lastSeq})
		status.SetWeight(share.key, share.lane.Weight)
		if terms.Capacity != nil && terms.Capacity[i] != fair.Unlimited {
			t.takePermits(q, share, s.claims, status)
		}
	}
	s.deliver(want, status)
	q.counts.Ready -= s.read
	q.counts.Running += s.read
	if b.Ready > found.skippedJobs {
		// The want is full, or a cap or an early stop has left jobs. No job of a later band may overtake those.
		want.Count = 0
	}
	return false
}

// newSelection decides which lane each job comes from. It reads no job, so the claims are still blank.
func newSelection(b *band, lanes []*lane, terms fair.Terms) *selection {
	s := &selection{band: b.Band, shares: make([]laneShare, len(lanes))}
	copies := make([]*fair.Lane, len(lanes))
	for i, l := range lanes {
		s.shares[i] = laneShare{laneName: l.laneName, id: l.id, lane: l.Lane}
		copies[i] = &s.shares[i].lane
	}
	laneOfPick, needsSlot := s.band.Select(copies, terms)
	s.needsSlot = needsSlot
	for pick, i := range laneOfPick {
		s.shares[i].picks = append(s.shares[i].picks, pick)
	}
	s.claims = slices.Grow(s.claims, len(laneOfPick))[:len(laneOfPick)] // unlike make, it leaves an empty slice nil
	return s
}

// readSelection fills in the claims from the jobs' rows. If the jobs are too large
// for the want, it stops, sets s.retryCount and reports false.
func (t *txn) readSelection(s *selection, want *store.Want) (fits bool) {
	var j store.Job
	var hasStatus bool
	policy := &policyColumn{policy: &j.Policy}
	for i := range s.shares {
		share := &s.shares[i]
		if len(share.picks) == 0 {
			continue
		}
		j.Queue = share.queue
		j.Key = share.key
		j.Priority = share.priority
		for n := range t.rows("lane_jobs", args{"lane": share.id, "limit": len(share.picks)},
			&share.lastSeq, &j.ID, &j.Kind, timeColumn{&j.CreatedAt}, policy, &j.Meta, &j.Payload, &hasStatus,
		) {
			pick := share.picks[n]
			j.RunAt = j.CreatedAt
			if hasStatus {
				s.claims[pick] = t.claimWithStatus(j)
			} else {
				s.claims[pick] = j.Claim(t.now)
			}
			if !s.admit(pick, want) {
				return false
			}
		}
	}
	return true
}

// claimWithStatus returns the claim on a job that has a row in weir_status.
func (t *txn) claimWithStatus(j store.Job) store.Claim {
	t.row("claim_status", args{"id": j.ID},
		&j.Spent, &j.Stalls, &j.Suspect, timeColumn{&j.RunAt}, timeColumn{&j.ExpiresAt}, &j.Checkpoint, &j.Attached)
	return j.Claim(t.now)
}

// admit counts a job that has just been read against the want's byte budgets, and reports whether it fits.
// A job with a slot may overdraw its budget, so that a job of any size can run.
func (s *selection) admit(pick int, want *store.Want) (fits bool) {
	c := &s.claims[pick]
	if hasSlot := pick < want.Slots; hasSlot {
		if s.slotBytes >= want.SlotBytes {
			s.retryCount = s.read - s.prefetched
			return false
		}
		c.Started = !c.Alone()
		s.slotBytes += c.Size()
	} else {
		s.prefetchBytes += c.Size()
		if s.prefetchBytes > want.Bytes {
			s.retryCount = want.Slots + s.prefetched
			return false
		}
		s.prefetched++
	}
	s.read++
	return true
}

// deliver adds the selected jobs to the status, and lowers the want by as much.
func (s *selection) deliver(want *store.Want, status *store.Status) {
	want.Count -= s.read
	want.Slots = max(0, want.Slots-s.read)
	want.Bytes -= s.prefetchBytes
	want.SlotBytes -= s.slotBytes

	status.NeedsSlot = s.needsSlot
	if status.Claims == nil {
		status.Claims = s.claims // saves a copy in the usual case of one band
	} else {
		status.Claims = append(status.Claims, s.claims...)
	}
}
