package weir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/gate"
)

// LimitSettings are the settings of a named limit, which counts the jobs of all the queues that use it:
// see [QueueSettings]. In [Client.SetLimit], a field that is zero is left as it is.
//
// A job's [Cost] counts against the rates. In a limit that has no rate, it counts against the concurrency.
type LimitSettings struct {
	// These are for all keys together. When they are scarce, keys share them by weight.
	Concurrency int
	Rate        Rate

	// These are for each key.
	KeyConcurrency int
	KeyRate        Rate
}

// LimitInfo describes a named limit.
type LimitInfo struct {
	Name   string   `json:"name"`
	Queues []string `json:"queues"` // those that use it
	// InUse is how much of its Concurrency is held. It is 0 if it has none.
	InUse int `json:"in_use"`
	// SnoozedFor is how much longer it is snoozed.
	SnoozedFor time.Duration `json:"-"`
	Settings   LimitSettings `json:"-"`
}

// MarshalJSON writes the settings beside the other fields, with null for no limit.
func (l LimitInfo) MarshalJSON() ([]byte, error) {
	type fields LimitInfo
	return marshal(struct {
		fields
		SnoozedFor     float64 `json:"snoozed_seconds"`
		Concurrency    *int    `json:"concurrency"`
		Rate           Rate    `json:"rate"`
		KeyConcurrency *int    `json:"key_concurrency"`
		KeyRate        Rate    `json:"key_rate"`
	}{
		fields:         fields(l),
		SnoozedFor:     decimalSeconds(l.SnoozedFor),
		Concurrency:    limitOrNull(l.Settings.Concurrency),
		Rate:           l.Settings.Rate,
		KeyConcurrency: limitOrNull(l.Settings.KeyConcurrency),
		KeyRate:        l.Settings.KeyRate,
	})
}

// SetLimit creates or changes a named limit. The change reaches the jobs that are waiting too.
func (c *Client) SetLimit(ctx context.Context, name string, s LimitSettings) error {
	total, totalErr := limits{concurrency: s.Concurrency, rate: s.Rate, spansQueues: true}.change("", NoLimit)
	perKey, keyErr := limits{concurrency: s.KeyConcurrency, rate: s.KeyRate, spansQueues: true}.change("key-", NoLimit)
	if err := cmp.Or(valid.Name("limit", name), totalErr, keyErr); err != nil {
		return err
	}
	err := c.quotas.Set(ctx, nil, func(d *quota.Draft) error {
		limit := d.Limits[name]
		d.Limits[name] = quota.Limit{Total: limit.Total.With(total), PerKey: limit.PerKey.With(perKey)}
		return nil
	})
	if err != nil {
		return fmt.Errorf("set limit %q: %w", name, err)
	}
	return nil
}

// Limits describes every named limit, in order of name.
func (c *Client) Limits(ctx context.Context) ([]LimitInfo, error) {
	view, err := c.quotas.Current(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(view.Limits))
	usages, err := gate.TotalUsages(ctx, c.store, view, names)
	if err != nil {
		return nil, err
	}
	infos := make([]LimitInfo, len(names))
	for i, name := range names {
		total := limitsOf(view.Limits[name].Total.Stored(), NoLimit)
		perKey := limitsOf(view.Limits[name].PerKey.Stored(), NoLimit)
		infos[i] = LimitInfo{
			Name:       name,
			Queues:     view.UsersOf(name),
			InUse:      usages[i].Permits,
			SnoozedFor: max(0, time.Until(view.SnoozedUntil(name))).Round(time.Millisecond),
			Settings: LimitSettings{
				Concurrency:    total.concurrency,
				Rate:           total.rate,
				KeyConcurrency: perKey.concurrency,
				KeyRate:        perKey.rate,
			},
		}
	}
	return infos, nil
}

// DeleteLimit deletes a named limit that no queue uses.
func (c *Client) DeleteLimit(ctx context.Context, name string) error {
	return c.changeLimit(ctx, "delete", name, func(d *quota.Draft) error {
		if users := d.UsersOf(name); len(users) > 0 {
			return valid.Errorf("limit", "queue %q uses it; take it out of its queues' uses first", users[0])
		}
		delete(d.Limits, name)
		delete(d.Snoozes, name)
		return nil
	})
}

// SnoozeLimit holds the jobs of every queue that uses a named limit for d from now, as a handler's
// [SnoozeLimit] does. It replaces any earlier snooze, so a d of 0 ends one.
func (c *Client) SnoozeLimit(ctx context.Context, name string, d time.Duration) error {
	if err := valid.Duration("snooze", d); err != nil {
		return err
	}
	return c.changeLimit(ctx, "snooze", name, func(draft *quota.Draft) error {
		draft.Snoozes[name] = draft.Now.Add(d)
		return nil
	})
}

// changeLimit changes a named limit that exists. verb names the change in errors.
func (c *Client) changeLimit(ctx context.Context, verb, name string, edit func(*quota.Draft) error) error {
	err := c.quotas.Change(ctx, nil, func(d *quota.Draft) error {
		if _, exists := d.Limits[name]; !exists {
			return quota.NoSuch("limit", name, d.Limits)
		}
		return edit(d)
	})
	if err != nil {
		return fmt.Errorf("%s limit %q: %w", verb, name, err)
	}
	return nil
}

// setUses sets the named limits that a queue uses.
func (c *Client) setUses(ctx context.Context, queue string, names []string) error {
	if err := cmp.Or(valid.Name("queue", queue), quota.CheckUses(names)); err != nil {
		return err
	}
	if err := c.quotas.Set(ctx, nil, func(d *quota.Draft) error { return d.SetUses(queue, names) }); err != nil {
		return fmt.Errorf("set queue %q: %w", queue, err)
	}
	return nil
}

// sharedReasons says what holds back a job of all that spans queues.
func (c *Client) sharedReasons(ctx context.Context, job *JobInfo, now time.Time) (reasons []Reason, err error) {
	view, err := c.quotas.Current(ctx)
	if err != nil || view.Version == 0 {
		return nil, err
	}
	tenant, err := view.Tenant(ctx, job.Key)
	if err != nil {
		return nil, err
	}
	if tenant.Paused {
		reasons = append(reasons, tenantPausedReason(job.Key))
	}
	for _, name := range view.Uses[job.Queue] {
		if left := time.Until(view.SnoozedUntil(name)); left > 0 {
			reason := timedReason(CauseLimitSnoozed, fmt.Sprintf("limit %q is snoozed for another", name), now.Add(left), now)
			reason.Limit = name
			reasons = append(reasons, reason)
		}
	}

	waiting := gate.Job{ClaimRef: store.ClaimRef{Queue: job.Queue}, Key: job.Key, Costs: job.Costs}
	usages, err := gate.UsagesOf(ctx, c.store, view, waiting, tenant)
	for _, usage := range usages {
		reasons = append(reasons, usageReasons(job.Key, &usage, now)...)
	}
	return reasons, err
}

// usageReasons says whether a limit has no room for a job of a key.
func usageReasons(key string, u *gate.Usage, now time.Time) (reasons []Reason) {
	subject := fmt.Sprintf("limit %q", u.Limit)
	concurrency := CauseLimitConcurrency
	rate := CauseLimitRate
	switch {
	case u.Limit == "":
		subject = fmt.Sprintf("tenant %q", key)
		concurrency = CauseTenantConcurrency
		rate = CauseTenantRate
	case !u.IsTotal:
		subject = fmt.Sprintf("key %q in %s", key, subject)
	}

	if most := u.Limits.Concurrency; most > 0 && u.Permits+u.Needs > most {
		text := fmt.Sprintf("%s is at its concurrency of %d", subject, most)
		reasons = append(reasons, Reason{Cause: concurrency, Text: text, Limit: u.Limit})
	}
	if u.OpensIn > 0 {
		text := fmt.Sprintf("%s is at its rate of %v; its next start is in", subject, Rate(u.Limits.Rate))
		reason := timedReason(rate, text, now.Add(u.OpensIn), now)
		reason.Limit = u.Limit
		reasons = append(reasons, reason)
	}
	return reasons
}
