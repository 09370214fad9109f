package store

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// CostPrefix begins the names in a job's metadata that say what the job costs. The rest of such a name is that of
// a shared limit, and its value is a whole number. Stores know nothing of costs, and users do not see these names.
const CostPrefix = "weir:cost:"

// MaxCost is the greatest cost of one job.
const MaxCost = 1_000_000_000_000

// Costs returns what the job costs, by the name of a limit. It returns nil if the job states no cost.
func (b *Body) Costs() map[string]int64 {
	if !bytes.Contains(b.Meta, []byte(CostPrefix)) {
		return nil
	}
	var meta map[string]string
	if err := json.Unmarshal(b.Meta, &meta); err != nil {
		return nil
	}
	costs := map[string]int64{}
	for name, value := range meta {
		limit, isCost := strings.CutPrefix(name, CostPrefix)
		cost, err := strconv.ParseInt(value, 10, 64)
		if isCost && err == nil && cost >= 0 {
			costs[limit] = min(cost, MaxCost)
		}
	}
	return costs
}
