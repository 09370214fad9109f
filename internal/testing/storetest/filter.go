package storetest

import (
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for filters with an empty list.

func emptyListMatchesNothing(h *harness) {
	id := h.add("bystander", weir.Unique("name"))
	here := []string{queue}
	for name, f := range map[string]weir.Filter{
		"ids alone": {IDs: []int64{}},
		"ids":       {Queues: here, IDs: []int64{}},
		"keys":      {Queues: here, Keys: []string{}},
		"kinds":     {Queues: here, Kinds: []string{}},
		"states":    {Queues: here, States: []weir.State{}},
		"queues":    {Queues: []string{}, IDs: []int64{id}},
	} {
		h.equal("a listing with no "+name, len(h.list(f)), 0)
		for _, all := range []bool{false, true} {
			done, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionCancel, Filter: f, All: all})
			h.ok(err)
			h.equal("jobs cancelled with no "+name, done, 0)
		}
	}
	_, err := h.client.CancelUniqueOf(h.ctx, queue, "", "name", []string{}...)
	h.ok(err)

	server, _ := h.serve()
	for _, fields := range []string{
		`"queues":[]`,
		`"queues":["q"],"ids":[]`,
		`"queues":["q"],"keys":[]`,
		`"all":true,"kinds":[]`,
		`"queues":["q"],"states":[]`,
		`"queues":["q"],"keys":[],"unique":"name"`,
	} {
		server.Do("POST /v1/jobs/cancel {%s}", fields).Is(http.StatusOK, `{"count":0}`)
	}
	for _, parameter := range []string{"queue", "kind", "state"} {
		server.Do("GET /v1/jobs?%s=", parameter).Is(http.StatusOK, `{"jobs":[]}`)
	}
	h.expect(id, jobStatus{State: weir.Ready})
}

func filtersSelectByNameAndMetadata(h *harness) {
	both := h.add("both", weir.Unique("u"), weir.Meta("a", "1"), weir.Meta("b", ""), weir.Cost("tokens", 1))
	h.addBacklog("acme", store.MaxPage, weir.Meta("a", "2"))
	onlyA := h.add("only a", weir.Meta("a", "1"))
	named := h.add("named", weir.Key("acme"), weir.Unique("u"))
	a := map[string]string{"a": "1"}

	h.equal("by name", h.list(weir.Filter{Unique: "u"}), []int64{both, named})
	h.equal("by an entry", h.list(weir.Filter{Meta: a}), []int64{both, onlyA})
	h.equal("by an empty value", h.list(weir.Filter{Meta: map[string]string{"a": "1", "b": ""}}), []int64{both})
	h.equal("by both", h.list(weir.Filter{Meta: a, Unique: "u"}), []int64{both})
	h.equal("with a limit", h.list(weir.Filter{Meta: a, Limit: 1, Newest: true}), []int64{onlyA})
	h.equal("after a job", h.list(weir.Filter{Meta: a, Limit: 1, After: both}), []int64{onlyA})

	apply := func(action weir.Action, filter weir.Filter) int {
		h.Helper()
		passedOver := func(id int64, reason error) { h.Errorf("job %d is passed over: %v", id, reason) }
		done, err := h.client.Apply(h.ctx, weir.Bulk{Action: action, Filter: filter, PassedOver: passedOver})
		h.ok(err)
		return done
	}
	h.equal("cancelled among ids", apply(weir.ActionCancel, weir.Filter{IDs: []int64{onlyA, named}, Meta: a}), 1)
	h.equal("deleted by an entry", apply(weir.ActionDelete, weir.Filter{Meta: a}), 2)
	h.equal("deleted by name", apply(weir.ActionDelete, weir.Filter{Unique: "u"}), 1)
	h.equal("jobs left", len(h.list(weir.Filter{})), store.MaxPage)
}
