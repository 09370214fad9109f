package store

import (
	"slices"

	"github.com/weir/weir/internal/store/fair"
)

// These bound a want's [Steering].
const (
	MaxSteered = 64  // the keys in Skip and Caps together
	MaxCharges = 256 // the charges
	MaxPeek    = 64
)

// Steering lets a worker influence which keys a [Want] gets jobs from. A store applies it
// mechanically. The reasons for it are in package share, which sees all of a worker's queues.
// The zero value changes nothing.
type Steering struct {
	// Charges are applied with [fair.Band.Charge] before any job is claimed. A lane that does not
	// exist is created for its charge. There is at most one for each lane.
	Charges []Charge `cbor:",omitempty"`
	// Skip lists keys whose jobs are not to be claimed. Claiming goes on to a less urgent
	// priority if they have the only runnable lanes left.
	Skip []string `cbor:",omitempty"`
	// Caps limit the jobs that are claimed from each lane of some other keys. Unlike Skip, a cap
	// never lets a less urgent job overtake the jobs that it holds back.
	Caps []Cap `cbor:",omitempty"`
	// Peek is how many lanes to describe in [Status.Lanes].
	Peek int `cbor:",omitempty"`
}

// Charge moves a lane in the order of its band.
type Charge struct {
	Key      string
	Priority int16
	Amount   int64 // in units of 1/[fair.PerStart] of a start; negative for a refund
}

// Cap is the most jobs that a want takes from a lane of a key. Jobs can be 0.
type Cap struct {
	Key  string
	Jobs int
}

// Skips reports whether Skip has the key.
func (s *Steering) Skips(key string) bool { return slices.Contains(s.Skip, key) }

// CapOf returns the most jobs that may be claimed from a lane of the key, or [fair.Unlimited].
// It returns 0 for a key that is skipped.
func (s *Steering) CapOf(key string) int {
	if s.Skips(key) {
		return 0
	}
	for _, c := range s.Caps {
		if c.Key == key {
			return c.Jobs
		}
	}
	return fair.Unlimited
}

// LaneStatus describes a runnable lane.
type LaneStatus struct {
	Key      string
	Priority int16
	Weight   fair.Weight
	Ready    int
}

// ListLane is for a store that fills in [Status.Lanes]. Call it for the runnable lanes in the order in
// which they would be served, for as long as it reports that it wants more.
func (s *Status) ListLane(steering *Steering, lane LaneStatus, bandWeight fair.Weight) (wantsMore bool) {
	isRepeat := steering.Skips(lane.Key) &&
		slices.ContainsFunc(s.Lanes, func(listed LaneStatus) bool { return listed.Key == lane.Key })
	if isRepeat {
		return true
	}
	s.Lanes = append(s.Lanes, lane)
	s.BandWeight = bandWeight
	return !s.MayHaveMoreLanes(steering)
}

// MayHaveMoreLanes reports whether [Status.Lanes] is as long as the steering allows.
func (s *Status) MayHaveMoreLanes(steering *Steering) bool {
	counted := 0
	for _, lane := range s.Lanes {
		if !steering.Skips(lane.Key) {
			counted++
		}
	}
	return counted >= steering.Peek
}

// SetWeight records the weight of a key whose job has been claimed.
func (s *Status) SetWeight(key string, weight fair.Weight) {
	if weight == fair.One {
		return
	}
	if s.Weights == nil {
		s.Weights = map[string]fair.Weight{}
	}
	s.Weights[key] = weight
}
