package weir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/erase"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// TenantSettings are the settings of a key over all queues, including those that appear later. In
// [Client.SetTenant], a field that is zero is left as it is.
type TenantSettings struct {
	// Plan names the plan that supplies the settings which the tenant does not have itself. It must exist,
	// unless it is [DefaultPlan], which every tenant has at first.
	Plan string

	// These take the place of the plan's: see [PlanSettings]. At first they are [Inherit].
	Weight      float64
	Concurrency int
	Rate        Rate
	MaxBacklog  int
}

// TenantInfo describes a key over all queues.
type TenantInfo struct {
	Key    string `json:"key"`
	Paused bool   `json:"paused"`

	Scheduled int `json:"scheduled"`
	Ready     int `json:"ready"`
	Running   int `json:"running"`

	// Settings are as they were set. InForce has the plan's in place of [Inherit].
	Settings TenantSettings `json:"-"`
	InForce  PlanSettings   `json:"-"`
}

// MarshalJSON writes the plan and the settings in force, with null for no limit. The
// field "own" names those that are the tenant's own.
func (t TenantInfo) MarshalJSON() ([]byte, error) {
	type fields TenantInfo
	return marshal(struct {
		fields
		Plan   string  `json:"plan"`
		Weight float64 `json:"weight"`
		limitsJSON
		Own []string `json:"own"`
	}{
		fields:     fields(t),
		Plan:       t.Settings.Plan,
		Weight:     t.InForce.Weight,
		limitsJSON: limitsJSONOf(t.InForce.Concurrency, t.InForce.Rate, t.InForce.MaxBacklog),
		Own:        t.Settings.ownFields(),
	})
}

func (s *TenantSettings) ownFields() []string {
	isOwn := map[string]bool{
		"weight":      s.Weight != Inherit,
		"concurrency": s.Concurrency != Inherit,
		"rate":        s.Rate.Count != Inherit,
		"max_backlog": s.MaxBacklog != Inherit,
	}
	maps.DeleteFunc(isOwn, func(_ string, own bool) bool { return !own })
	return append([]string{}, slices.Sorted(maps.Keys(isOwn))...)
}

// SetTenant changes the settings of a key over all queues, for the jobs that it has too. A job must also
// pass the limits of its queue, and a weight that [Client.SetKey] has set wins in that queue.
func (c *Client) SetTenant(ctx context.Context, key string, s TenantSettings) error {
	own := PlanSettings{Weight: s.Weight, Concurrency: s.Concurrency, Rate: s.Rate, MaxBacklog: s.MaxBacklog}
	change, err := own.change(Inherit)
	if err := cmp.Or(err, valid.Key("plan", s.Plan)); err != nil {
		return err
	}
	return c.changeTenant(ctx, key, func(catalog *quota.Catalog, t *quota.Tenant) error {
		_, planExists := catalog.Plans[s.Plan]
		switch {
		case s.Plan == DefaultPlan:
			t.Plan = ""
		case planExists:
			t.Plan = s.Plan
		case s.Plan != "":
			return quota.NoSuch("plan", s.Plan, catalog.Plans)
		}
		t.Terms = change.applyTo(t.Terms)
		return nil
	})
}

// PauseTenant is [Client.Pause] for all of a key's jobs, in every queue.
func (c *Client) PauseTenant(ctx context.Context, key string) error {
	return c.setTenantPaused(ctx, key, true)
}

// ResumeTenant undoes [Client.PauseTenant]. Where the key or its queue is paused, it stays so.
func (c *Client) ResumeTenant(ctx context.Context, key string) error {
	return c.setTenantPaused(ctx, key, false)
}

func (c *Client) setTenantPaused(ctx context.Context, key string, paused bool) error {
	return c.changeTenant(ctx, key, func(_ *quota.Catalog, t *quota.Tenant) error {
		t.Paused = paused
		return nil
	})
}

func (c *Client) changeTenant(ctx context.Context, key string, edit func(*quota.Catalog, *quota.Tenant) error) error {
	if err := valid.Key("key", key); err != nil {
		return err
	}
	err := c.quotas.Set(ctx, []string{key}, func(d *quota.Draft) error { return edit(d.Catalog, d.Tenants[key]) })
	if err != nil {
		return fmt.Errorf("set tenant %q: %w", key, err)
	}
	return nil
}

// Tenants describes every key that has a tenant's settings or unfinished jobs, in order of key.
// Its cost grows with their number, but not with their backlogs.
func (c *Client) Tenants(ctx context.Context) ([]TenantInfo, error) {
	view, err := c.quotas.Current(ctx)
	if err != nil {
		return nil, err
	}
	byKey := map[string]*TenantInfo{}
	for entry, err := range quota.Tenants(ctx, c.store) {
		if err != nil {
			return nil, fmt.Errorf("list tenants: %w", err)
		}
		byKey[entry.Key] = tenantInfoOf(view, entry.Key, &entry.Tenant)
	}
	err = c.eachKeyWithJobs(ctx, nil, func(k *store.KeyStats) {
		if byKey[k.Name] == nil {
			byKey[k.Name] = tenantInfoOf(view, k.Name, &quota.Tenant{})
		}
		byKey[k.Name].count(k)
	})
	if err != nil {
		return nil, err
	}
	tenants := make([]TenantInfo, 0, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		tenants = append(tenants, *byKey[key])
	}
	return tenants, nil
}

// Tenant describes one key over all queues. It need not have jobs or settings.
func (c *Client) Tenant(ctx context.Context, key string) (TenantInfo, error) {
	if err := valid.Key("key", key); err != nil {
		return TenantInfo{}, err
	}
	view, err := c.quotas.Current(ctx)
	if err != nil {
		return TenantInfo{}, err
	}
	tenant, err := view.Tenant(ctx, key)
	if err != nil {
		return TenantInfo{}, err
	}
	info := tenantInfoOf(view, key, tenant)
	err = c.eachKeyWithJobs(ctx, &key, info.count)
	return *info, err
}

func tenantInfoOf(view *quota.View, key string, t *quota.Tenant) *TenantInfo {
	own := planSettingsOf(t.Terms, Inherit)
	return &TenantInfo{
		Key:    key,
		Paused: t.Paused,
		Settings: TenantSettings{
			Plan:        cmp.Or(t.Plan, DefaultPlan),
			Weight:      own.Weight,
			Concurrency: own.Concurrency,
			Rate:        own.Rate,
			MaxBacklog:  own.MaxBacklog,
		},
		InForce: planSettingsOf(view.TermsOf(t), NoLimit),
	}
}

func (t *TenantInfo) count(k *store.KeyStats) {
	t.Scheduled += k.Scheduled
	t.Ready += k.Ready
	t.Running += k.Running
}

// eachKeyWithJobs calls visit for each key in each queue where it has unfinished jobs. If only is not nil,
// it looks at no other key.
func (c *Client) eachKeyWithJobs(ctx context.Context, only *string, visit func(*store.KeyStats)) error {
	queues, err := c.store.Stats(ctx)
	if err != nil {
		return fmt.Errorf("read stats: %w", err)
	}
	for _, q := range queues {
		if q.Scheduled+q.Ready+q.Running == 0 {
			continue
		}
		keys, err := c.store.Keys(ctx, q.Name, only)
		if err != nil {
			return fmt.Errorf("read the keys of queue %q: %w", q.Name, err)
		}
		for i := range keys.Keys {
			if k := &keys.Keys[i]; k.Scheduled+k.Ready+k.Running > 0 {
				visit(k)
			}
		}
	}
	return nil
}

// applyTenants adds to the statistics of some keys their tenants' weights and pauses.
func (c *Client) applyTenants(ctx context.Context, stats []KeyStats) error {
	view, err := c.quotas.Current(ctx)
	if err != nil || view.Version == 0 {
		return err
	}
	keys := make([]string, len(stats))
	for i := range stats {
		keys[i] = stats[i].Key
	}
	tenants, err := view.Tenants(ctx, keys)
	for i, tenant := range tenants {
		if stats[i].InForce.Weight == 1 {
			stats[i].InForce.Weight = planSettingsOf(view.TermsOf(tenant), NoLimit).Weight
		}
		if tenant.Paused {
			stats[i].Blocked = append(stats[i].Blocked, tenantPausedReason(keys[i]))
		}
	}
	return err
}

func tenantPausedReason(key string) Reason {
	return Reason{Cause: CauseTenantPaused, Text: fmt.Sprintf("tenant %q is paused", key)}
}

// Erased counts what [Client.EraseTenant] has deleted.
type Erased struct {
	Jobs      int `json:"jobs"`
	Schedules int `json:"schedules"`
}

// EraseTenant stops a key's running jobs, and deletes its jobs, results, unique names, schedules, settings and
// history. Stop adding jobs for the key first. The key must not be empty.
//
// It waits up to 30 s for the handlers to stop. After an error the tenant is left paused, and calling it again
// finishes the work.
func (c *Client) EraseTenant(ctx context.Context, key string) (Erased, error) {
	if err := valid.Name("key", key); err != nil {
		return Erased{}, err
	}
	e := &erase.Erasure{Store: c.store, Quotas: c.quotas, Schedules: c.schedules, Flows: c.flows, Key: key}
	err := e.Run(ctx)
	if err != nil {
		err = fmt.Errorf("erase tenant %q: %w", key, err)
	}
	return Erased{Jobs: e.DeletedJobs, Schedules: e.DeletedSchedules}, err
}
