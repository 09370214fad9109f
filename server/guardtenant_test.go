package server_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/remote"
)

// A world is a server whose tenant "acme" has the jobs 1 and 2. The jobs 3 to 5 and some
// settings are those of "globex", unless that tenant has left.
type world struct {
	api.Client
	db weir.Store
}

const worldTokens = `
	the-secret-of-admin    admin        name=ann
	the-secret-of-acme     admin        name=acme-api key=acme
	the-secret-of-globex   admin        key=globex
	the-secret-of-producer enqueue      key=acme
	the-secret-of-reader   read mail    key=acme
	the-secret-of-metrics  metrics      name=prometheus`

func newWorld(t *testing.T) world {
	metrics := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	c, db := serve(t, server.Config{Tokens: must(server.ParseTokens(worldTokens)), Metrics: metrics})
	handler := c.Handler
	c.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // This ends streams.
		ctx, cancel := context.WithTimeout(r.Context(), 2900*time.Millisecond)
		defer cancel()
		limited := r.WithContext(ctx)
		handler.ServeHTTP(w, limited)
		r.Pattern = limited.Pattern
	})
	w := world{Client: c, db: db}
	w.as("acme").Do(`POST /v1/jobs/batch {"jobs":[{"kind":"mail"},{"kind":"mail","unique":"u"}]}`).Is(201)
	w.as("globex").With("Idempotency-Key", "k").
		Do(`POST /v1/jobs/batch {"jobs":[{"kind":"mail","unique":"u"},{"kind":"mail","unique":"v"},{"kind":"sms"}]}`).Is(201)
	w.as("globex").Do("POST /v1/jobs/5/cancel").Is(204)
	w.as("globex").Do(`POST /v1/groups/theirs/close {}`).Is(204)
	w.as("globex").Do(`POST /v1/jobs/3/signal {"name":"go","value":1}`).Is(204)
	w.as("acme").Do(`POST /v1/groups/ours/close {}`).Is(204)
	w.as("admin").Do(`PATCH /v1/tenants/globex {"weight":3}`).Is(200)
	w.as("admin").Do(`PATCH /v1/queues/mail/keys/globex {"concurrency":3}`).Is(200)
	w.as("admin").Do(`PUT /v1/schedules/nightly {"cron":"@yearly","job":{"kind":"mail","key":"globex"}}`).Is(200)
	return w
}

func (w world) as(name string) api.Client { return w.With("Authorization", "Bearer "+secretOf(name)) }

// ofGlobex returns all that an admin sees of the other tenant.
func (w world) ofGlobex() (all []string) {
	for _, path := range []string{"/v1/jobs?key=globex", "/v1/tenants/globex", "/v1/schedules", "/v1/groups?key=globex", "/v1/jobs/3"} {
		all = append(all, w.as("admin").Do("GET %s", path).Body.String())
	}
	return all
}

// checkIsolation runs a probe in a world with the other tenant, and in one without. The
// probe must see the same in both, and must leave the other tenant as it was.
func checkIsolation(t *testing.T, probe func(world) []string) {
	var seen [2][]string
	for i, hasLeft := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			if hasLeft {
				w.as("admin").Do("POST /v1/tenants/globex/erase").Is(200)
			}
			before := w.ofGlobex()
			seen[i] = probe(w)
			live.Equal(t, "the other tenant", w.ofGlobex(), before)
		})
	}
	live.Equal(t, "what is seen with the other tenant and without", seen[0], seen[1])
}

var (
	newJobs = []string{
		`{"kind":"mail"}`,
		`{"kind":"mail","key":"globex"}`,
		`{"kind":"mail","unique":"v"}`,
		`{"kind":"mail","unique":"u","on_duplicate":"replace"}`,
		`{"kind":"mail","key":"globex","unique":"v","on_duplicate":"replace"}`,
		`{"kind":"mail","group":"theirs"}`,
		`{"kind":"mail","group":"theirs","key":"globex"}`,
		`{"kind":"mail","after":["2"]}`,
		`{"kind":"mail","after":["2","3","99"]}`,
		`{"kind":"mail","after":["5"],"anyway":true}`,
		`{"kind":"mail","on_failure":{"kind":"mail","after":["3"]}}`,
		`{"kind":"mail","on_failure":{"kind":"mail","on_failure":{"kind":"mail","key":"globex"}}}`,
	}
	groupKeys  = []string{"", "?key=acme", "?key=globex"}
	selections = []string{
		` {"all":true,"dry_run":true}`,
		` {"ids":["3","4","5"]}`,
		` {"keys":["globex"]}`,
		` {"queues":["mail"],"unique":"v"}`,
		` {"queues":["mail"],"keys":["globex"],"unique":"u"}`,
		` {"queues":["mail"],"unique":"u"}`,
		` {"group":"theirs"}`,
		`?progress {"all":true}`,
	}
)

// tenantProbes has the operations that serve a tenant's token, each with the queries and bodies to try on it.
// Every other operation must refuse such a token.
var tenantProbes = map[string][]string{
	"submitJob":     append(formatEach(" %s", newJobs), `?wait=1s {"kind":"mail","unique":"v"}`, `?by_member=3 {"kind":"mail","group":"ours"}`),
	"submitJobs":    formatEach(` {"jobs":[%s]}`, newJobs),
	"listJobs":      {"", "?key=globex", "?key=", "?key=acme&key=globex", "?unique=v", "?limit=2", "?newest&limit=1", "?queue=sms"},
	"getJob":        {"", "?explain", "?wait=1s"},
	"getPayload":    {""},
	"getResult":     {""},
	"retryJob":      {""},
	"restartJob":    {""},
	"restartJobs":   selections,
	"signalJob":     {` {"name":"go","value":2}`},
	"listGroups":    groupKeys,
	"getGroup":      append(groupKeys, "?wait=1s"),
	"listEndings":   groupKeys,
	"closeGroup":    append(formatEach(` {"jobs":[%s]}`, newJobs), formatEach("%s {}", groupKeys)...),
	"cancelGroup":   groupKeys,
	"deleteGroup":   groupKeys,
	"cancelJob":     {""},
	"deleteJob":     {""},
	"urgeJob":       {""},
	"retryJobs":     selections,
	"cancelJobs":    selections,
	"deleteJobs":    selections,
	"urgeJobs":      selections,
	"streamChanges": {"", "?job=1&job=3&job=5"},
	"getTenant":     {""},
	"getKey":        {""},
	"getVersion":    {""},
}

// pathValues has the values to try for each parameter of a path.
var pathValues = map[string][]string{
	"{id}":    {"1", "2", "3", "5"},
	"{key}":   {"acme", "globex"},
	"{queue}": {"mail", "sms"},
	"{name}":  {"nightly", "ours", "theirs"},
}

func formatEach(format string, values []string) (all []string) {
	for _, value := range values {
		all = append(all, fmt.Sprintf(format, value))
	}
	return all
}

// fillIn returns a path with every combination of its parameters' values.
func fillIn(t *testing.T, path string) (paths []string) {
	start, end := strings.Index(path, "{"), strings.Index(path, "}")+1
	if start < 0 {
		return []string{path}
	}
	values := pathValues[path[start:end]]
	if values == nil {
		t.Fatalf("pathValues has nothing for %s", path[start:end])
	}
	for _, value := range values {
		paths = append(paths, fillIn(t, path[:start]+value+path[end:])...)
	}
	return paths
}

// eachOperation calls f for every operation of the OpenAPI document that takes a token.
func eachOperation(t *testing.T, f func(id string, requests []string)) {
	paths := document()["paths"].(map[string]any)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		for method, op := range paths[path].(map[string]any) {
			if path != "/healthz" && path != "/readyz" {
				f(op.(map[string]any)["operationId"].(string), formatEach(strings.ToUpper(method)+" %s", fillIn(t, path)))
			}
		}
	}
}

func TestEveryOperationKeepsATenantToItselfOrRefusesIt(t *testing.T) {
	refused := []string{"GET /metrics", "GET /ui/session", "GET /ui/overview", "GET /ui/jobs", "GET /ui/failures"}
	eachOperation(t, func(id string, requests []string) {
		if tenantProbes[id] == nil {
			refused = append(refused, requests...)
			return
		}
		t.Run(id, func(t *testing.T) {
			checkIsolation(t, func(w world) (seen []string) {
				w.as("acme").Do("POST /v1/jobs/1/cancel").Is(204) // so that there is a job to retry
				succeeded := false
				for _, request := range requests {
					for _, rest := range tenantProbes[id] {
						for _, name := range []string{"reader", "producer", "acme"} {
							answer := w.as(name).Do("%s%s", request, rest)
							succeeded = succeeded || answer.Code < 300
							synctest.Wait() // for what the server's engine makes of it
							seen = append(seen, fmt.Sprintln(name, request, rest, answer.Code, answer.Header(), answer.Body))
						}
					}
				}
				live.Equal(w.T, "some request has succeeded", succeeded, true)
				return seen
			})
		})
	})

	w := newWorld(t)
	for _, request := range refused {
		if answer := w.as("acme").Do("%s", request); answer.Code != http.StatusForbidden {
			t.Errorf("%s serves a tenant's token with %d, and so must be in tenantProbes", request, answer.Code)
		}
	}
}

func TestGraphQLKeepsATenantToItself(t *testing.T) {
	checkIsolation(t, func(w world) (seen []string) {
		for _, c := range [][2]string{
			{`{task(input:{id:"1"}){status}}`, "Queued"},
			{`{task(input:{id:"3"}){status}}`, "does not exist"},
			{`mutation{enqueue(input:{kind:"mail",unique:"v"}){taskId}}`, "0x6"},
			{`mutation{enqueue(input:{kind:"mail",key:"globex",unique:"v"}){taskId}}`, "only for the key"},
			{`mutation{export(input:{}){taskId}}`, "not confined to a tenant"},
			{`mutation{backup(input:{destination:"."}){taskId}}`, "not confined to a tenant"},
		} {
			seen = append(seen, w.as("acme").Do(`POST /admin {"query":%s}`, quote(c[0])).Is(200, c[1]).Body.String())
		}
		return seen
	})
}

// RoundTrip lets package remote reach a world with no network.
func (w world) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	w.Handler.ServeHTTP(answer, r.Clone(r.Context()))
	return answer.Result(), nil
}

func (w world) open(name string) *remote.Store {
	client := remote.HTTPClient(&http.Client{Transport: w})
	s := must(remote.Open(w.T.Context(), "http://localhost", remote.Token(secretOf(name)), client))
	w.T.Cleanup(func() { _ = s.Close() })
	return s
}

func TestEveryStoreCallKeepsATenantToItselfOrRefusesIt(t *testing.T) {
	checkIsolation(t, func(w world) (seen []string) {
		ctx := w.T.Context()
		served := map[string]bool{}
		inspect := w.Handler
		w.Handler = http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
			served[r.URL.Path] = true
			inspect.ServeHTTP(answer, r)
		})
		see := func(results ...any) { seen = append(seen, fmt.Sprintf("%+v", results)) }
		ids := []int64{1, 3, 4, 5}
		for _, name := range []string{"reader", "producer", "acme"} {
			s := store.Of(w.open(name))
			flows := s.(flow.Served).Flows()
			see(flows.Require(ctx, store.Tx{}))
			see(flows.Groups(ctx, flow.GroupFilter{}))
			see(store.FormatOf(ctx, s))
			see(store.LastIDs(ctx, s))
			see(s.Keys(ctx, "mail", nil))
			see(s.List(ctx, store.Filter{IDs: ids, Limit: 9}))
			see(s.Retryable(ctx, ids))
			see(store.SetPin(ctx, s, store.Pin{Queue: "mail", Owner: 1, IDs: ids}))
			pinned, _, _ := store.ReadPins(ctx, store.Of(w.db))
			see(pinned)
			for _, key := range []string{"", "acme", "globex"} {
				see(s.Keys(ctx, "mail", &key))
				see(s.List(ctx, store.Filter{Keys: []string{key}, Limit: 9}))
				see(s.Holders(ctx, store.Path{Queue: "mail", Key: key, Name: "v"}))
				for _, sequence := range []string{"", "s"} {
					body := store.Body{Kind: "mail", Queue: "mail", Key: key, Policy: store.DefaultPolicy, Payload: []byte("1")}
					see(s.Enqueue(ctx, store.Tx{}, []store.Spec{{Body: body, Sequence: sequence}}))
				}
				for _, group := range []flow.GroupRef{{Key: key, Name: "ours"}, {Key: key, Name: "theirs"}} {
					see(flows.Groups(ctx, flow.GroupFilter{Key: &key}))
					see(flows.Group(ctx, group, true))
					see(flows.Endings(ctx, group, 0))
					see(flows.CancelGroup(ctx, group))
					see(flows.DeleteGroup(ctx, group))
					see(flows.CloseGroup(ctx, store.Tx{}, group, nil))
				}
			}
			for id := range int64(8) {
				see(s.Get(ctx, id))
				see(s.Attachments(ctx, id, ""))
				see(steps.Signal(ctx, s, id, "go", []byte("2")))
				see(s.Enqueue(ctx, store.Tx{}, []store.Spec{linked("acme", flow.Links{After: []int64{id}})}))
				synctest.Wait()
			}
			for _, action := range []store.Action{store.UrgeJob, store.CancelJob, store.RetryJob, store.RestartJob, store.DeleteJob} {
				see(s.Apply(ctx, action, ids, nil))
			}
		}

		for _, call := range wire.Calls {
			if path := wire.Path + call.Name(); !served[path] {
				w.as("acme").Do("POST %s", path).Is(403)
			}
		}
		return seen
	})
}

func TestATenantIsNotToldWhenOthersAddJobs(t *testing.T) {
	var seen [2]string
	for i := range seen {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			if i == 1 {
				time.AfterFunc(1100*time.Millisecond, func() { w.as("globex").Do(`POST /v1/jobs {"kind":"new"}`).Is(201) })
			}
			seen[i] = w.as("acme").Do("GET %s%s?topic=work&queue=new", wire.Path, wire.Watch).Is(200, "new").Body.String()
		})
	}
	live.Equal(t, "the notices", seen[0], seen[1])
}

// A new option of a job may name another job or a shared thing, and so let a tenant reach beyond itself.
func TestEveryOptionOfAJobHasBeenWeighedForTenants(t *testing.T) {
	weighed := strings.Fields(`Body Kind Queue Key Priority Policy Payload Meta Delay At Expire
		Unique OnDuplicate MaxWait Sequence Urgent Tags Unless Uncapped ByMember MemberID`)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[store.Spec]()) {
		if !slices.Contains(weighed, field.Name) {
			t.Errorf("decide in mayAddAsTenant whether a tenant may set %s, and then list it here", field.Name)
		}
	}
}

func TestATenantCannotTakeFromOthers(t *testing.T) {
	acme := newWorld(t).as("acme")
	acme.Do(`POST /v1/jobs {"kind":"mail","priority":-1}`).Is(403, "make it urgent")
	acme.Do(`POST /v1/jobs {"kind":"mail","costs":{"llm":0}}`).Is(403, "cost")
	acme.Do(`POST /v1/jobs {"kind":"mail","priority":1,"urgent":true}`).Is(201)
	acme.With("Idempotency-Key", "k").Do(`POST /v1/jobs {"kind":"mail"}`).Is(201, "added") // The other tenant has used it.
	acme.With("Idempotency-Key", "k").Do(`POST /v1/jobs {"kind":"mail"}`).Is(200, "skipped")
}

func TestATenantsClientWorksWithoutNamingItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		ctx := t.Context()
		client := weir.New(w.open("acme"), nil)
		mail := weir.Define[int]("mail")

		job := must(client.Explain(ctx, must(mail.Enqueue(ctx, client, 1, weir.Delay(time.Hour))).ID))
		live.Equal(t, "the key and the cause", []any{job.Key, job.Waiting[0].Cause}, []any{"acme", weir.CauseNotDue})
		live.Equal(t, "the job of the unique name", must(client.CancelUnique(ctx, "mail", "", "u")), int64(2))
		time.AfterFunc(time.Second, func() { w.as("admin").Do("POST /v1/jobs/1/cancel").Is(204) })
		live.Equal(t, "the state after a wait", must(client.Wait(ctx, 1)).State, weir.Cancelled)

		w.as("admin").Do(`PATCH /v1/tenants/acme {"max_backlog":3}`).Is(200)
		errs := make([]error, 6)
		var adding sync.WaitGroup
		for i := range errs {
			adding.Go(func() { _, errs[i] = mail.Enqueue(ctx, client, i) })
		}
		adding.Wait()
		refusals := slices.DeleteFunc(errs, func(err error) bool { return !errors.Is(err, weir.ErrBacklogFull) })
		live.Equal(t, "concurrent jobs past the tenant's cap", len(refusals), 4)
	})
}

func TestASignInWithAnEmptyKeyReachesNothing(t *testing.T) {
	c, _ := serve(t, server.Config{Authenticate: func(r *http.Request) server.Token {
		return server.Token{Roles: []server.Role{server.Admin}, Key: new(r.Header.Get("Org"))}
	}})
	c.With("Org", "acme").Do(`POST /v1/jobs {"kind":"mail"}`).Is(201)
	c.With("Org", "acme").Do("GET /v1/jobs/1").Is(200, `"key":"acme"`)
	c.With("Org", "globex").Do("GET /v1/jobs/1").Is(404)
	c.Do("GET /v1/jobs/1").Is(403)
}

func TestAReloadThatConfinesATokenTakesEffect(t *testing.T) {
	c, _ := serve(t, server.Config{Tokens: must(server.ParseTokens(secretOf("ann") + " admin"))})
	c = c.With("Authorization", "Bearer "+secretOf("ann"))
	c.Do(`POST /v1/jobs {"kind":"mail","key":"globex"}`).Is(201)
	live.Equal(t, "the reload", c.Handler.(*server.Server).SetTokens(must(server.ParseTokens(secretOf("ann")+" admin key=acme"))), nil)
	c.Do("GET /v1/jobs/1").Is(404)
}

func TestTheMetricsRoleReadsNothingElse(t *testing.T) {
	scraper := newWorld(t).as("metrics")
	scraper.Do("GET /metrics").Is(200)
	requests := []string{`POST /admin {"query":"{__typename}"}`, "GET /ui/jobs", "GET " + wire.Path + wire.Watch}
	eachOperation(t, func(_ string, some []string) { requests = append(requests, some...) })
	for _, call := range wire.Calls {
		requests = append(requests, "POST "+wire.Path+call.Name())
	}
	for _, request := range requests {
		scraper.Do("%s", request).Is(403)
	}
}
