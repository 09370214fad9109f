package server

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/problem"
)

func planRoutes() []route {
	return []route{
		handle(route{pattern: "GET /v1/plans", id: "listPlans", summary: "List the plans", role: Read}, listPlans),
		handle(route{pattern: "GET /v1/plans/{name}", id: "getPlan", summary: "Get a plan", role: Read}, getPlan),
		handle(route{
			pattern: "PATCH /v1/plans/{name}",
			id:      "setPlan",
			summary: "Create or change a plan",
			role:    Admin,
		}, setPlan),
		handle(route{
			pattern: "DELETE /v1/plans/{name}",
			id:      "deletePlan",
			summary: "Delete a plan that no tenant has, and get it as it was",
			role:    Admin,
		}, deletePlan),
	}
}

type planList struct {
	Plans []weir.PlanInfo `json:"plans"`
}

func listPlans(c *call, _ *none) (planList, error) {
	plans, err := c.client.Plans(c.ctx)
	return planList{Plans: plans}, err
}

func getPlan(c *call, _ *none) (weir.PlanInfo, error) {
	name := c.r.PathValue("name")
	plans, err := c.client.Plans(c.ctx)
	if at := slices.IndexFunc(plans, func(p weir.PlanInfo) bool { return p.Name == name }); at >= 0 {
		return plans[at], nil
	}
	return weir.PlanInfo{}, cmp.Or(err, noSuch("plan", name))
}

func noSuch(what, name string) error {
	return problem.New(http.StatusNotFound, "no_"+what, "there is no %s %.100q", what, name)
}

// planChange is the body of a PATCH of a plan. A limit that is null is lifted.
type planChange struct {
	Weight      setting[float64] `json:"weight,omitzero"`
	Concurrency setting[int]     `json:"concurrency,omitzero"`
	Rate        setting[rate]    `json:"rate,omitzero"`
	MaxBacklog  setting[int]     `json:"max_backlog,omitzero"`

	Name string `json:"name,omitempty" doc:"As a GET gives it."`
}

func setPlan(c *call, in *planChange) (weir.PlanInfo, error) {
	name := c.r.PathValue("name")
	var read settingsReader
	settings := weir.PlanSettings{
		Weight:      readSetting(&read, "weight", in.Weight, 1, weir.NoLimit),
		Concurrency: read.count("concurrency", in.Concurrency, weir.NoLimit),
		Rate:        read.rate("rate", in.Rate, weir.NoLimit),
		MaxBacklog:  read.count("max_backlog", in.MaxBacklog, weir.NoLimit),
	}
	nameErr := checkSameName("name", cmp.Or(in.Name, name), name)
	if err := cmp.Or(c.token.mayEverywhere(Admin), read.err, nameErr); err != nil {
		return weir.PlanInfo{}, err
	}
	if err := c.client.SetPlan(c.ctx, name, settings); err != nil {
		return weir.PlanInfo{}, apiError(err)
	}
	return getPlan(c, nil)
}

func deletePlan(c *call, _ *none) (weir.PlanInfo, error) {
	plan, err := getPlan(c, nil)
	if err := cmp.Or(c.token.mayEverywhere(Admin), err); err != nil {
		return plan, err
	}
	return plan, c.client.DeletePlan(c.ctx, plan.Name)
}
