package weir

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/internal/store/valid"
)

// Values for the fields of settings.
const (
	// NoLimit lifts a limit, whether that is a duration or a count. A key that has it
	// is free of its queue's default, or of its plan's limit, too.
	NoLimit = store.NoLimit
	// Inherit clears a key's own limit, so that its queue's default or its plan's applies.
	Inherit = -2
)

// Share says what the weights of a queue's keys divide.
type Share string

// The things to share.
const (
	ShareJobs Share = "jobs" // the starts
	ShareTime Share = "time" // the time that jobs hold workers' slots
)

// QueueSettings are the settings of a queue. In [Client.SetQueue], a field that
// is zero is left as it is. At first a queue has no limits.
//
// Limits hold across all workers. A job that one holds back spends no attempt.
type QueueSettings struct {
	// Concurrency is the most jobs that run at once.
	Concurrency int
	// Rate is how often jobs start.
	Rate Rate
	// MaxBacklog is the most jobs that are scheduled or ready. An enqueue that
	// would pass it fails with [ErrBacklogFull]; a retry is never refused.
	MaxBacklog int

	// These are the same for each key, unless it has a limit of its own.
	KeyConcurrency int
	KeyRate        Rate
	KeyMaxBacklog  int

	// Uses names the limits that the queue's jobs count against: see [Client.SetLimit]. They must
	// exist. A list that is empty but not nil clears it.
	Uses []string

	// Share is [ShareTime] at first.
	Share Share
	// Ordered makes each key's jobs run one at a time, by priority and then in the
	// order that they became ready. A job that is to be retried or has snoozed keeps
	// its place, and its key waits for it. When a job fails for good, the next goes on.
	Ordered *bool

	// Keep is how long succeeded jobs are kept. The default is 24 hours.
	Keep time.Duration
	// KeepFailed is how long failed, cancelled and expired jobs are kept. The
	// default is 30 days.
	KeepFailed time.Duration
	// KeepCount is the most jobs kept in each final state. The default is
	// 1,000,000, or 100,000 on Redis. Past it, the key that has the most loses its oldest.
	KeepCount int
}

// KeySettings are the settings of one key in a queue. In [Client.SetKey], a
// field that is zero is left as it is.
type KeySettings struct {
	// Weight is the key's share of the queue, from 0.001 to 1000. The default is 1,
	// which lets its tenant's weight apply.
	Weight float64

	// These take the place of the queue's KeyConcurrency, KeyRate and KeyMaxBacklog.
	// At first they are [Inherit].
	Concurrency int
	Rate        Rate
	MaxBacklog  int
}

// Rate limits how often jobs start. The starts are spaced evenly, a little wider
// than Per/Count, so that small delays on the way to the handlers do not take a
// period past its count. Every start counts, a retry too.
type Rate struct {
	// Count is the starts in a period. It can also be [NoLimit] or [Inherit].
	Count int
	// Per is the period, from 1 ms to 366 days. The default is a second.
	Per time.Duration
	// Burst is how many jobs may start together after a quiet time. The default is 1.
	Burst int
}

// String returns a form such as "100/1s" or "5/1m (burst 2)", or "none".
func (r Rate) String() string {
	if r.Count <= 0 {
		return "none"
	}
	per := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(cmp.Or(r.Per, time.Second).String())
	if r.Burst > 1 {
		return fmt.Sprintf("%d/%s (burst %d)", r.Count, per, r.Burst)
	}
	return fmt.Sprintf("%d/%s", r.Count, per)
}

// MarshalJSON writes the period as seconds, and no limit as null.
func (r Rate) MarshalJSON() ([]byte, error) {
	if r.Count <= 0 {
		return []byte("null"), nil
	}
	return marshal(struct {
		Count int     `json:"count"`
		Per   float64 `json:"per_seconds"`
		Burst int     `json:"burst"`
	}{Count: r.Count, Per: cmp.Or(r.Per, time.Second).Seconds(), Burst: cmp.Or(r.Burst, 1)})
}

// resolve checks a rate that has a count, and fills in its defaults.
func (r Rate) resolve(field string, spansQueues bool) (store.Rate, error) {
	rate := store.Rate{
		Count: r.Count,
		Per:   cmp.Or(r.Per, time.Second).Truncate(time.Microsecond),
		Burst: cmp.Or(r.Burst, 1),
	}
	if spansQueues {
		return rate, quota.Rate(rate).Check(field)
	}
	return rate, valid.Rate(field, rate)
}

// SetQueue changes a queue's settings, for the jobs that it has too. It need not have any yet.
func (c *Client) SetQueue(ctx context.Context, queue string, s QueueSettings) error {
	change := store.QueueChange{
		Ordered:   s.Ordered,
		Retention: store.Retention{Keep: s.Keep, KeepFailed: s.KeepFailed, KeepCount: s.KeepCount},
	}
	if s.Share != "" {
		if s.Share != ShareJobs && s.Share != ShareTime {
			return valid.Errorf("share", "%.40q is not %q or %q", s.Share, ShareJobs, ShareTime)
		}
		change.ShareTime = new(s.Share == ShareTime)
	}

	var err error
	own := limits{concurrency: s.Concurrency, rate: s.Rate, backlog: s.MaxBacklog}
	change.Limits, err = own.change("", NoLimit)
	if err != nil {
		return err
	}
	eachKey := limits{concurrency: s.KeyConcurrency, rate: s.KeyRate, backlog: s.KeyMaxBacklog}
	change.KeyLimits, err = eachKey.change("key-", NoLimit)
	if err != nil {
		return err
	}
	if err := valid.Retention(change.Retention); err != nil {
		return err
	}
	if s.Uses != nil {
		if err := c.setUses(ctx, queue, s.Uses); err != nil {
			return err
		}
	}
	return c.configureQueue(ctx, queue, change)
}

func queueSettingsOf(s *store.QueueSettings) QueueSettings {
	own := limitsOf(s.Limits, NoLimit)
	eachKey := limitsOf(s.KeyLimits, NoLimit)
	share := ShareTime
	if s.ShareJobs {
		share = ShareJobs
	}
	return QueueSettings{
		Concurrency:    own.concurrency,
		Rate:           own.rate,
		MaxBacklog:     own.backlog,
		KeyConcurrency: eachKey.concurrency,
		KeyRate:        eachKey.rate,
		KeyMaxBacklog:  eachKey.backlog,
		Share:          share,
		Ordered:        new(s.Ordered),
		Keep:           s.Retention.Keep,
		KeepFailed:     s.Retention.KeepFailed,
		KeepCount:      s.Retention.KeepCount,
	}
}

// SetKey changes the settings of a key in a queue, for the jobs that it has too.
func (c *Client) SetKey(ctx context.Context, queue, key string, s KeySettings) error {
	if err := checkWeight(cmp.Or(s.Weight, 1)); err != nil {
		return err
	}
	own := limits{concurrency: s.Concurrency, rate: s.Rate, backlog: s.MaxBacklog}
	change, err := own.change("", Inherit)
	if err != nil {
		return err
	}
	return c.configureKey(ctx, queue, key, store.KeyChange{Weight: fair.WeightOf(s.Weight), Limits: change})
}

func checkWeight(weight float64) error {
	if weight >= 0.001 && weight <= 1000 { // Written this way, it is false for NaN.
		return nil
	}
	return valid.Errorf("weight", "%v is not between 0.001 and 1000", weight)
}

func keySettingsOf(weight fair.Weight, l limits) KeySettings {
	return KeySettings{
		Weight:      float64(weight) / float64(fair.One),
		Concurrency: l.concurrency,
		Rate:        l.rate,
		MaxBacklog:  l.backlog,
	}
}

// Pause stops workers from claiming a queue's jobs. Jobs can still be added.
// Those that a worker has claimed already may start for another quarter of a second.
func (c *Client) Pause(ctx context.Context, queue string) error {
	return c.configureQueue(ctx, queue, store.QueueChange{Paused: new(true)})
}

// Resume undoes [Client.Pause]. Keys that are paused stay so.
func (c *Client) Resume(ctx context.Context, queue string) error {
	return c.configureQueue(ctx, queue, store.QueueChange{Paused: new(false)})
}

// PauseKey is [Client.Pause] for one key. It holds up no other key.
func (c *Client) PauseKey(ctx context.Context, queue, key string) error {
	return c.configureKey(ctx, queue, key, store.KeyChange{Paused: new(true)})
}

// ResumeKey undoes [Client.PauseKey] and [SnoozeKey]. The key has no credit for the
// time that it lost.
func (c *Client) ResumeKey(ctx context.Context, queue, key string) error {
	return c.configureKey(ctx, queue, key, store.KeyChange{Paused: new(false)})
}

func (c *Client) configureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	if err := valid.Name("queue", queue); err != nil {
		return err
	}
	if err := c.store.ConfigureQueue(ctx, queue, change); err != nil {
		return fmt.Errorf("set queue %q: %w", queue, err)
	}
	return nil
}

func (c *Client) configureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	if err := cmp.Or(valid.Name("queue", queue), valid.Key("key", key)); err != nil {
		return err
	}
	if err := c.store.ConfigureKey(ctx, queue, key, change); err != nil {
		return fmt.Errorf("set key %q of queue %q: %w", key, queue, err)
	}
	return nil
}

// limits are the three limits that a queue, its default for keys, and a key each have.
//
// A store keeps a limit that is not set as zero, but in the public settings zero means "leave it
// as it is". So the functions below take the public value that stands for a store's zero, as
// unset. It is [NoLimit] for a queue and its default, and [Inherit] for a key.
type limits struct {
	concurrency int
	rate        Rate
	backlog     int

	spansQueues bool // they are those of a tenant, a plan or a named limit
}

func limitsOf(l store.Limits, unset int) limits {
	rate := Rate(l.Rate)
	rate.Count = cmp.Or(rate.Count, unset)
	return limits{concurrency: cmp.Or(l.Concurrency, unset), rate: rate, backlog: cmp.Or(l.Backlog, unset)}
}

// change checks the limits, and returns them as a change for a store. Errors name the fields with prefix.
func (l limits) change(prefix string, unset int) (store.LimitsChange, error) {
	concurrency, concurrencyErr := countChange(prefix+"concurrency", l.concurrency, unset)
	backlog, backlogErr := countChange(prefix+"max-backlog", l.backlog, unset)
	rate, rateErr := l.rateChange(prefix+"rate", unset)
	change := store.LimitsChange{Concurrency: concurrency, Backlog: backlog, Rate: rate}
	return change, cmp.Or(concurrencyErr, backlogErr, rateErr)
}

// countChange returns the value to store for a limit, or nil if it is to stay as it is.
func countChange(field string, count, unset int) (*int, error) {
	switch count {
	case 0:
		return nil, nil
	case unset:
		return new(0), nil
	case NoLimit:
		return &count, nil
	default:
		return &count, valid.Range(field, count, 1, valid.MaxLimit)
	}
}

// rateChange is [countChange] for the rate.
func (l limits) rateChange(field string, unset int) (*store.Rate, error) {
	switch r := l.rate; {
	case r == Rate{}:
		return nil, nil
	case r.Count == unset:
		return &store.Rate{}, nil
	case r.Count == NoLimit:
		return &store.Rate{Count: NoLimit}, nil
	default:
		rate, err := r.resolve(field, l.spansQueues)
		return &rate, err
	}
}
