package postgres

import (
	"encoding/json"
	"slices"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// steering is a weir.steering, as JSON. An empty list is left out, and so becomes NULL.
type steering struct {
	Skipped []string      `json:"skipped,omitempty"`
	Barred  []string      `json:"barred,omitempty"`
	Capped  []string      `json:"capped,omitempty"`
	Caps    []int         `json:"caps,omitempty"`
	Charges []bandCharges `json:"charges,omitempty"`
}

// bandCharges is a weir.band_charges, as JSON.
type bandCharges struct {
	Priority int16    `json:"priority"`
	Keys     []string `json:"keys"`
	Amounts  []int64  `json:"amounts"`
}

// encodeSteering returns the argument of weir.parse_steering, or "" for a want that does not steer.
func encodeSteering(s *store.Steering) string {
	if len(s.Skip) == 0 && len(s.Caps) == 0 && len(s.Charges) == 0 {
		return ""
	}
	encoded := steering{Skipped: s.Skip, Barred: slices.Clone(s.Skip), Charges: groupByBand(s.Charges)}
	for _, c := range s.Caps {
		if c.Jobs == 0 {
			encoded.Barred = append(encoded.Barred, c.Key)
			continue
		}
		encoded.Capped = append(encoded.Capped, c.Key)
		encoded.Caps = append(encoded.Caps, c.Jobs)
	}
	text, _ := json.Marshal(encoded) // it cannot fail
	return string(text)
}

func groupByBand(charges []store.Charge) (bands []bandCharges) {
	for _, charge := range charges {
		i := slices.IndexFunc(bands, func(band bandCharges) bool { return band.Priority == charge.Priority })
		if i < 0 {
			i = len(bands)
			bands = append(bands, bandCharges{Priority: charge.Priority})
		}
		bands[i].Keys = append(bands[i].Keys, charge.Key)
		bands[i].Amounts = append(bands[i].Amounts, charge.Amount)
	}
	return bands
}

// laneReport is what the answer to a want says about lanes. It has the results of weir.weights_of and weir.peek.
type laneReport struct {
	Want    int // counts from 1
	Weights []struct {
		Key    string
		Weight fair.Weight
	}
	Next struct {
		Lanes      []store.LaneStatus
		BandWeight fair.Weight `json:"band_weight"`
		ShareJobs  bool        `json:"share_jobs"`
	}
}

func (r *laneReport) addTo(status *store.Status) {
	for _, claimed := range r.Weights {
		status.SetWeight(claimed.Key, claimed.Weight)
	}
	status.Lanes = r.Next.Lanes
	status.BandWeight = r.Next.BandWeight
	status.ShareJobs = r.Next.ShareJobs
}
