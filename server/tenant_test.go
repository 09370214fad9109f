package server_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/remote"
)

func plans(c api.Client) {
	c.Do("GET /v1/plans").Is(200, `{"plans":[]}`)
	c.Do(`PATCH /v1/plans/pro {"weight":3,"concurrency":10,"rate":{"count":5}}`).Is(200, `"weight":3,"concurrency":10`)
	c.Do(`PATCH /v1/plans/pro {"weight":null,"rate":null}`).Is(200, `"weight":1,"concurrency":10,"rate":null`)
	c.Do("GET /v1/plans").Is(200, `"name":"pro"`)
	c.Do("GET /v1/plans/free").Is(404, "no_plan")

	c.Do(`PATCH /v1/tenants/acme {"plan":"pro"}`).Is(200)
	c.Do("DELETE /v1/plans/pro").Is(422, "acme")
	c.Do(`PATCH /v1/tenants/acme {"plan":null}`).Is(200, `"plan":"default"`)
	c.Do("GET /v1/plans/pro").Is(200)
	c.Do("DELETE /v1/plans/pro").Is(200, `"concurrency":10`)
	c.Do("DELETE /v1/plans/pro").Is(404)
}

func tenants(c api.Client) {
	c.Do("GET /v1/tenants").Is(200, `{"tenants":[],"total":0}`)
	c.Do(`PATCH /v1/plans/default {"concurrency":2,"max_backlog":1}`).Is(200)
	c.Do("GET /v1/tenants/org/1").Is(200, `"key":"org/1"`, `"concurrency":2`, `"own":[]`)
	c.Do(`PATCH /v1/tenants/org/1 {"concurrency":"unlimited","paused":true}`).
		Is(200, `"paused":true`, `"concurrency":null`, `"own":["concurrency"]`)
	c.Do(`PATCH /v1/tenants/org/1 {"concurrency":null}`).Is(200, `"paused":true`, `"concurrency":2`)
	c.Do(`PATCH /v1/tenants/-?key= {"weight":2}`).Is(200, `"key":""`, `"weight":2`)

	id := c.Do(`POST /v1/jobs {"kind":"a","key":"org/1"}`).Is(201).Get("id")
	c.Do("GET /v1/jobs/%s?explain", id).Is(200, "tenant_paused")
	c.Do(`POST /v1/jobs {"kind":"b","key":"org/1"}`).Is(429, `tenant \"org/1\" has 1 waiting`, `"queue":""`)
	c.Do(`POST /v1/jobs {"kind":"b","key":"zeta"}`).Is(201)
	c.Do("GET /v1/tenants?search=ORG").Is(200, `"ready":1`, `"total":1`)
	page := c.Do("GET /v1/tenants?after=&limit=1").Is(200, `"total":3`)
	live.Equal(c.T, "the page", []string{page.Get("tenants.0.key"), page.Get("tenants.1.key")}, []string{"org/1", ""})

	c.Do(`PUT /v1/schedules/s {"cron":"@yearly","job":{"kind":"a","key":"org/1"}}`).Is(200)
	c.Do("POST /ui/schedule/run?name=s").Is(429, `tenant \"org/1\" has 1 waiting`)
	c.Do("POST /v1/tenants/org/1/erase").Is(200, `{"jobs":1,"schedules":1}`)
	c.Do("GET /v1/tenants/zeta").Is(200, `"ready":1`)
	c.Do("POST /v1/tenants/zeta/erase").Is(200, `{"jobs":1,"schedules":0}`)
	c.Do("GET /v1/tenants?search=org").Is(200, `"total":0`)
}

func limits(c api.Client) {
	c.Do("GET /v1/limits").Is(200, `{"limits":[]}`)
	c.Do(`PATCH /v1/limits/llm {"rate":{"count":100,"per_seconds":60},"key_concurrency":2}`).Is(200, `"queues":[]`)
	c.Do(`PATCH /v1/queues/q {"uses":["llm"]}`).Is(200, `"uses":["llm"]`)
	c.Do("GET /v1/limits").Is(200, `"queues":["q"]`, `"key_concurrency":2`)
	c.Do(`POST /v1/jobs {"kind":"q","costs":{"llm":101}}`).Is(422, "will never fit")

	id := c.Do(`POST /v1/jobs {"kind":"q","costs":{"llm":100}}`).Is(201).Get("id")
	c.Do(`POST /v1/limits/llm/snooze {"delay_seconds":600}`).Is(200)
	c.Do("GET /v1/jobs/%s?explain", id).Is(200, "limit_snoozed", `"limit":"llm"`)
	c.Do(`POST /v1/limits/llm/snooze {"delay_seconds":0}`).Is(200)
	c.Do("GET /v1/limits/llm").Is(200, `"snoozed_seconds":0,`)

	c.Do("DELETE /v1/limits/llm").Is(422, "uses it")
	c.Do(`PATCH /v1/queues/q {"uses":[]}`).Is(200)
	c.Do("DELETE /v1/limits/llm").Is(200)
	c.Do(`POST /v1/limits/llm/snooze {"delay_seconds":1}`).Is(404, "no_limit")
}

func TestProblemsWithSharedSettingsNameTheField(t *testing.T) {
	c, _ := serve(t, server.Config{})
	c.Do(`PATCH /v1/limits/llm {"rate":{"count":10}}`).Is(200)
	c.Do(`PATCH /v1/queues/q {"uses":["llm"]}`).Is(200)
	for request, field := range map[string]string{
		`PATCH /v1/tenants/k {"plan":"missing"}`:              "plan",
		`PATCH /v1/tenants/k {"weight":"unlimited"}`:          "weight",
		`PATCH /v1/tenants/k {"max_backlog":9000000000}`:      "max_backlog",
		`PATCH /v1/tenants/k {"key":"other"}`:                 "key",
		`POST /v1/tenants/-/erase?key=`:                       "key",
		`PATCH /v1/plans/p {"concurrency":0}`:                 "concurrency",
		`PATCH /v1/plans/p {"weight":"unlimited"}`:            "weight",
		`PATCH /v1/plans/p {"max_backlog":9000000000}`:        "max_backlog",
		`PATCH /v1/plans/p {"name":"other"}`:                  "name",
		`PATCH /v1/limits/llm {"key_concurrency":9000000000}`: "key_concurrency",
		`PATCH /v1/limits/llm {"name":"other"}`:               "name",
		`POST /v1/limits/llm/snooze {}`:                       "delay_seconds",
		`POST /v1/limits/llm/snooze {"delay_seconds":-1}`:     "delay_seconds",
		`PATCH /v1/queues/q {"uses":["missing"]}`:             "uses",
		`POST /v1/jobs {"kind":"q","costs":{"llm":11}}`:       "costs",
	} {
		if answer := c.Do("%s", request); answer.Code != 422 || answer.Get("field") != field {
			t.Errorf("%s: got %s, want 422 for %q", request, answer.Body, field)
		}
	}
}

func TestTenantsPlansAndLimitsCanBeSentBack(t *testing.T) {
	c, _ := serve(t, server.Config{})
	c.Do(`PATCH /v1/plans/pro {"concurrency":10,"rate":{"count":5,"per_seconds":60}}`).Is(200)
	c.Do(`PATCH /v1/tenants/acme {"plan":"pro"}`).Is(200)
	c.Do(`PATCH /v1/limits/llm {"concurrency":10}`).Is(200)

	sendBack(c, "PATCH", "/v1/tenants/acme", `"weight":1`, `"weight":2`).Is(200, `"own":["weight"]`)
	sendBack(c, "PATCH", "/v1/plans/pro", `"concurrency":10`, `"concurrency":20`).Is(200)
	c.Do("GET /v1/tenants/acme").Is(200, `"weight":2,"concurrency":20,"rate":{"count":5,"per_seconds":60`)
	sendBack(c, "PATCH", "/v1/limits/llm", `"concurrency":10`, `"concurrency":3`).Is(200, `"concurrency":3`)
}

// withSharedSettings is withTokens with the plans "pro" and "spare", the tenant "acme" on the first, and
// the limits "llm" and "spare". Both queues use the first.
func withSharedSettings(t *testing.T) (as func(name string) api.Client) {
	as = withTokens(t)
	for _, request := range []string{
		`/v1/plans/pro {"concurrency":5,"max_backlog":1}`,
		`/v1/plans/spare {}`,
		`/v1/tenants/acme {"plan":"pro"}`,
		`/v1/limits/llm {"concurrency":5}`,
		`/v1/limits/spare {}`,
		`/v1/queues/a {"uses":["llm"]}`,
		`/v1/queues/b {"uses":["llm"]}`,
	} {
		as("admin").Do("PATCH %s", request).Is(200)
	}
	return as
}

func TestEachRouteOfSharedSettingsTakesItsRole(t *testing.T) {
	for request, allowed := range map[string]string{
		"GET /v1/tenants":                                "read",
		"GET /v1/tenants/acme":                           "read confined",
		"GET /v1/plans":                                  "read confined",
		"GET /v1/limits/llm":                             "read confined",
		"GET /v1/jobs/1?explain":                         "read confined",
		`POST /v1/jobs {"kind":"a","key":"acme"}`:        "enqueue confined",
		`POST /v1/jobs {"kind":"a","costs":{"llm":2}}`:   "enqueue confined",
		`PATCH /v1/queues/a {"concurrency":1}`:           "confined",
		`PATCH /v1/queues/a {"uses":[]}`:                 "",
		`PATCH /v1/tenants/acme {"paused":true}`:         "",
		"POST /v1/tenants/acme/erase":                    "",
		`PATCH /v1/plans/pro {"weight":2}`:               "",
		"DELETE /v1/plans/spare":                         "",
		`PATCH /v1/limits/llm {"concurrency":9}`:         "",
		`POST /v1/limits/llm/snooze {"delay_seconds":1}`: "",
		"DELETE /v1/limits/spare":                        "",
	} {
		as := withSharedSettings(t)
		for _, name := range []string{"read", "enqueue", "work", "confined", "admin"} {
			answer := as(name).Do("%s", request)
			want := name == "admin" || slices.Contains(strings.Fields(allowed), name)
			if (answer.Code != 403) != want || answer.Code > 403 && answer.Code != 429 {
				t.Errorf("%s, as %s: got %d %s", request, name, answer.Code, answer.Body)
			}
		}
	}
}

func TestAConfinedTokenSeesOnlyItsQueuesOfTenantsAndLimits(t *testing.T) {
	as := withSharedSettings(t)
	as("enqueue").Do(`POST /v1/jobs {"kind":"b","key":"acme"}`).Is(201)
	as("read").Do("GET /v1/tenants/acme").Is(200, `"ready":1`)
	as("confined").Do("GET /v1/tenants/acme").Is(200, `"ready":0`)
	for _, path := range []string{"/v1/limits", "/v1/stats", "/ui/overview"} {
		if body := as("confined").Do("GET %s", path).Is(200, `"a"`).Body.String(); strings.Contains(body, `"b"`) {
			t.Errorf("%s has %s", path, body)
		}
	}
}

// remoteClient returns a client that reaches the server through package remote, with the token of a name.
func remoteClient(t *testing.T, as func(name string) api.Client, name string) *weir.Client {
	srv := httptest.NewServer(as(name).Handler)
	t.Cleanup(srv.Close)
	db := must(remote.Open(t.Context(), srv.URL, remote.Token(secretOf(name))))
	t.Cleanup(func() { _ = db.Close() })
	return weir.New(db, nil)
}

func TestOnlyAnOwnerChangesSharedSettingsRemotely(t *testing.T) {
	as := withSharedSettings(t)
	ctx := t.Context()
	as("admin").Do(`POST /v1/jobs {"kind":"a","key":"acme"}`).Is(201)
	for _, name := range []string{"read", "enqueue", "work", "confined"} {
		c := remoteClient(t, as, name)
		_, eraseErr := c.EraseTenant(ctx, "acme")
		for what, err := range map[string]error{
			"erase":        eraseErr,
			"set tenant":   c.SetTenant(ctx, "acme", weir.TenantSettings{Weight: 2}),
			"pause tenant": c.PauseTenant(ctx, "acme"),
			"set plan":     c.SetPlan(ctx, "pro", weir.PlanSettings{Weight: 2}),
			"delete plan":  c.DeletePlan(ctx, "spare"),
			"set limit":    c.SetLimit(ctx, "llm", weir.LimitSettings{Concurrency: 9}),
			"delete limit": c.DeleteLimit(ctx, "spare"),
			"set uses":     c.SetQueue(ctx, "a", weir.QueueSettings{Uses: []string{}}),
		} {
			if !errors.Is(err, weir.ErrDenied) {
				t.Errorf("%s, as %s: got %v", what, name, err)
			}
		}
	}
	as("read").Do("GET /v1/tenants/acme").Is(200, `"paused":false`, `"ready":1`, `"weight":1`)
}

func TestARemoteReaderSeesSharedSettings(t *testing.T) {
	c := remoteClient(t, withSharedSettings(t), "read")
	live.Equal(t, "the tenants", len(must(c.Tenants(t.Context()))), 2)
	live.Equal(t, "the plans", len(must(c.Plans(t.Context()))), 2)
	live.Equal(t, "the users of a limit", must(c.Limits(t.Context()))[0].Queues, []string{"a", "b"})
}

func TestARemoteProducerIsHeldToCapsAndCosts(t *testing.T) {
	c := remoteClient(t, withSharedSettings(t), "enqueue")
	must(c.Enqueue(t.Context(), weir.Define[int]("a").Spec(1, weir.Key("acme"))))
	_, err := c.Enqueue(t.Context(), weir.Define[int]("b").Spec(1, weir.Key("acme")))
	if !errors.Is(err, weir.ErrBacklogFull) || !strings.Contains(err.Error(), `tenant "acme"`) {
		t.Errorf("at the cap: got %v", err)
	}
	_, err = c.Enqueue(t.Context(), weir.Define[int]("b").Spec(1, weir.Cost("llm", 6)))
	if !errors.As(err, new(*weir.InvalidError)) {
		t.Errorf("with a cost that never fits: got %v", err)
	}
}

func TestASubmitCanBeRepeatedAtItsTenantsCap(t *testing.T) {
	producer := withSharedSettings(t)("enqueue")
	const submit = `POST /v1/jobs {"kind":"a","key":"acme"}`
	id := producer.With("Idempotency-Key", "first").Do(submit).Is(201).Get("id")
	again := producer.With("Idempotency-Key", "first").Do(submit).Is(200, "skipped")
	live.Equal(t, "the id", again.Get("id"), id)
	producer.With("Idempotency-Key", "second").Do(submit).Is(429, "backlog_full")
}

func TestARemoteWorkerSnoozesALimitWithOnlyTheRoleWork(t *testing.T) {
	as := withSharedSettings(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	snooze := weir.Define[any]("a").Handle(func(context.Context, *weir.Job[any]) error {
		stop()
		return weir.SnoozeLimit("llm", time.Hour)
	})
	w := weir.Worker{Client: remoteClient(t, as, "work"), Handlers: []weir.Handler{snooze}}
	live.Equal(t, "the run", w.Run(ctx), nil)
	as("read").Do("GET /v1/jobs/2?explain").Is(200, "limit_snoozed")
	as("read").Do("GET /v1/limits/llm").Is(200, `"in_use":0`)
}
