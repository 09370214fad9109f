package server

import (
	"slices"
	"strings"

	"github.com/weir/weir"
)

func keyRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/queues/{queue}/keys",
			id:      "listKeys",
			summary: "List a queue's keys, those with the most jobs first",
			role:    Read,
			reads:   readsPage,
			query: []parameter{
				param[string]("search", "A part of the key, in any letter case."),
				param[int]("limit", "From 1 to 100000. The default is 100."),
			},
		}, listKeys),
		handle(route{
			pattern: "GET /v1/queues/{queue}/keys/{key}",
			id:      "getKey",
			summary: "Get a key's counts and settings",
			role:    Read,
		}, getKey),
		handle(route{
			pattern: "PATCH /v1/queues/{queue}/keys/{key}",
			id:      "setKey",
			summary: "Change a key's settings, or pause it",
			role:    Admin,
		}, setKey),
		handle(route{
			pattern: "GET /v1/queues/{queue}/default-key",
			id:      "getDefaultKey",
			summary: "The same for the empty key",
			role:    Read,
		}, getKey),
		handle(route{
			pattern: "PATCH /v1/queues/{queue}/default-key",
			id:      "setDefaultKey",
			summary: "The same for the empty key",
			role:    Admin,
		}, setKey),
	}
}

type keyPage struct {
	Queue string          `json:"queue"`
	Keys  []weir.KeyStats `json:"keys"`
	Total int             `json:"total" doc:"How many match."`
}

func listKeys(c *call, _ *none) (page keyPage, err error) {
	limit, err := c.queryInt("limit", defaultPageSize, 100_000)
	if err != nil {
		return page, err
	}
	page.Queue = c.r.PathValue("queue")
	keys, err := c.client.Keys(c.ctx, page.Queue)
	if err != nil {
		return page, err
	}
	matches := containsFold(c.query.Get("search"))
	keys = slices.DeleteFunc(keys, func(k weir.KeyStats) bool { return !matches(k.Key) })
	page.Keys = keys[:min(limit, len(keys))]
	page.Total = len(keys)
	return page, nil
}

// containsFold returns a test of whether a name contains part, in any letter case.
func containsFold(part string) func(name string) bool {
	part = strings.ToLower(part)
	return func(name string) bool { return part == "" || strings.Contains(strings.ToLower(name), part) }
}

func getKey(c *call, _ *none) (weir.KeyStats, error) {
	return c.client.Key(c.ctx, c.r.PathValue("queue"), c.r.PathValue("key"))
}

// keyChange is the body of a PATCH of a key. A limit that is null goes back to the queue's
// default, and "unlimited" exempts the key from that default.
type keyChange struct {
	Paused      *bool            `json:"paused,omitempty"`
	Weight      setting[float64] `json:"weight,omitzero"`
	Concurrency setting[int]     `json:"concurrency,omitzero"`
	Rate        setting[rate]    `json:"rate,omitzero"`
	MaxBacklog  setting[int]     `json:"max_backlog,omitzero"`

	Key         *string `json:"key,omitempty" doc:"As a GET gives it. With it, only the fields that differ from what a GET shows are set."`
	Scheduled   ignored `json:"scheduled,omitzero"`
	Ready       ignored `json:"ready,omitzero"`
	Running     ignored `json:"running,omitzero"`
	Blocked     ignored `json:"blocked,omitzero"`
	OldestReady ignored `json:"oldest_ready_seconds,omitzero"`
	SlotTime    ignored `json:"slot_seconds,omitzero"`
	SlotShare   ignored `json:"slot_share,omitzero"`
	Wait        ignored `json:"wait_seconds,omitzero"`
}

// dropUnchanged removes the fields that equal what a GET shows now. It is for a body that came from a GET.
func (in *keyChange) dropUnchanged(current weir.KeyStats) error {
	shown, err := asSentBack[keyChange](current)
	if err != nil {
		return err
	}
	dropIfSame(&in.Paused, shown.Paused)
	in.Weight.dropIfSame(shown.Weight)
	in.Concurrency.dropIfSame(shown.Concurrency)
	in.Rate.dropIfSame(shown.Rate)
	in.MaxBacklog.dropIfSame(shown.MaxBacklog)
	return checkSameName("key", *in.Key, current.Key)
}

func (in *keyChange) settings() (weir.KeySettings, error) {
	const defaultWeight = 1
	var read settingsReader
	settings := weir.KeySettings{
		Weight:      readSetting(&read, "weight", in.Weight, defaultWeight, weir.NoLimit),
		Concurrency: read.count("concurrency", in.Concurrency, weir.Inherit),
		Rate:        read.rate("rate", in.Rate, weir.Inherit),
		MaxBacklog:  read.count("max_backlog", in.MaxBacklog, weir.Inherit),
	}
	return settings, read.err
}

func setKey(c *call, in *keyChange) (weir.KeyStats, error) {
	if in.Key != nil {
		current, err := getKey(c, nil)
		if err == nil {
			err = in.dropUnchanged(current)
		}
		if err != nil {
			return weir.KeyStats{}, err
		}
	}
	if err := in.apply(c, c.r.PathValue("queue"), c.r.PathValue("key")); err != nil {
		return weir.KeyStats{}, err
	}
	return getKey(c, nil)
}

func (in *keyChange) apply(c *call, queue, key string) error {
	settings, err := in.settings()
	if err != nil {
		return err
	}
	sentBackUnchanged := in.Key != nil && settings == weir.KeySettings{}
	if !sentBackUnchanged {
		if err := c.client.SetKey(c.ctx, queue, key, settings); err != nil {
			return apiError(err)
		}
	}
	switch {
	case in.Paused == nil:
		return nil
	case *in.Paused:
		return c.client.PauseKey(c.ctx, queue, key)
	default:
		return c.client.ResumeKey(c.ctx, queue, key)
	}
}
