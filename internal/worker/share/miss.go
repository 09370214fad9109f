package share

import "github.com/weir/weir/internal/store"

// maxMisses is the number of misses in a row after which a queue makes no offer.
const maxMisses = 3

// misses counts a queue's claims that brought no job which could start, because of their steering or the reserve.
// It keeps a worker from asking again and again. After one miss the unlisted lanes make no offer, and after
// maxMisses no lane does, until a slot is freed or the worker has another reason to ask.
type misses struct {
	count   int
	before  int // the count before the latest status
	freedAt int // the value of Planner.freed at that status
}

func (m *misses) inARow(freed int) int {
	if freed != m.freedAt {
		return 0
	}
	return m.count
}

// observe counts the answer to a want.
func (m *misses) observe(want *store.Want, status *store.Status, freed int) {
	*m = misses{before: m.inARow(freed) % maxMisses, freedAt: freed}
	wasSteered := len(want.Skip) > 0 || len(want.Caps) > 0
	if wasSteered && want.Count > 0 && len(status.Claims) == 0 {
		m.refuse()
	}
}

// refuse makes the latest answer count as a miss.
func (m *misses) refuse() { m.count = m.before + 1 }
