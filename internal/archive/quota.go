package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/internal/store/valid"
)

// This file has the lines of the settings that span queues. They come in the order of their types here,
// so that each names only what has come before it.

// plan is the line of one plan.
type plan struct {
	Name string `json:"name"`
	terms
}

// namedLimit is the line of one named limit.
type namedLimit struct {
	Name         string    `json:"name"`
	Limits       limits    `json:"limits,omitzero"`
	KeyLimits    limits    `json:"key_limits,omitzero"`
	SnoozedUntil time.Time `json:"snoozed_until,omitzero"`
}

// uses is the line of the named limits that one queue uses.
type uses struct {
	Queue  string   `json:"queue"`
	Limits []string `json:"limits"`
}

// tenant is the line of one tenant.
type tenant struct {
	Key    string `json:"key"`
	Plan   string `json:"plan,omitzero"`
	Paused bool   `json:"paused,omitzero"`
	terms
}

// terms is [quota.Terms] as the file has it.
type terms struct {
	Weight float64 `json:"weight,omitzero"`
	Limits limits  `json:"limits,omitzero"`
}

func termsOf(t quota.Terms) terms {
	return terms{Weight: float64(t.Weight) / float64(fair.One), Limits: limitsOf(t.Stored())}
}

func (t *terms) stored() quota.Terms {
	return quota.Terms{Weight: fair.WeightOf(t.Weight), Limits: quota.Limits{}.With(t.Limits.change())}
}

func (l *namedLimit) stored() quota.Limit {
	return quota.Limit{Total: quota.Limits{}.With(l.Limits.change()), PerKey: quota.Limits{}.With(l.KeyLimits.change())}
}

// isQuota reports whether the line has settings that span queues.
func (l *line) isQuota() bool {
	return l.Plan != nil || l.Limit != nil || l.Uses != nil || l.Tenant != nil
}

// writeQuotas writes the plans, the named limits, their uses and the tenants.
func (e *exporter) writeQuotas(ctx context.Context) error {
	// The tenants are read first. A plan that one of them has cannot be deleted, and so is read too.
	var tenants []line
	for entry, err := range quota.Tenants(ctx, e.store) {
		if err != nil {
			return err
		}
		t := &tenant{Key: entry.Key, Plan: entry.Plan, Paused: entry.Paused, terms: termsOf(entry.Terms)}
		tenants = append(tenants, line{Tenant: t})
	}
	view, err := quota.NewCache(e.store).Current(ctx)
	if err != nil {
		return err
	}

	var lines []line
	for _, name := range slices.Sorted(maps.Keys(view.Plans)) {
		lines = append(lines, line{Plan: &plan{Name: name, terms: termsOf(view.Plans[name])}})
	}
	for _, name := range slices.Sorted(maps.Keys(view.Limits)) {
		stored := view.Limits[name]
		l := &namedLimit{Name: name, Limits: limitsOf(stored.Total.Stored()), KeyLimits: limitsOf(stored.PerKey.Stored())}
		if until := view.SnoozedUntil(name); until.After(time.Now()) {
			l.SnoozedUntil = until.UTC()
		}
		lines = append(lines, line{Limit: l})
	}
	for _, queue := range slices.Sorted(maps.Keys(view.Uses)) {
		lines = append(lines, line{Uses: &uses{Queue: queue, Limits: view.Uses[queue]}})
	}
	return e.write(slices.Concat(lines, tenants)...)
}

// checkQuota validates a line of settings that span queues.
func (p *parser) checkQuota(l *line) error {
	switch {
	case l.Plan != nil:
		return cmp.Or(valid.Name("plan", l.Plan.Name), l.Plan.stored().Check())
	case l.Limit != nil:
		p.limits = append(p.limits, l.Limit.Name)
		return cmp.Or(valid.Name("limit", l.Limit.Name), l.Limit.stored().Check())
	case l.Uses != nil:
		for _, name := range l.Uses.Limits {
			if !slices.Contains(p.limits, name) {
				return valid.Errorf("limit", "no earlier line has the limit %.40q", name)
			}
		}
		return cmp.Or(valid.Name("queue", l.Uses.Queue), quota.CheckUses(l.Uses.Limits))
	default:
		return cmp.Or(valid.Key("key", l.Tenant.Key), valid.Key("plan", l.Tenant.Plan), l.Tenant.stored().Check())
	}
}

// includesQuota reports whether a line of settings that span queues is to be imported. An import of only some queues
// takes their uses, and of the limits only those that they need and the store lacks.
func (p *Plan) includesQuota(l *line) bool {
	return len(p.queues) == 0 || (l.Uses != nil && p.includes(l.Uses.Queue))
}

// quotaBatch is lines of settings that span queues, which have been read and not yet sent to the store.
type quotaBatch struct {
	cache  *quota.Cache
	lines  []*line
	limits map[string]*namedLimit // all those that have been read
}

// addQuota adds a line to the batch, and flushes the batch if that fills it.
func (im *importer) addQuota(ctx context.Context, l *line) error {
	if l.Limit != nil {
		im.quotas.limits[l.Limit.Name] = l.Limit
	}
	if im.Repeated || !im.includesQuota(l) {
		return nil
	}
	im.quotas.lines = append(im.quotas.lines, l)
	if len(im.quotas.lines) < store.MaxPage/2 {
		return nil
	}
	return im.flushQuotas(ctx)
}

func (im *importer) flushQuotas(ctx context.Context) error {
	b := &im.quotas
	if len(b.lines) == 0 {
		return nil
	}
	var keys []string
	for _, l := range b.lines {
		if l.Tenant != nil {
			keys = append(keys, l.Tenant.Key)
		}
	}
	if err := b.cache.Change(ctx, keys, b.applyTo); err != nil {
		return err
	}
	for _, l := range b.lines {
		im.Added.add(l)
	}
	b.lines = nil
	return nil
}

// applyTo applies the batch. Like the other settings, it never lifts a pause or shortens a snooze.
func (b *quotaBatch) applyTo(d *quota.Draft) error {
	for _, l := range b.lines {
		switch {
		case l.Plan != nil:
			d.Plans[l.Plan.Name] = l.Plan.stored()
		case l.Limit != nil:
			l.Limit.applyTo(d)
		case l.Tenant != nil:
			t := d.Tenants[l.Tenant.Key]
			*t = quota.Tenant{Plan: l.Tenant.Plan, Paused: t.Paused || l.Tenant.Paused, Terms: l.Tenant.stored()}
		default:
			for _, name := range l.Uses.Limits {
				if _, exists := d.Limits[name]; !exists {
					b.limits[name].applyTo(d)
				}
			}
			if err := d.SetUses(l.Uses.Queue, l.Uses.Limits); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *namedLimit) applyTo(d *quota.Draft) {
	d.Limits[l.Name] = l.stored()
	if l.SnoozedUntil.After(d.Snoozes[l.Name]) {
		d.Snoozes[l.Name] = l.SnoozedUntil
	}
}
