package share

import "time"

// minCost is the least time that a job counts for. So very quick jobs are shared by their number,
// which is what they cost the store, and need no charges.
const minCost = 5 * time.Millisecond

// A lane is forgiven a job of up to maxHiccup if its previous jobsBetweenHiccups jobs were very quick.
const (
	maxHiccup          = 50 * time.Millisecond
	jobsBetweenHiccups = 16
)

// costOf returns the time that a job of the lane counts for. That is at least minCost. Among very quick jobs,
// a rare one that took a little longer was most likely held up by the machine, and counts for no more. Charging
// for it would break up the runs of consecutive jobs that make a store's work cheap.
func (l *Lane) costOf(ran time.Duration) time.Duration {
	isHiccup := ran <= maxHiccup && l.untilHiccup == 0 && l.queue.speed == instant && l.queue.unit() == float64(minCost)
	if isHiccup {
		return minCost
	}
	return max(ran, minCost)
}

func (l *Lane) countHiccups(ran time.Duration) {
	if ran > minCost {
		l.untilHiccup = jobsBetweenHiccups
	} else {
		l.untilHiccup = max(0, l.untilHiccup-1)
	}
}
