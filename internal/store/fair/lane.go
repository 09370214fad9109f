package fair

import (
	"cmp"
	"math"
)

// Weight is a lane's relative share, in millionths.
type Weight int64

// One is the default weight.
const One Weight = 1_000_000

// WeightOf returns the Weight that is nearest to w.
func WeightOf(w float64) Weight { return Weight(math.Round(w * float64(One))) }

// unitStride is the stride at weight 1. It divides evenly by every weight up to 12, so
// that the usual ratios are exact.
const unitStride = 27_720_000

// stride returns the virtual time that one job takes at this weight.
func (w Weight) stride() int64 { return max(1, unitStride*int64(One)/int64(w)) }

// These values of [Lane.Until] are later than any real time, so they block a lane indefinitely.
const (
	Paused = 1<<53 - 1  // the lane's key is paused
	Full   = Paused - 1 // one of the key's running jobs must end first
)

// Lane is the bookkeeping for one key's ready jobs at one priority. Create a lane
// with its Weight and Until set, and then change it only through its [Band].
type Lane struct {
	Weight     Weight
	Until      int64 // when to look at a blocked lane again; 0 if the lane is not blocked
	Ready      int   // how many jobs the lane has
	Pass       int64 // the lane's virtual time
	TieBreaker int64 // the sequence number of the job that arrived when the lane was last empty
}

// Runnable reports whether the lane has jobs and is not blocked.
func (l *Lane) Runnable() bool { return l.Ready > 0 && l.Until == 0 }

// Timed reports whether the lane has jobs, and is blocked until a real time.
func (l *Lane) Timed() bool { return l.Ready > 0 && l.Until > 0 && l.Until < Full }

// Compare orders runnable lanes. The least lane goes next.
func Compare(a, b *Lane) int {
	if a.Pass != b.Pass {
		return cmp.Compare(a.Pass, b.Pass)
	}
	return cmp.Compare(a.TieBreaker, b.TieBreaker)
}
