// Package quota keeps the settings that span queues: those of tenants, plans and named limits. Package gate
// enforces them in workers, and [Cache.Add] in producers.
//
// They are stored as internal records, so stores know nothing of them:
//
//   - The catalog has the plans, the named limits, and which queues use which limits.
//   - Each tenant that has settings has a record of its own.
//   - The stamp changes along with any of those. Every exchange returns its version, so a worker learns of a
//     change before it is given another job, and a store that has no such settings costs it nothing.
package quota

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// DefaultPlan is the name of the plan that covers the tenants which have none.
const DefaultPlan = "default"

// Limits is [store.Limits] as a record holds it. A zero field is not set, and [store.NoLimit] lifts a plan's limit.
type Limits struct {
	Concurrency int  `json:"concurrency,omitzero"`
	Backlog     int  `json:"backlog,omitzero"`
	Rate        Rate `json:"rate,omitzero"`
}

// Rate is [store.Rate] as a record holds it.
type Rate struct {
	Count int           `json:"count"`
	Per   time.Duration `json:"per,omitzero"`
	Burst int           `json:"burst,omitzero"`
}

// Stored returns the limits in the form that the rest of weir uses.
func (l Limits) Stored() store.Limits {
	return store.Limits{Concurrency: l.Concurrency, Backlog: l.Backlog, Rate: store.Rate(l.Rate)}
}

// With returns the limits after a change.
func (l Limits) With(change store.LimitsChange) Limits {
	changed := l.Stored().With(change)
	return Limits{Concurrency: changed.Concurrency, Backlog: changed.Backlog, Rate: Rate(changed.Rate)}
}

// Slows reports whether the limits can keep a job from starting.
func (l Limits) Slows() bool { return l.Concurrency > 0 || l.Rate.Count > 0 }

// Terms are what a plan gives its tenants, or what a tenant has of its own.
type Terms struct {
	Weight fair.Weight `json:"weight,omitzero"` // 0 if it is not set
	Limits
}

// over returns the terms that are in force for a tenant that has t of its own, and a plan.
func (t Terms) over(plan Terms) Terms {
	inForce := Terms{
		Weight: cmp.Or(t.Weight, plan.Weight, fair.One),
		Limits: Limits{
			Concurrency: max(0, cmp.Or(t.Concurrency, plan.Concurrency)),
			Backlog:     max(0, cmp.Or(t.Backlog, plan.Backlog)),
			Rate:        cmp.Or(t.Rate, plan.Rate),
		},
	}
	if inForce.Rate.Count == store.NoLimit {
		inForce.Rate = Rate{}
	}
	return inForce
}

// Tenant is what has been set for a key. The zero value is that of a key which has no record.
type Tenant struct {
	Plan   string `json:"plan,omitzero"`
	Paused bool   `json:"paused,omitzero"`
	Terms
}

// Limit is a named limit.
type Limit struct {
	Total  Limits `json:"total,omitzero"`
	PerKey Limits `json:"per_key,omitzero"`
}

// HasRate reports whether a job's cost counts against the limit's rates. Otherwise it counts against its concurrency.
func (l Limit) HasRate() bool { return l.Total.Rate.Count > 0 || l.PerKey.Rate.Count > 0 }

// MaxCost returns the greatest cost that can ever fit, or 0 if any can.
func (l Limit) MaxCost() int {
	total := l.Total.Concurrency
	perKey := l.PerKey.Concurrency
	if l.HasRate() {
		total = max(l.Total.Rate.Count, l.Total.Rate.Burst)
		perKey = max(l.PerKey.Rate.Count, l.PerKey.Rate.Burst)
	}
	return min(cmp.Or(total, perKey), cmp.Or(perKey, total))
}

// Catalog has the settings that are not one tenant's.
type Catalog struct {
	Plans  map[string]Terms    `json:"plans,omitempty"`
	Limits map[string]Limit    `json:"limits,omitempty"`
	Uses   map[string][]string `json:"uses,omitempty"` // by queue, the names of its limits, in order
}

// TermsOf returns the terms that are in force for a tenant. Their weight is never 0, and a limit that
// does not apply is 0.
func (c *Catalog) TermsOf(t *Tenant) Terms { return t.over(c.Plans[cmp.Or(t.Plan, DefaultPlan)]) }
