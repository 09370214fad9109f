package quota

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/internal/store/valid"
)

const (
	// MaxUses is the most named limits that one queue can use.
	MaxUses = 16

	maxPeriod = 366 * 24 * time.Hour
)

// Check accepts a rate. It counts costs, so it can be far higher than a queue's.
func (r Rate) Check(field string) error {
	err := cmp.Or(
		valid.Range(field, r.Count, 1, valid.MaxLimit),
		valid.Range(field+" burst", r.Burst, 1, valid.MaxLimit),
	)
	switch {
	case err != nil:
		return err
	case r.Per < time.Millisecond || r.Per > maxPeriod:
		return valid.Errorf(field, "the period %v is not between 1ms and 366 days", r.Per)
	case float64(r.Burst)/float64(r.Count)*float64(r.Per) > float64(maxPeriod):
		return valid.Errorf(field+" burst", "%d is more than a year's worth", r.Burst)
	}
	return nil
}

// check accepts limits. prefix begins the names of their fields.
func (l Limits) check(prefix string) error {
	var rateErr error
	if l.Rate != (Rate{}) && l.Rate != (Rate{Count: store.NoLimit}) {
		rateErr = l.Rate.Check(prefix + "rate")
	}
	return cmp.Or(
		valid.Range(prefix+"concurrency", l.Concurrency, store.NoLimit, valid.MaxLimit),
		valid.Range(prefix+"max-backlog", l.Backlog, store.NoLimit, valid.MaxLimit),
		rateErr,
	)
}

// Check accepts terms.
func (t Terms) Check() error {
	if t.Weight != 0 && (t.Weight < fair.One/1000 || t.Weight > fair.One*1000) {
		return valid.Errorf("weight", "%v is not between 0.001 and 1000", float64(t.Weight)/float64(fair.One))
	}
	return t.check("")
}

// Check accepts a named limit.
func (l Limit) Check() error {
	if min(l.Total.Concurrency, l.Total.Rate.Count, l.PerKey.Concurrency, l.PerKey.Rate.Count) < 0 {
		return valid.Errorf("limit", "it has a negative number")
	}
	return cmp.Or(l.Total.check(""), l.PerKey.check("key-"))
}

// CheckUses accepts the names of the limits that a queue uses, whether or not they exist.
func CheckUses(names []string) error {
	if len(names) > MaxUses {
		return valid.Errorf("uses", "there are %d limits, and the most is %d", len(names), MaxUses)
	}
	return valid.Each(names, func(name *string) error { return valid.Name("limit", *name) })
}

// SetUses sets the limits that a queue uses. They must exist, or a misspelt name would leave the queue unlimited.
func (c *Catalog) SetUses(queue string, names []string) error {
	for _, name := range names {
		if _, exists := c.Limits[name]; !exists {
			return NoSuch("limit", name, c.Limits)
		}
	}
	c.Uses[queue] = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 {
		delete(c.Uses, queue)
	}
	return nil
}

// UsersOf returns the queues that use a named limit, in order.
func (c *Catalog) UsersOf(limit string) []string {
	queues := []string{}
	for queue, names := range c.Uses {
		if slices.Contains(names, limit) {
			queues = append(queues, queue)
		}
	}
	slices.Sort(queues)
	return queues
}

// NoSuch returns the error for a name that no plan or limit has. It lists some of those that exist.
func NoSuch[T any](what, name string, existing map[string]T) error {
	const most = 10
	if len(existing) == 0 {
		return valid.Errorf(what, "there is no %s %q; set it first", what, name)
	}
	names := slices.Sorted(maps.Keys(existing))
	return valid.Errorf(what, "there is no %s %q; there is %q", what, name, names[:min(len(names), most)])
}
