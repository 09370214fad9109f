package memory

import (
	"math"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// selection is the state of one want while its jobs are being picked.
type selection struct {
	queue  *queue
	lease  *lease
	want   store.Want // its two byte budgets shrink as jobs are claimed
	status store.Status
	taken  map[*lane]int // how many jobs each lane has given
	// stopped says that the next job in order cannot be claimed. No job may overtake it, so the selection ends.
	stopped bool
}

func (s *selection) wantsMore() bool { return !s.stopped && len(s.status.Claims) < s.want.Count }

func (s *selection) hasFreeSlot() bool { return len(s.status.Claims) < s.want.Slots }

// selectJobs claims ready jobs for a lease: the best priority first, and within a priority
// from the lane with the lowest pass. The status that it returns describes only the claims.
func (e *engine) selectJobs(q *queue, l *lease, want store.Want) store.Status {
	want.Limit(q.Capacity(q.settings.Limits, e.nowMicros()))
	if want.SlotBytes == 0 {
		want.SlotBytes = math.MaxInt
	}

	s := &selection{queue: q, lease: l, want: want, taken: map[*lane]int{}}
	for b := s.nextBand(); b != nil && s.wantsMore(); b = s.nextBand() {
		for from := s.nextLane(b); from != nil && s.wantsMore(); from = s.nextLane(b) {
			e.claimRun(s, from)
		}
		if s.hasUnskippedLane(b) {
			s.stopped = true
		}
		e.recomputeDirtyKeys()
	}
	return s.status
}

// claimRun claims the jobs that a lane gets in a row when it is picked. That is one job, unless the want has a Run.
func (e *engine) claimRun(s *selection, from *lane) {
	q := s.queue
	k := q.key(from.key)
	capacity := k.Allowance(&q.settings, e.nowMicros())
	mayPrefetch := s.want.Run <= 1 && q.Prefetchable(q.settings.Limits.Rate) > 0 && k.PrefetchableUnder(&q.settings) > 0
	if capacity != fair.Unlimited && !s.hasFreeSlot() && !mayPrefetch {
		s.status.NeedsSlot = true
		s.stopped = true
		return
	}

	terms := fair.Terms{Jobs: s.want.Count, Slots: s.want.Slots, Run: s.want.Run, Whole: s.want.Count}
	length := terms.RunLength(&from.Lane, capacity, s.capLeft(from), len(s.status.Claims))
	if length == 0 {
		s.stopped = true
	}
	for left := length; left > 0 && !s.stopped; left-- {
		endsRun := left == 1
		e.claimFirstJob(s, from, endsRun)
	}
}

// claimFirstJob claims the first job of a lane, or stops the selection if the job is too large.
func (e *engine) claimFirstJob(s *selection, from *lane, endsRun bool) {
	q := s.queue
	j := first(from.jobs)
	snapshot := j.snapshot()
	claimed := snapshot.Claim(e.now)
	claimed.Started = s.hasFreeSlot() && !claimed.Alone()
	if !s.spendBytes(claimed.Size()) {
		s.stopped = true
		return
	}

	s.serveLane(from, endsRun)
	s.taken[from]++
	s.status.SetWeight(from.key, from.Weight)
	e.beginClaim(q, j, s.lease, claimed.Started)
	s.status.Claims = append(s.status.Claims, claimed)
	if k := q.key(from.key); q.settings.NeedsPermits(&k.KeySettings) {
		e.takePermit(j.claim, k, from)
		s.status.CountPermit(&q.settings, &k.KeySettings)
	}
}

// spendBytes takes the next job's size from its budget, and reports whether the job fits.
// A job with a slot may overdraw its budget, so that a job of any size can run.
func (s *selection) spendBytes(size int) (fits bool) {
	if s.hasFreeSlot() {
		fits = s.want.SlotBytes > 0
		s.want.SlotBytes -= size
		return fits
	}
	s.want.Bytes -= size
	return s.want.Bytes >= 0
}
