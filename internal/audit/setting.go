package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// settings has the values of some settings as text, by the names that the HTTP API has for them.
type settings map[string]string

// unset is the value of a setting that has gone back to its default.
const unset = "unset"

// ifChanged returns the entry, unless it has no changes.
func ifChanged(e Entry) []Entry {
	if len(e.Changes) == 0 {
		return nil
	}
	return []Entry{e}
}

func queueChanges(c store.QueueChange) settings {
	s := settings{}
	s.putSwitch("paused", c.Paused)
	s.putSwitch("ordered", c.Ordered)
	if c.ShareTime != nil {
		s["share"] = "jobs"
		if *c.ShareTime {
			s["share"] = "time"
		}
	}
	s.putLimitsChange("", c.Limits)
	s.putLimitsChange("key_", c.KeyLimits)
	s.putDuration("keep", c.Retention.Keep)
	s.putDuration("keep_failed", c.Retention.KeepFailed)
	if c.Retention.KeepCount != 0 {
		s["keep_count"] = countText(c.Retention.KeepCount)
	}
	return s
}

func keyChanges(c store.KeyChange) settings {
	s := settings{}
	s.putSwitch("paused", c.Paused)
	if c.Weight != 0 {
		s["weight"] = weightText(c.Weight)
	}
	s.putLimitsChange("", c.Limits)
	return s
}

// quotaEntries returns an entry for each tenant, plan, limit and queue that differs between two versions of a record.
func quotaEntries(before, after store.Record, now time.Time) []Entry {
	before.Name = after.Name // The record may be new.
	a := quota.Contents(before)
	b := quota.Contents(after)

	var entries []Entry
	for key, tenant := range b.Tenants {
		changes := differences(tenantSettings(a.Tenants[key]), tenantSettings(tenant))
		entries = append(entries, ifChanged(Entry{Action: actionSet, Subject: subjectTenant, Key: key, Changes: changes})...)
	}
	entries = append(entries, namedEntries(subjectPlan, a.Plans, b.Plans, termsSettings)...)
	entries = append(entries, namedEntries(subjectLimit, a.Limits, b.Limits, limitSettings)...)
	for _, queue := range namesIn(a.Uses, b.Uses) {
		if !slices.Equal(a.Uses[queue], b.Uses[queue]) {
			changes := settings{"uses": cmp.Or(strings.Join(b.Uses[queue], ","), unset)}
			entries = append(entries, Entry{Action: actionSet, Subject: subjectQueue, Queue: queue, Changes: changes})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.Snoozes)) {
		until := b.Snoozes[name]
		if !until.Equal(a.Snoozes[name]) {
			changes := settings{"snooze": max(0, until.Sub(now)).Round(time.Second).String()}
			entries = append(entries, Entry{Action: actionSet, Subject: subjectLimit, Name: name, Changes: changes})
		}
	}
	return entries
}

// namedEntries returns an entry for each plan or limit that has been created, changed or deleted.
func namedEntries[T comparable](subject string, before, after map[string]T, settingsOf func(T) settings) []Entry {
	var entries []Entry
	for _, name := range namesIn(before, after) {
		old, existed := before[name]
		current, exists := after[name]
		switch {
		case !exists:
			entries = append(entries, Entry{Action: actionDelete, Subject: subject, Name: name})
		case !existed || current != old:
			changes := differences(settingsOf(old), settingsOf(current))
			entries = append(entries, Entry{Action: actionSet, Subject: subject, Name: name, Changes: changes})
		}
	}
	return entries
}

// namesIn returns the keys that either map has, in order.
func namesIn[T any](a, b map[string]T) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

// differences returns the settings of after that before does not have.
func differences(before, after settings) settings {
	maps.DeleteFunc(after, func(name, value string) bool { return before[name] == value })
	return after
}

func tenantSettings(t *quota.Tenant) settings {
	s := termsSettings(t.Terms)
	s["plan"] = cmp.Or(t.Plan, quota.DefaultPlan)
	s.putSwitch("paused", &t.Paused)
	return s
}

func termsSettings(t quota.Terms) settings {
	s := settings{"weight": weightText(t.Weight)}
	s.putLimits("", t.Stored())
	return s
}

func limitSettings(l quota.Limit) settings {
	s := settings{}
	s.putLimits("", l.Total.Stored())
	s.putLimits("key_", l.PerKey.Stored())
	return s
}

// scheduleEntries returns an entry if a schedule has been edited. A tick is no edit.
func scheduleEntries(before, after store.Record) []Entry {
	old := readSchedule(before)
	entry := Entry{Action: actionSet, Subject: subjectSchedule, Name: after.Name}
	if after.Value == nil {
		entry.Action = actionDelete
		entry.Queue = before.Queue
		entry.Key = old.Job.Key
		return []Entry{entry}
	}
	current := readSchedule(after)
	entry.Queue = after.Queue
	entry.Key = current.Job.Key
	entry.Changes = differences(scheduleSettings(old), scheduleSettings(current))
	if before.Value != nil && current.Job != old.Job {
		entry.Changes["job"] = "changed"
	}
	return ifChanged(entry)
}

// readSchedule returns a blank schedule for a record that is missing or damaged.
func readSchedule(record store.Record) *cron.Record {
	schedule, err := cron.Read(&record)
	if err != nil { // A damaged schedule is paused by taking away its next time.
		return &cron.Record{Paused: record.Value != nil && record.NextAt.IsZero()}
	}
	return schedule
}

func scheduleSettings(r *cron.Record) settings {
	return settings{
		"cron":    r.Cron,
		"zone":    r.Zone,
		"kind":    r.Job.Kind,
		"missed":  r.Missed,
		"overlap": r.Overlap,
		"jitter":  r.Jitter.String(),
		"window":  r.Window.String(),
		"paused":  strconv.FormatBool(r.Paused),
	}
}

func (s settings) putSwitch(name string, on *bool) {
	if on != nil {
		s[name] = strconv.FormatBool(*on)
	}
}

func (s settings) putDuration(name string, d time.Duration) {
	switch {
	case d == store.NoLimit:
		s[name] = countText(store.NoLimit)
	case d != 0:
		s[name] = d.String()
	}
}

func (s settings) putLimits(prefix string, l store.Limits) {
	s.putLimitsChange(prefix, store.LimitsChange{Concurrency: &l.Concurrency, Backlog: &l.Backlog, Rate: &l.Rate})
}

func (s settings) putLimitsChange(prefix string, c store.LimitsChange) {
	if c.Concurrency != nil {
		s[prefix+"concurrency"] = countText(*c.Concurrency)
	}
	if c.Backlog != nil {
		s[prefix+"max_backlog"] = countText(*c.Backlog)
	}
	if c.Rate != nil {
		s[prefix+"rate"] = rateText(*c.Rate)
	}
}

func countText(n int) string {
	switch n {
	case 0:
		return unset
	case store.NoLimit:
		return "unlimited"
	}
	return strconv.Itoa(n)
}

func rateText(r store.Rate) string {
	switch {
	case r.Count <= 0:
		return countText(r.Count)
	case r.Burst > 1:
		return fmt.Sprintf("%d/%v (burst %d)", r.Count, r.Per, r.Burst)
	}
	return fmt.Sprintf("%d/%v", r.Count, r.Per)
}

func weightText(w fair.Weight) string {
	if w == 0 {
		return unset
	}
	return fmt.Sprint(float64(w) / float64(fair.One))
}
