package weir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/internal/store/valid"
)

// DefaultPlan is the plan of every key that has not been given another, the empty key included.
// Until it is set, it has no limits.
const DefaultPlan = quota.DefaultPlan

// PlanSettings are what a plan gives each of its tenants, over all queues and workers. In [Client.SetPlan],
// a field that is zero is left as it is. At first a plan has no limits.
type PlanSettings struct {
	// Weight is the tenant's share of the workers and of a scarce limit, from 0.001 to 1000. The default is 1.
	Weight float64
	// Concurrency is the most jobs that run at once.
	Concurrency int
	// Rate is how often jobs start.
	Rate Rate
	// MaxBacklog is the most jobs that are scheduled or ready. An enqueue that would pass it fails with
	// [ErrBacklogFull]. Enqueues that several processes make at the same moment can pass it together.
	MaxBacklog int
}

// PlanInfo describes a plan.
type PlanInfo struct {
	Name     string       `json:"name"`
	Settings PlanSettings `json:"-"`
}

// MarshalJSON writes the settings beside the name, with null for no limit.
func (p PlanInfo) MarshalJSON() ([]byte, error) {
	s := p.Settings
	return marshal(struct {
		Name   string  `json:"name"`
		Weight float64 `json:"weight"`
		limitsJSON
	}{Name: p.Name, Weight: s.Weight, limitsJSON: limitsJSONOf(s.Concurrency, s.Rate, s.MaxBacklog)})
}

// SetPlan creates or changes a plan. The change reaches all its tenants at once, and the jobs that they have too.
func (c *Client) SetPlan(ctx context.Context, name string, s PlanSettings) error {
	change, err := s.change(NoLimit)
	if err := cmp.Or(valid.Name("plan", name), err); err != nil {
		return err
	}
	err = c.quotas.Set(ctx, nil, func(d *quota.Draft) error {
		d.Plans[name] = change.applyTo(d.Plans[name])
		return nil
	})
	if err != nil {
		return fmt.Errorf("set plan %q: %w", name, err)
	}
	return nil
}

// Plans describes every plan, in order of name.
func (c *Client) Plans(ctx context.Context) ([]PlanInfo, error) {
	view, err := c.quotas.Current(ctx)
	if err != nil {
		return nil, err
	}
	plans := []PlanInfo{}
	for _, name := range slices.Sorted(maps.Keys(view.Plans)) {
		terms := view.TermsOf(&quota.Tenant{Plan: name})
		plans = append(plans, PlanInfo{Name: name, Settings: planSettingsOf(terms, NoLimit)})
	}
	return plans, nil
}

// DeletePlan deletes a plan that no tenant has been given. Deleting [DefaultPlan] lifts its limits.
func (c *Client) DeletePlan(ctx context.Context, name string) error {
	err := c.quotas.Change(ctx, nil, func(d *quota.Draft) error {
		if _, exists := d.Plans[name]; !exists {
			return quota.NoSuch("plan", name, d.Plans)
		}
		for entry, err := range quota.Tenants(ctx, c.store) {
			if err != nil {
				return err
			}
			if entry.Plan == name {
				return valid.Errorf("plan", "tenant %q has it; give its tenants another plan first", entry.Key)
			}
		}
		delete(d.Plans, name)
		return nil
	})
	if err != nil {
		return fmt.Errorf("delete plan %q: %w", name, err)
	}
	return nil
}

// planSettingsOf returns terms as settings. unset stands for what the terms do not set: see [limits].
func planSettingsOf(t quota.Terms, unset int) PlanSettings {
	l := limitsOf(t.Stored(), unset)
	weight := cmp.Or(float64(t.Weight)/float64(fair.One), float64(unset))
	return PlanSettings{Weight: weight, Concurrency: l.concurrency, Rate: l.rate, MaxBacklog: l.backlog}
}

// termsChange changes the terms of a plan or a tenant.
type termsChange struct {
	weight *fair.Weight // nil changes nothing
	limits store.LimitsChange
}

// change checks the settings, and returns them as a change. unset is the value that clears a limit: see [limits].
func (s PlanSettings) change(unset int) (change termsChange, err error) {
	if s.Weight == Inherit {
		change.weight = new(fair.Weight(0))
	} else if s.Weight != 0 {
		change.weight = new(fair.WeightOf(s.Weight))
		if err := checkWeight(s.Weight); err != nil {
			return change, err
		}
	}
	own := limits{concurrency: s.Concurrency, rate: s.Rate, backlog: s.MaxBacklog, spansQueues: true}
	change.limits, err = own.change("", unset)
	return change, err
}

func (c termsChange) applyTo(t quota.Terms) quota.Terms {
	if c.weight != nil {
		t.Weight = *c.weight
	}
	t.Limits = t.With(c.limits)
	return t
}
