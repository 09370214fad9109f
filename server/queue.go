package server

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

func queueRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/stats",
			id:      "getStats",
			summary: "Count the jobs of each queue, and give its settings",
		}, getStats),
		handle(route{
			pattern: "GET /v1/queues/{queue}",
			id:      "getQueue",
			summary: "Get one queue's counts and settings",
			role:    Read,
		}, getQueue),
		handle(route{
			pattern: "PATCH /v1/queues/{queue}",
			id:      "setQueue",
			summary: "Change a queue's settings, or pause it",
			role:    Admin,
		}, setQueue),
	}
}

type stats struct {
	Queues []weir.QueueStats `json:"queues"`
}

func getStats(c *call, _ *none) (stats, error) {
	queues, err := c.client.Stats(c.ctx)
	return stats{queues}, err
}

// DefaultRetention implements [store.OwnRetention].
func (g *guard) DefaultRetention() store.Retention { return store.DefaultRetentionOf(g.inner) }

// getQueue answers with the default settings for a queue that the store does not know yet.
func getQueue(c *call, _ *none) (weir.QueueStats, error) {
	name := c.r.PathValue("queue")
	if err := cmp.Or(valid.Name("queue", name), c.token.may(Read, name)); err != nil {
		return weir.QueueStats{}, err
	}
	queues, err := c.client.Stats(c.ctx)
	if err != nil {
		return weir.QueueStats{}, err
	}
	if i := slices.IndexFunc(queues, func(q weir.QueueStats) bool { return q.Name == name }); i >= 0 {
		return queues[i], nil
	}
	if c.mayBeMistyped(name) {
		return weir.QueueStats{}, noRoute(c.r)
	}
	retention := store.DefaultRetentionOf(c.store)
	defaults := weir.QueueSettings{
		Share:      weir.ShareTime,
		Ordered:    new(false),
		Keep:       retention.Keep,
		KeepFailed: retention.KeepFailed,
		KeepCount:  retention.KeepCount,
	}
	return weir.QueueStats{Name: name, Settings: defaults}, nil
}

type queueChange struct {
	Paused         *bool            `json:"paused,omitempty"`
	Concurrency    setting[int]     `json:"concurrency,omitzero"`
	Rate           setting[rate]    `json:"rate,omitzero"`
	MaxBacklog     setting[int]     `json:"max_backlog,omitzero"`
	KeyConcurrency setting[int]     `json:"key_concurrency,omitzero"`
	KeyRate        setting[rate]    `json:"key_rate,omitzero"`
	KeyMaxBacklog  setting[int]     `json:"key_max_backlog,omitzero"`
	Uses           []string         `json:"uses,omitzero" doc:"The named limits that its jobs count against. An empty list clears them."`
	Share          weir.Share       `json:"share,omitempty" enum:"jobs,time"`
	Ordered        *bool            `json:"ordered,omitempty"`
	Keep           setting[seconds] `json:"keep_seconds,omitzero"`
	KeepFailed     setting[seconds] `json:"keep_failed_seconds,omitzero"`
	KeepCount      setting[int]     `json:"keep_count,omitzero"`

	Name        *string `json:"name,omitempty" doc:"As a GET gives it. With it, only the fields that differ from what a GET shows are set."`
	Scheduled   ignored `json:"scheduled,omitzero"`
	Ready       ignored `json:"ready,omitzero"`
	Running     ignored `json:"running,omitzero"`
	Succeeded   ignored `json:"succeeded,omitzero"`
	Failed      ignored `json:"failed,omitzero"`
	Cancelled   ignored `json:"cancelled,omitzero"`
	Expired     ignored `json:"expired,omitzero"`
	Blocked     ignored `json:"blocked,omitzero"`
	OldestReady ignored `json:"oldest_ready_seconds,omitzero"`
}

// dropUnchanged removes the fields that equal what a GET shows now. It is for a body that came from a GET.
func (in *queueChange) dropUnchanged(current weir.QueueStats) error {
	shown, err := asSentBack[queueChange](current)
	if err != nil {
		return err
	}
	dropIfSame(&in.Paused, shown.Paused)
	dropIfSame(&in.Share, shown.Share)
	dropIfSame(&in.Ordered, shown.Ordered)
	if slices.Equal(in.Uses, shown.Uses) {
		in.Uses = nil
	}
	in.Concurrency.dropIfSame(shown.Concurrency)
	in.Rate.dropIfSame(shown.Rate)
	in.MaxBacklog.dropIfSame(shown.MaxBacklog)
	in.KeyConcurrency.dropIfSame(shown.KeyConcurrency)
	in.KeyRate.dropIfSame(shown.KeyRate)
	in.KeyMaxBacklog.dropIfSame(shown.KeyMaxBacklog)
	in.Keep.dropIfSame(shown.Keep)
	in.KeepFailed.dropIfSame(shown.KeepFailed)
	in.KeepCount.dropIfSame(shown.KeepCount)
	return checkSameName("name", *in.Name, current.Name)
}

func (in *queueChange) settings() (weir.QueueSettings, error) {
	var read settingsReader
	settings := weir.QueueSettings{
		Concurrency:    read.count("concurrency", in.Concurrency, weir.NoLimit),
		KeyConcurrency: read.count("key_concurrency", in.KeyConcurrency, weir.NoLimit),
		Rate:           read.rate("rate", in.Rate, weir.NoLimit),
		KeyRate:        read.rate("key_rate", in.KeyRate, weir.NoLimit),
		MaxBacklog:     read.count("max_backlog", in.MaxBacklog, weir.NoLimit),
		KeyMaxBacklog:  read.count("key_max_backlog", in.KeyMaxBacklog, weir.NoLimit),
		Keep:           read.duration("keep_seconds", in.Keep),
		KeepFailed:     read.duration("keep_failed_seconds", in.KeepFailed),
		KeepCount:      read.count("keep_count", in.KeepCount, weir.NoLimit),
		Uses:           in.Uses,
		Share:          in.Share,
		Ordered:        in.Ordered,
	}
	return settings, read.err
}

func setQueue(c *call, in *queueChange) (weir.QueueStats, error) {
	queue := c.r.PathValue("queue")
	if in.Name != nil || c.mayBeMistyped(queue) {
		current, err := getQueue(c, nil)
		if err == nil && in.Name != nil {
			err = in.dropUnchanged(current)
		}
		if err != nil {
			return weir.QueueStats{}, err
		}
	}
	if err := in.apply(c, queue); err != nil {
		return weir.QueueStats{}, err
	}
	return getQueue(c, nil)
}

func (in *queueChange) apply(c *call, queue string) error {
	settings, err := in.settings()
	if err != nil {
		return err
	}
	sentBackUnchanged := in.Name != nil && reflect.ValueOf(settings).IsZero()
	if !sentBackUnchanged {
		err := c.client.SetQueue(c.ctx, queue, settings)
		if invalid, ok := errors.AsType[*weir.InvalidError](err); ok && invalid.Field == "limit" {
			return valid.Errorf("uses", "%s", invalid.Reason)
		}
		if err != nil {
			return apiError(err)
		}
	}
	switch {
	case in.Paused == nil:
		return nil
	case *in.Paused:
		return c.client.Pause(c.ctx, queue)
	default:
		return c.client.Resume(c.ctx, queue)
	}
}
