package share

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// findCrowd works out what lies beyond the listed lanes, and which of those belong to the crowd.
func (q *Queue) findCrowd(want *store.Want, status *store.Status, now time.Duration) {
	lastPriority := status.Priority
	// These two describe the listed lanes of that priority.
	var listedLanes int
	var listedWeight fair.Weight
	for _, lane := range status.Lanes {
		if lane.Priority != lastPriority {
			lastPriority = lane.Priority
			listedLanes = 0
			listedWeight = 0
		}
		listedWeight += lane.Weight
		listedLanes++
	}
	// A server of the first release lists no lanes at all.
	bandWeight := cmp.Or(status.BandWeight, fair.One)
	mayHaveMore := status.Ready > 0
	if len(status.Lanes) > 0 {
		mayHaveMore = status.MayHaveMoreLanes(&want.Steering)
	}
	bandHasMore := mayHaveMore && bandWeight > listedWeight

	q.hasUnlisted = mayHaveMore
	q.unlistedPriority = lastPriority
	if !bandHasMore && lastPriority < math.MaxInt16 {
		q.unlistedPriority++
	}

	// The listed lanes' average weight gives an estimate of the band's lanes.
	q.bandLanes = 0
	if bandHasMore && listedWeight > 0 {
		q.bandLanes = int(bandWeight * fair.Weight(listedLanes) / listedWeight)
	}
	q.hasLargeCrowd = q.bandLanes > largeCrowd

	// Skipped lanes make the list longer. The band must not be a crowd only when none is skipped.
	isCrowded := bandHasMore || listedLanes > fullPeek
	allInCrowd := len(q.listed) > 0 && (q.shareJobs || q.RunLength > 1)
	for _, l := range q.listed {
		l.inCrowd = allInCrowd || (isCrowded && l.priority == lastPriority)
	}
	q.bandWeight = bandWeight
	q.crowd.setWeight(float64(bandWeight)/float64(fair.One), now)
	if !q.hasCrowd {
		q.crowd.dropCredit(q.planner.startTime)
	}
	q.hasCrowd = allInCrowd || isCrowded
}
