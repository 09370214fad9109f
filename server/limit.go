package server

import (
	"cmp"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store/valid"
)

func limitRoutes() []route {
	return []route{
		handle(route{pattern: "GET /v1/limits", id: "listLimits", summary: "List the named limits", role: Read}, listLimits),
		handle(route{pattern: "GET /v1/limits/{name}", id: "getLimit", summary: "Get a named limit", role: Read}, getLimit),
		handle(route{
			pattern: "PATCH /v1/limits/{name}",
			id:      "setLimit",
			summary: "Create or change a named limit",
			role:    Admin,
		}, setLimit),
		handle(route{
			pattern: "POST /v1/limits/{name}/snooze",
			id:      "snoozeLimit",
			summary: "Hold every user of a named limit for some time",
			role:    Admin,
		}, snoozeLimit),
		handle(route{
			pattern: "DELETE /v1/limits/{name}",
			id:      "deleteLimit",
			summary: "Delete a named limit that no queue uses, and get it as it was",
			role:    Admin,
		}, deleteLimit),
	}
}

type limitList struct {
	Limits []weir.LimitInfo `json:"limits"`
}

func listLimits(c *call, _ *none) (limitList, error) {
	limits, err := c.client.Limits(c.ctx)
	return limitList{Limits: limits}, err
}

func getLimit(c *call, _ *none) (weir.LimitInfo, error) {
	name := c.r.PathValue("name")
	limits, err := c.client.Limits(c.ctx)
	if at := slices.IndexFunc(limits, func(l weir.LimitInfo) bool { return l.Name == name }); at >= 0 {
		return limits[at], nil
	}
	return weir.LimitInfo{}, cmp.Or(err, noSuch("limit", name))
}

// limitChange is the body of a PATCH of a named limit. A setting that is null is lifted.
type limitChange struct {
	Concurrency    setting[int]  `json:"concurrency,omitzero"`
	Rate           setting[rate] `json:"rate,omitzero"`
	KeyConcurrency setting[int]  `json:"key_concurrency,omitzero"`
	KeyRate        setting[rate] `json:"key_rate,omitzero"`

	Name       string  `json:"name,omitempty" doc:"As a GET gives it."`
	Queues     ignored `json:"queues,omitzero"`
	InUse      ignored `json:"in_use,omitzero"`
	SnoozedFor ignored `json:"snoozed_seconds,omitzero"`
}

func setLimit(c *call, in *limitChange) (weir.LimitInfo, error) {
	name := c.r.PathValue("name")
	var read settingsReader
	settings := weir.LimitSettings{
		Concurrency:    read.count("concurrency", in.Concurrency, weir.NoLimit),
		Rate:           read.rate("rate", in.Rate, weir.NoLimit),
		KeyConcurrency: read.count("key_concurrency", in.KeyConcurrency, weir.NoLimit),
		KeyRate:        read.rate("key_rate", in.KeyRate, weir.NoLimit),
	}
	nameErr := checkSameName("name", cmp.Or(in.Name, name), name)
	if err := cmp.Or(c.token.mayEverywhere(Admin), read.err, nameErr); err != nil {
		return weir.LimitInfo{}, err
	}
	if err := c.client.SetLimit(c.ctx, name, settings); err != nil {
		return weir.LimitInfo{}, apiError(err)
	}
	return getLimit(c, nil)
}

type limitSnooze struct {
	Delay *seconds `json:"delay_seconds" doc:"From now. It replaces any earlier snooze, so 0 ends one."`
}

func snoozeLimit(c *call, in *limitSnooze) (weir.LimitInfo, error) {
	limit, err := getLimit(c, nil)
	if err := cmp.Or(c.token.mayEverywhere(Admin), err); err != nil {
		return limit, err
	}
	if in.Delay == nil {
		return limit, valid.Errorf("delay_seconds", "it is missing")
	}
	if err := valid.Duration("delay_seconds", in.Delay.duration()); err != nil {
		return limit, err
	}
	if err := c.client.SnoozeLimit(c.ctx, limit.Name, in.Delay.duration()); err != nil {
		return limit, err
	}
	return getLimit(c, nil)
}

func deleteLimit(c *call, _ *none) (weir.LimitInfo, error) {
	limit, err := getLimit(c, nil)
	if err := cmp.Or(c.token.mayEverywhere(Admin), err); err != nil {
		return limit, err
	}
	return limit, c.client.DeleteLimit(c.ctx, limit.Name)
}
