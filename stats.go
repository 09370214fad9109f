package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// QueueStats describes a queue. The counts of finished jobs are of those still kept.
type QueueStats struct {
	Name      string `json:"name"`
	Scheduled int    `json:"scheduled"`
	Ready     int    `json:"ready"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
	Cancelled int    `json:"cancelled"`
	Expired   int    `json:"expired"`

	// Blocked is how many of the ready jobs belong to a paused queue, or to a key that
	// is paused, snoozed or at a limit.
	Blocked int  `json:"blocked"`
	Paused  bool `json:"paused"`
	// OldestReady is how long the longest-waiting ready job has been due.
	OldestReady time.Duration `json:"-"`
	Settings    QueueSettings `json:"-"`
}

// MarshalJSON writes durations as seconds, and a lifted limit as null.
func (s QueueStats) MarshalJSON() ([]byte, error) {
	type fields QueueStats
	settings := s.Settings
	return marshal(struct {
		fields
		OldestReady float64 `json:"oldest_ready_seconds"`
		limitsJSON
		KeyConcurrency *int     `json:"key_concurrency"`
		KeyRate        Rate     `json:"key_rate"`
		KeyMaxBacklog  *int     `json:"key_max_backlog"`
		Uses           []string `json:"uses"`
		Share          Share    `json:"share"`
		Ordered        *bool    `json:"ordered"`
		Keep           *float64 `json:"keep_seconds"`
		KeepFailed     *float64 `json:"keep_failed_seconds"`
		KeepCount      *int     `json:"keep_count"`
	}{
		fields:         fields(s),
		OldestReady:    s.OldestReady.Seconds(),
		limitsJSON:     limitsJSONOf(settings.Concurrency, settings.Rate, settings.MaxBacklog),
		KeyConcurrency: limitOrNull(settings.KeyConcurrency),
		KeyRate:        settings.KeyRate,
		KeyMaxBacklog:  limitOrNull(settings.KeyMaxBacklog),
		Uses:           append([]string{}, settings.Uses...),
		Share:          settings.Share,
		Ordered:        settings.Ordered,
		Keep:           limitOrNull(settings.Keep.Seconds()),
		KeepFailed:     limitOrNull(settings.KeepFailed.Seconds()),
		KeepCount:      limitOrNull(settings.KeepCount),
	})
}

type limitsJSON struct {
	Concurrency *int `json:"concurrency"`
	Rate        Rate `json:"rate"`
	MaxBacklog  *int `json:"max_backlog"`
}

func limitsJSONOf(concurrency int, rate Rate, maxBacklog int) limitsJSON {
	return limitsJSON{Concurrency: limitOrNull(concurrency), Rate: rate, MaxBacklog: limitOrNull(maxBacklog)}
}

// limitOrNull makes [NoLimit] and [Inherit] show as null.
func limitOrNull[T int | float64](v T) *T { return orNull(max(0, v)) }

// Stats describes every queue that has jobs or settings, in order of name. It
// reads counters, so its cost does not grow with the number of jobs.
func (c *Client) Stats(ctx context.Context) ([]QueueStats, error) {
	queues, err := c.store.Stats(ctx)
	if err != nil {
		return nil, fmt.Errorf("read stats: %w", err)
	}
	view, err := c.quotas.Current(ctx)
	if err != nil {
		return nil, err
	}
	for name := range view.Uses { // A store does not know of a queue that has no other setting.
		at, isKnown := slices.BinarySearchFunc(queues, name, func(q store.QueueStats, name string) int {
			return cmp.Compare(q.Name, name)
		})
		if !isKnown {
			defaults := store.QueueSettings{Retention: store.DefaultRetentionOf(c.store)}
			queues = slices.Insert(queues, at, store.QueueStats{Name: name, QueueSettings: defaults})
		}
	}
	stats := make([]QueueStats, len(queues))
	for i, q := range queues {
		stats[i] = QueueStats{
			Name:        q.Name,
			Scheduled:   q.Scheduled,
			Ready:       q.Ready,
			Running:     q.Running,
			Succeeded:   q.Succeeded,
			Failed:      q.Failed,
			Cancelled:   q.Cancelled,
			Expired:     q.Expired,
			Blocked:     q.Blocked,
			Paused:      q.Paused,
			OldestReady: q.OldestReady,
			Settings:    queueSettingsOf(&q.QueueSettings),
		}
		stats[i].Settings.Uses = slices.Clone(view.Uses[q.Name])
	}
	return stats, nil
}

// KeyStats describes one key of a queue.
type KeyStats struct {
	Key       string `json:"key"`
	Scheduled int    `json:"scheduled"`
	Ready     int    `json:"ready"`
	Running   int    `json:"running"`
	// OldestReady is how long its longest-waiting ready job has been due.
	OldestReady time.Duration `json:"-"`

	// SlotTime is how long its jobs have held workers' slots lately, including those that still run.
	// Time counts for half as much after every 30 s, so a slot that is always held comes to 43 s.
	// Runs that have ended are reported some seconds late, and only for a queue's 100 busiest keys.
	SlotTime time.Duration `json:"-"`
	// SlotShare is SlotTime as a fraction of that of all the queue's keys.
	SlotShare float64 `json:"slot_share"`
	// Wait is how long those jobs had been due when they started, on average.
	Wait time.Duration `json:"-"`

	Paused bool `json:"paused"`
	// Blocked says what holds back the key itself, whatever the state of its queue.
	Blocked []Reason `json:"blocked,omitempty"`

	// Settings are as they were set. InForce has the queue's defaults in place of [Inherit], and the
	// tenant's weight in place of 1.
	Settings KeySettings `json:"-"`
	InForce  KeySettings `json:"-"`
}

// MarshalJSON writes durations as seconds, and the limits in force, with null for none.
func (s KeyStats) MarshalJSON() ([]byte, error) {
	type fields KeyStats
	return marshal(struct {
		fields
		OldestReady float64 `json:"oldest_ready_seconds"`
		SlotTime    float64 `json:"slot_seconds"`
		Wait        float64 `json:"wait_seconds"`
		Weight      float64 `json:"weight"`
		limitsJSON
	}{
		fields:      fields(s),
		OldestReady: s.OldestReady.Seconds(),
		SlotTime:    decimalSeconds(s.SlotTime),
		Wait:        decimalSeconds(s.Wait),
		Weight:      s.InForce.Weight,
		limitsJSON:  limitsJSONOf(s.InForce.Concurrency, s.InForce.Rate, s.InForce.MaxBacklog),
	})
}

// decimalSeconds is like [time.Duration.Seconds], but rounds only once, so that JSON shows no stray digits.
func decimalSeconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }

// Keys describes the keys of a queue that have unfinished jobs, settings or recent runs, those
// with the most jobs first. Its cost grows with their number, but not with their backlogs.
func (c *Client) Keys(ctx context.Context, queue string) ([]KeyStats, error) {
	view, err := c.readQueue(ctx, queue, nil)
	if err != nil {
		return nil, err
	}
	usage, err := c.readUsage(ctx, queue, view)
	if err != nil {
		return nil, err
	}
	view.addRecentKeys(usage)
	stats := make([]KeyStats, len(view.keys))
	for i := range view.keys {
		stats[i] = view.keyStats(&view.keys[i], usage)
	}
	if err := c.applyTenants(ctx, stats); err != nil {
		return nil, err
	}
	slices.SortStableFunc(stats, func(a, b KeyStats) int {
		return cmp.Compare(b.Scheduled+b.Ready+b.Running, a.Scheduled+a.Ready+a.Running)
	})
	return stats, nil
}

// Key describes one key of a queue. It need not have jobs or settings.
func (c *Client) Key(ctx context.Context, queue, key string) (KeyStats, error) {
	if err := valid.Key("key", key); err != nil {
		return KeyStats{}, err
	}
	view, err := c.readQueue(ctx, queue, &key)
	if err != nil {
		return KeyStats{}, err
	}
	usage, err := c.readUsage(ctx, queue, view)
	if err != nil {
		return KeyStats{}, err
	}
	stats := []KeyStats{view.keyStats(&view.keys[0], usage)}
	err = c.applyTenants(ctx, stats)
	return stats[0], err
}

// queueView is what a store says of a queue and of its keys.
type queueView struct {
	queue store.QueueStats // zero if it has neither jobs nor settings
	keys  []store.KeyStats
	now   time.Time
}

// readQueue reads a queue with all its keys or, if onlyKey is not nil, with exactly that one.
func (c *Client) readQueue(ctx context.Context, queue string, onlyKey *string) (*queueView, error) {
	if err := valid.Name("queue", queue); err != nil {
		return nil, err
	}
	queues, err := c.store.Stats(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the keys of queue %q: %w", queue, err)
	}
	keys, err := c.store.Keys(ctx, queue, onlyKey)
	if err != nil {
		return nil, fmt.Errorf("read the keys of queue %q: %w", queue, err)
	}

	view := &queueView{keys: keys.Keys, now: keys.Now}
	if i := slices.IndexFunc(queues, func(q store.QueueStats) bool { return q.Name == queue }); i >= 0 {
		view.queue = queues[i]
	}
	if onlyKey != nil && len(view.keys) == 0 {
		view.keys = []store.KeyStats{{Name: *onlyKey, Key: store.BlankKey}}
	}
	return view, nil
}

// readUsage reads the recent work of a queue's keys. It leaves out the runs that have ended
// if their history is of a newer format, or a server does not show it to this client's token.
func (c *Client) readUsage(ctx context.Context, queue string, view *queueView) (*activity.Usage, error) {
	usage := &activity.Usage{Keys: map[string]activity.Work{}}
	history, err := activity.Read(ctx, c.store, queue)
	switch {
	case err == nil:
		usage = &activity.Usage{Keys: history.Keys, All: history.All}
	case !errors.Is(err, store.ErrNewerFormat) && !errors.Is(err, store.ErrDenied):
		return nil, fmt.Errorf("read the activity of queue %q: %w", queue, err)
	}
	if view.queue.Running == 0 {
		return usage, nil
	}
	err = activity.EachRunning(ctx, c.store, []string{queue}, func(job *store.Job) { usage.AddRunning(job, view.now) })
	return usage, err
}

// addRecentKeys adds the keys that have only recent runs, the busiest first. A key that
// keeps up with its jobs is mostly one of them.
func (v *queueView) addRecentKeys(usage *activity.Usage) {
	stored := v.keys
	byName := func(k store.KeyStats, name string) int { return cmp.Compare(k.Name, name) }
	busiestFirst := func(a, b string) int {
		return cmp.Or(cmp.Compare(usage.Keys[b].Seconds, usage.Keys[a].Seconds), cmp.Compare(a, b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(usage.Keys), busiestFirst) {
		_, isStored := slices.BinarySearchFunc(stored, name, byName)
		if !isStored && usage.Keys[name].IsRecent() {
			v.keys = append(v.keys, store.KeyStats{Name: name, Key: store.BlankKey})
		}
	}
}

func (v *queueView) keyStats(k *store.KeyStats, usage *activity.Usage) KeyStats {
	work := usage.Keys[k.Name]
	return KeyStats{
		Key:         k.Name,
		Scheduled:   k.Scheduled,
		Ready:       k.Ready,
		Running:     k.Running,
		OldestReady: k.OldestReady,
		SlotTime:    work.SlotTime(),
		SlotShare:   usage.TimeShare(k.Name),
		Wait:        work.MeanWait(),
		Paused:      k.Paused,
		Blocked:     v.keyReasons(k, 0),
		Settings:    keySettingsOf(k.Weight, limitsOf(k.Limits, Inherit)),
		InForce:     keySettingsOf(k.Weight, limitsOf(v.queue.LimitsOf(&k.KeySettings), NoLimit)),
	}
}

// WorkerInfo describes a worker that holds a lease.
type WorkerInfo struct {
	Name        string    `json:"name"`
	Queues      []string  `json:"queues"`
	Concurrency int       `json:"concurrency"`
	Held        int       `json:"held"` // jobs that it is running or about to
	StartedAt   time.Time `json:"started_at"`
	SeenAt      time.Time `json:"seen_at"`
	// Overdue says that its lease has run out. It is probably dead, and a live
	// worker will take back its jobs.
	Overdue bool `json:"overdue"`
}

// Workers lists the store's workers, oldest first.
func (c *Client) Workers(ctx context.Context) ([]WorkerInfo, error) {
	leases, err := c.store.Workers(ctx)
	if err != nil {
		return nil, fmt.Errorf("list workers: %w", err)
	}
	workers := make([]WorkerInfo, len(leases))
	for i, l := range leases {
		workers[i] = WorkerInfo{
			Name:        l.Name,
			Queues:      l.Queues,
			Concurrency: l.Concurrency,
			Held:        l.Held,
			StartedAt:   l.StartedAt,
			SeenAt:      l.SeenAt,
			Overdue:     l.Overdue,
		}
	}
	return workers, nil
}
