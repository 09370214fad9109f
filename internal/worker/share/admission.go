package share

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// Admission checks the jobs that one reply has claimed for free slots. Steering makes it rare that
// the reserve refuses one, but a want cannot name every key. The zero value is ready to use.
type Admission struct {
	// hasNewcomer says that a key which held nothing has been admitted. The last slot may as well be its one.
	hasNewcomer bool
}

// Admit gives a slot to a claimed job of the queue, unless the reserve forbids it. It reports whether it has.
func (a *Admission) Admit(q *Queue, claim *store.Claim, h *Hold, at time.Time) bool {
	p := q.planner
	l := q.Lane(claim.Key, claim.Priority)
	switch {
	case p.FreeSlots() == 0:
		return false // Wants that share a pool can get more jobs than there are slots.
	case l.key.slots() == 0:
		a.hasNewcomer = true
	case a.hasNewcomer && p.headroomBesideLargest(l.key) > 0:
		// Only the rule of the last slot could refuse this job.
	case !p.mayStart(l.key, p.clock(at)):
		q.misses.refuse()
		q.namesAllUntil = p.now + namesAllFor
		return false
	}
	l.Start(h, at)
	return true
}
