package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/worker/tenancy"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/remote"
)

func secretOf(name string) string { return "the-secret-of-" + name }

// withTokens has a token for each role, and "confined", which is an admin of the queue "a".
// Jobs 1 and 2, and schedules of the same names, are of the queues "a" and "b".
func withTokens(t *testing.T) (as func(name string) api.Client) {
	tokens := []server.Token{{Secret: secretOf("confined"), Roles: []server.Role{server.Admin}, Queues: []string{"a"}}}
	for _, role := range []server.Role{server.Read, server.Enqueue, server.Work, server.Admin} {
		tokens = append(tokens, server.Token{Secret: secretOf(string(role)), Roles: []server.Role{role}})
	}
	c, _ := serve(t, server.Config{Tokens: tokens, Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
	as = func(name string) api.Client { return c.With("Authorization", "Bearer "+secretOf(name)) }
	for _, queue := range []string{"a", "b"} {
		as("admin").Do(`POST /v1/jobs {"kind":%q}`, queue).Is(201)
		as("admin").Do(`PUT /v1/schedules/%s {"cron":"@yearly","job":{"kind":%[1]q}}`, queue).Is(200)
	}
	return as
}

func TestEachRouteTakesItsRole(t *testing.T) {
	for request, allowed := range map[string]string{
		`POST /v1/jobs?wait=1ms {"kind":"a"}`:                       "enqueue confined",
		`POST /v1/jobs {"kind":"a","queue":"b"}`:                    "enqueue",
		`POST /v1/jobs/batch {"jobs":[{"kind":"a"},{"kind":"b"}]}`:  "enqueue",
		`POST /v1/jobs {"kind":"weir.export","queue":"weir.tasks"}`: "",
		`POST /v1/leases {"queues":["a"]}`:                          "work confined",
		`POST /v1/leases {"queues":["a","b"]}`:                      "work",
		`POST /v1/leases {"queues":["weir.tasks"]}`:                 "",
		"GET /v1/jobs/1":                                  "read confined",
		"GET /v1/jobs/2/payload":                          "read",
		"GET /v1/jobs?queue=b":                            "read",
		"GET /v1/stats":                                   "read work confined",
		"GET /v1/queues/b":                                "read",
		"GET /v1/queues/b/keys":                           "read",
		"GET /v1/workers":                                 "read confined",
		"GET /v1/schedules/b":                             "read",
		"GET /ui/static/1/app.js":                         "read enqueue work confined stranger",
		"GET /ui/overview":                                "read confined",
		"GET /ui/queue?queue=b":                           "read",
		`POST /ui/jobs/delete?horizon=9 {"queues":["b"]}`: "",
		"GET /ui/jobs?queue=b":                            "read",
		"GET /ui/failures?queue=b":                        "read",
		`PATCH /ui/key?queue=b {"weight":2}`:              "",
		"POST /ui/schedule/run?name=b":                    "",
		"GET /metrics":                                    "read",
		"GET /readyz":                                     "read enqueue work confined stranger",
		"DELETE /v1/jobs/1":                               "confined",
		"POST /v1/jobs/2/cancel":                          "",
		`PATCH /v1/queues/a {"paused":true}`:              "confined",
		`PATCH /v1/queues/b/keys/k {"weight":2}`:          "",
		"POST /v1/schedules/a/run":                        "confined",
		"DELETE /v1/schedules/b":                          "",
		`PUT /v1/schedules/a {"cron":"@daily","job":{"kind":"b"}}`:   "",
		`PUT /v1/schedules/b {"cron":"@daily","job":{"kind":"a"}}`:   "",
		`PUT /v1/schedules/new {"cron":"@daily","job":{"kind":"a"}}`: "confined",
	} {
		for _, name := range []string{"read", "enqueue", "work", "confined", "admin", "stranger"} {
			code := withTokens(t)(name).Do("%s", request).Code
			want := name == "admin" || slices.Contains(strings.Fields(allowed), name)
			if code < 300 != want || !want && !slices.Contains([]int{401, 403, 404}, code) {
				t.Errorf("%s, as %s: got %d", request, name, code)
			}
		}
	}
}

func TestAConfinedTokenSeesNoOtherQueue(t *testing.T) {
	as := withTokens(t)
	as("work").Do(`POST /v1/leases {"queues":["a","b"],"name":"w"}`).Is(201)
	for _, path := range []string{"/v1/jobs", "/v1/stats", "/v1/workers", "/v1/schedules", "/ui/overview", "/ui/jobs"} {
		if body := as("confined").Do("GET %s", path).Is(200, `"a"`).Body.String(); strings.Contains(body, `"b"`) {
			t.Errorf("%s has %s", path, body)
		}
	}
	as("confined").Do(`POST /v1/jobs/delete {"all":true}`).Is(200, `{"count":1}`)
	as("confined").With("Idempotency-Key", "k").Do(`POST /v1/jobs {"kind":"b"}`).Is(403)

	// Nor through the calls of package remote.
	srv := httptest.NewServer(as("confined").Handler)
	defer srv.Close()
	s := store.Of(must(remote.Open(t.Context(), srv.URL, remote.Token(secretOf("confined")))))
	live.Equal(t, "deleted", must(s.Apply(t.Context(), store.DeleteJob, []int64{2}, nil)), []int64(nil))
	live.Equal(t, "a lease", must(s.Workers(t.Context()))[0].Lease, int64(0))
	_, exchangeErr := s.Exchange(t.Context(), &store.Request{Lease: 1, Number: 1, TTL: store.MinTTL, Worker: &store.Worker{}, Wants: []store.Want{{Queue: "b"}}})
	_, noteErr := s.Swap(t.Context(), []store.Swap{store.Record{Name: store.InternalPrefix + "n", Queue: "a", Value: []byte("1")}.Next()}, nil)
	live.Equal(t, "denied", []bool{errors.Is(exchangeErr, weir.ErrDenied), errors.Is(noteErr, weir.ErrDenied)}, []bool{true, true})
}

func TestOnlyAQueuesWorkersWriteItsHistory(t *testing.T) {
	as := withTokens(t)
	srv := httptest.NewServer(as("admin").Handler)
	defer srv.Close()
	open := func(name string) *remote.Store {
		return must(remote.Open(t.Context(), srv.URL, remote.Token(secretOf(name))))
	}
	w := weir.Worker{Client: weir.New(open("work"), nil), Handlers: []weir.Handler{
		weir.Define[any]("b").Handle(func(context.Context, *weir.Job[any]) error { return nil }),
	}}
	live.Equal(t, "the drain", w.Drain(t.Context()), nil)
	as("read").Do("GET /ui/queue?queue=b&span=2").Is(200, `"runs":1,"succeeded":1`)

	as("read").Do("GET /v1/queues/b/keys").Is(200, `"total":1`, `"slot_seconds":`, `"wait_seconds":`)
	if _, err := weir.New(open("read"), nil).Keys(t.Context(), "b"); err != nil {
		t.Errorf("the keys, for a token that may only read: %v", err)
	}

	live.Equal(t, "what another queue's token reads", must(activity.Read(t.Context(), store.Of(open("confined")), "b")).All, activity.Work{})
	secret := store.Record{Name: store.InternalPrefix + "secret", Queue: "b", Value: []byte("{}")}
	must(store.Of(open("admin")).Swap(t.Context(), []store.Swap{secret.Next()}, nil))
	for _, first := range []string{activity.RecordName("b"), tenancy.RecordName} {
		filter := store.RecordFilter{Name: first, MoreNames: []string{secret.Name}, Limit: 2}
		page, _ := store.Of(open("work")).Records(t.Context(), filter)
		for _, record := range page.Records {
			live.Equal(t, "a record that is read along with another", record.Name, first)
		}
	}
	// If a hidden record could fill the page, the answer would show whether it exists.
	answers := map[string]bool{}
	for _, name := range []string{secret.Name, store.InternalPrefix + "missing"} {
		more := []string{name, activity.RecordName("b")}
		filter := store.RecordFilter{Name: activity.RecordName("none"), MoreNames: more, Limit: 1}
		page, err := store.Of(open("work")).Records(t.Context(), filter)
		answers[fmt.Sprint(len(page.Records), err)] = true
	}
	live.Equal(t, "different answers for a hidden record and a missing one", len(answers), 1)
	for _, c := range [][3]string{{"read", "a", "a"}, {"confined", "b", "b"}, {"confined", "b", "a"}} {
		note := store.Record{Name: activity.RecordName(c[1]), Queue: c[2], Value: []byte("{}")}
		if _, err := store.Of(open(c[0])).Swap(t.Context(), []store.Swap{note.Next()}, nil); !errors.Is(err, weir.ErrDenied) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func TestAConfinedWorkerSurveysOnlyItsQueuesAndCanTrackKeys(t *testing.T) {
	srv := httptest.NewServer(withTokens(t)("admin").Handler)
	defer srv.Close()
	confined := store.Of(must(remote.Open(t.Context(), srv.URL, remote.Token(secretOf("confined")))))
	reply := must(confined.Exchange(t.Context(), &store.Request{
		Lease:  1,
		Number: 1,
		TTL:    time.Minute,
		Worker: &store.Worker{Queues: []string{"a"}, Format: store.CurrentFormat},
		Survey: true,
	}))
	live.Equal(t, "the occupied queues", reply.Occupied, []string{"a"})

	tracker := tenancy.NewTracker(confined)
	tracker.See([]string{""})
	live.Equal(t, "the check", tracker.Check(t.Context()), nil)
	live.Equal(t, "the only key", tracker.OnlyKey(), new(""))
}

func TestAWorkerSpeaksOnlyOfItsOwnQueues(t *testing.T) {
	as := withTokens(t)
	leaseOf := func(name, queue string) string {
		return as(name).Do(`POST /v1/leases {"queues":[%q]}`, queue).Is(201).Get("lease")
	}
	claim := as("work").Do(`POST /v1/exchange {"lease":%q,"seq":1}`, leaseOf("work", "b")).Is(200).Get("jobs.0.claim")
	as("confined").Do(`POST /v1/exchange {"lease":%q,"seq":1,"jobs":[{"claim":%q,"status":"failed"}]}`, leaseOf("confined", "a"), claim).Is(403)
}

func TestAConfinedTokenLearnsOfTheSlotsOfItsOwnQueuesOnly(t *testing.T) {
	as := withTokens(t)
	as("admin").Do(`POST /v1/jobs {"kind":"b","key":"hidden"}`).Is(201)
	lease := as("work").Do(`POST /v1/leases {"queues":["a","b"],"concurrency":10}`).Is(201).Get("lease")
	as("work").Do(`POST /v1/exchange {"lease":%q,"seq":1}`, lease).Is(200)
	id := as("admin").Do(`POST /v1/jobs {"kind":"a"}`).Is(201).Get("id")

	as("read").Do("GET /v1/jobs/%s?explain", id).Is(200, `{"key":"hidden","held":1}`)
	confined := as("confined").Do("GET /v1/jobs/%s?explain", id).Is(200, `"slots":{"total":10,"held":1,"own":1,"keys":[{"key":"","held":1}]}`)
	live.Equal(t, "the first cause", confined.Get("waiting.0.cause"), "slots")
	live.Equal(t, "the other queue's key is named", strings.Contains(confined.Body.String(), "hidden"), false)
}

func TestWithNoTokensOnlyThisMachineGetsIn(t *testing.T) {
	c, _ := serve(t, server.Config{})
	for header, want := range map[string]int{
		"Host [::1]:7420": 200, "Origin http://localhost": 200, "Sec-Fetch-Site same-origin": 200, "X-Forwarded-For 127.0.0.1": 200,
		"Host rebound.example": 403, "Host localhost.example": 403, "Origin https://other.example": 403, "Origin null": 403, "Origin http://localhost:81": 403,
		"Sec-Fetch-Site cross-site": 403, "Sec-Fetch-Site same-site": 403, "X-Forwarded-For 192.0.2.1, 127.0.0.1": 403,
	} {
		name, value, _ := strings.Cut(header, " ")
		for _, request := range []string{"GET /v1/stats", `POST /v1/jobs/cancel {"all":true}`, `POST /admin {"query":"{__typename}"}`} {
			if got := c.With(name, value).Do("%s", request).Code; got != want {
				t.Errorf("%s, with %s: got %d, want %d", request, header, got, want)
			}
		}
	}
	w := httptest.NewRecorder()
	c.Handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost/v1/stats", nil))
	live.Equal(t, "from another machine", w.Code, 403)
}

func TestAnApplicationsOwnSignIn(t *testing.T) {
	c, _ := serve(t, server.Config{Authenticate: func(r *http.Request) (t server.Token) {
		if r.Header.Get("Cookie") == "user=ann" {
			t.Roles = []server.Role{server.Read}
		}
		return t
	}})
	c.Handler = http.StripPrefix("/jobs", c.Handler)
	c.Do("GET /jobs/v1/stats").Is(403)
	ann := c.With("Cookie", "user=ann").With("Host", "app.example")
	ann.Do("GET /jobs/v1/stats").Is(200)
	ann.Do("DELETE /jobs/v1/jobs/1").Is(403)
	ann.With("Origin", "https://other.example").Do("GET /jobs/v1/stats").Is(403)
}
