package archive

import (
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
)

// queue is the line of one queue's settings.
type queue struct {
	Name       string        `json:"name"`
	Paused     bool          `json:"paused,omitzero"`
	Ordered    bool          `json:"ordered,omitzero"`
	ShareJobs  bool          `json:"share_jobs,omitzero"`
	Limits     limits        `json:"limits,omitzero"`
	KeyLimits  limits        `json:"key_limits,omitzero"`
	Keep       time.Duration `json:"keep,omitzero"`
	KeepFailed time.Duration `json:"keep_failed,omitzero"`
	KeepCount  int           `json:"keep_count,omitzero"`
}

// queueOf returns a queue's line. Default retention is left out, so that the importing store keeps its own.
func queueOf(stats *store.QueueStats) *queue {
	return &queue{
		Name:       stats.Name,
		Paused:     stats.Paused,
		Ordered:    stats.Ordered,
		ShareJobs:  stats.ShareJobs,
		Limits:     limitsOf(stats.Limits),
		KeyLimits:  limitsOf(stats.KeyLimits),
		Keep:       omitIfEqual(stats.Retention.Keep, store.DefaultRetention.Keep),
		KeepFailed: omitIfEqual(stats.Retention.KeepFailed, store.DefaultRetention.KeepFailed),
		KeepCount:  omitIfEqual(stats.Retention.KeepCount, store.DefaultRetention.KeepCount),
	}
}

// isDefault reports whether the queue has no settings to export.
func (q *queue) isDefault() bool { return *q == queue{Name: q.Name} }

// change returns the change that gives a queue these settings.
func (q *queue) change() store.QueueChange {
	return store.QueueChange{
		Paused:    &q.Paused,
		Ordered:   &q.Ordered,
		ShareTime: new(!q.ShareJobs),
		Limits:    q.Limits.change(),
		KeyLimits: q.KeyLimits.change(),
		Retention: store.Retention{Keep: q.Keep, KeepFailed: q.KeepFailed, KeepCount: q.KeepCount},
	}
}

// key is the line of one key's settings.
type key struct {
	Queue  string  `json:"queue"`
	Key    string  `json:"key"`
	Paused bool    `json:"paused,omitzero"`
	Weight float64 `json:"weight"`
	Limits limits  `json:"limits,omitzero"`
}

func keyOf(queue, name string, settings store.KeySettings) *key {
	return &key{
		Queue:  queue,
		Key:    name,
		Paused: settings.Paused,
		Weight: float64(settings.Weight) / float64(fair.One),
		Limits: limitsOf(settings.Limits),
	}
}

// change returns the change that gives a key these settings.
func (k *key) change() store.KeyChange {
	return store.KeyChange{Paused: &k.Paused, Weight: fair.WeightOf(k.Weight), Limits: k.Limits.change()}
}

// limits is [store.Limits] as the file has it.
type limits struct {
	Concurrency int           `json:"concurrency,omitzero"`
	Backlog     int           `json:"max_backlog,omitzero"`
	Count       int           `json:"rate_count,omitzero"`
	Per         time.Duration `json:"rate_per,omitzero"`
	Burst       int           `json:"rate_burst,omitzero"`
}

func limitsOf(l store.Limits) limits {
	return limits{
		Concurrency: l.Concurrency,
		Backlog:     l.Backlog,
		Count:       l.Rate.Count,
		Per:         l.Rate.Per,
		Burst:       l.Rate.Burst,
	}
}

func (l *limits) change() store.LimitsChange {
	return store.LimitsChange{
		Concurrency: &l.Concurrency,
		Backlog:     &l.Backlog,
		Rate:        &store.Rate{Count: l.Count, Per: l.Per, Burst: l.Burst},
	}
}
