package server

import (
	"cmp"
	"slices"

	"github.com/weir/weir"
)

func tenantRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/tenants",
			id:      "listTenants",
			summary: "List the keys that have a tenant's settings or unfinished jobs, in order",
			role:    Read,
			reads:   readsPage,
			query: []parameter{
				param[string]("search", "A part of the key, in any letter case."),
				param[string]("after", "The last key of the previous page."),
				param[int]("limit", "From 1 to 100000. The default is 100."),
			},
		}, listTenants),
		handle(route{
			pattern: "GET /v1/tenants/{key}",
			id:      "getTenant",
			summary: "Get a tenant's counts and settings, over all queues",
			role:    Read,
		}, getTenant),
		handle(route{
			pattern: "PATCH /v1/tenants/{key}",
			id:      "setTenant",
			summary: "Change a tenant's settings, or pause it",
			role:    Admin,
		}, setTenant),
		handle(route{
			pattern:    "POST /v1/tenants/{key}/erase",
			id:         "eraseTenant",
			summary:    "Stop a tenant's jobs, and delete them with its schedules, settings and history",
			role:       Admin,
			reads:      readsPage,
			noDeadline: true,
		}, eraseTenant),
	}
}

type tenantPage struct {
	Tenants []weir.TenantInfo `json:"tenants"`
	Total   int               `json:"total" doc:"How many match the search."`
}

func listTenants(c *call, _ *none) (page tenantPage, err error) {
	limit, err := c.queryInt("limit", defaultPageSize, 100_000)
	if err != nil {
		return page, err
	}
	tenants, err := c.client.Tenants(c.ctx)
	if err != nil {
		return page, err
	}
	matches := containsFold(c.query.Get("search"))
	tenants = slices.DeleteFunc(tenants, func(t weir.TenantInfo) bool { return !matches(t.Key) })
	page.Total = len(tenants)
	if c.query.Has("after") {
		after := c.query.Get("after")
		tenants = slices.DeleteFunc(tenants, func(t weir.TenantInfo) bool { return t.Key <= after })
	}
	page.Tenants = tenants[:min(limit, len(tenants))]
	return page, nil
}

func getTenant(c *call, _ *none) (weir.TenantInfo, error) {
	return c.client.Tenant(c.ctx, c.r.PathValue("key"))
}

// tenantChange is the body of a PATCH of a tenant. A setting that is null goes back to the plan's,
// and "unlimited" exempts the tenant from the plan's limit.
type tenantChange struct {
	Paused      *bool            `json:"paused,omitempty"`
	Plan        setting[string]  `json:"plan,omitzero"`
	Weight      setting[float64] `json:"weight,omitzero"`
	Concurrency setting[int]     `json:"concurrency,omitzero"`
	Rate        setting[rate]    `json:"rate,omitzero"`
	MaxBacklog  setting[int]     `json:"max_backlog,omitzero"`

	Key       *string `json:"key,omitempty" doc:"As a GET gives it. With it, only the fields that differ from what a GET shows are set."`
	Scheduled ignored `json:"scheduled,omitzero"`
	Ready     ignored `json:"ready,omitzero"`
	Running   ignored `json:"running,omitzero"`
	Own       ignored `json:"own,omitzero"`
}

// dropUnchanged removes the fields that equal what a GET shows now. It is for a body that came from a GET.
func (in *tenantChange) dropUnchanged(current weir.TenantInfo) error {
	shown, err := asSentBack[tenantChange](current)
	if err != nil {
		return err
	}
	dropIfSame(&in.Paused, shown.Paused)
	in.Plan.dropIfSame(shown.Plan)
	in.Weight.dropIfSame(shown.Weight)
	in.Concurrency.dropIfSame(shown.Concurrency)
	in.Rate.dropIfSame(shown.Rate)
	in.MaxBacklog.dropIfSame(shown.MaxBacklog)
	return checkSameName("key", *in.Key, current.Key)
}

func setTenant(c *call, in *tenantChange) (weir.TenantInfo, error) {
	if in.Key != nil {
		current, err := getTenant(c, nil)
		if err != nil {
			return current, err
		}
		if err := in.dropUnchanged(current); err != nil {
			return current, err
		}
	}
	if err := in.apply(c, c.r.PathValue("key")); err != nil {
		return weir.TenantInfo{}, err
	}
	return getTenant(c, nil)
}

func (in *tenantChange) apply(c *call, key string) error {
	var read settingsReader
	settings := weir.TenantSettings{
		Plan:        readSetting(&read, "plan", in.Plan, weir.DefaultPlan, "unlimited"),
		Weight:      readSetting(&read, "weight", in.Weight, weir.Inherit, weir.NoLimit),
		Concurrency: read.count("concurrency", in.Concurrency, weir.Inherit),
		Rate:        read.rate("rate", in.Rate, weir.Inherit),
		MaxBacklog:  read.count("max_backlog", in.MaxBacklog, weir.Inherit),
	}
	if err := cmp.Or(c.token.mayEverywhere(Admin), read.err); err != nil {
		return err
	}
	if err := c.client.SetTenant(c.ctx, key, settings); err != nil || in.Paused == nil {
		return apiError(err)
	}
	if *in.Paused {
		return c.client.PauseTenant(c.ctx, key)
	}
	return c.client.ResumeTenant(c.ctx, key)
}

func eraseTenant(c *call, _ *none) (weir.Erased, error) {
	if err := c.token.mayEverywhere(Admin); err != nil {
		return weir.Erased{}, err
	}
	return c.client.EraseTenant(c.ctx, c.r.PathValue("key"))
}
