package server_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
)

func TestEveryRoute(t *testing.T) {
	walks := map[string]func(api.Client){
		"jobs":      jobs,
		"order":     order,
		"groups":    groups,
		"filters":   filters,
		"settings":  settings,
		"tenants":   tenants,
		"plans":     plans,
		"limits":    limits,
		"schedules": schedules,
		"workers":   workers,
		"audit":     auditLog,
	}
	for name, walk := range walks {
		t.Run(name, func(t *testing.T) {
			c, _ := serve(t, server.Config{})
			walk(c)
		})
	}
	for path, methods := range document()["paths"].(map[string]any) {
		for method := range methods.(map[string]any) {
			if _, tried := answered.Load(strings.ToUpper(method) + " " + path); !tried && path != "/v1/events" {
				t.Errorf("%s %s has not been tried", method, path)
			}
		}
	}
}

func jobs(c api.Client) {
	const payload, trace = `{ "n" : 1e999, "text":"<é>" }`, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	c.With("Traceparent", trace).Do(`POST /v1/jobs {"kind":"mail","payload":%s,"key":"acme","priority":2,"delay_seconds":60,"expire_seconds":1.5,`+
		`"max_attempts":3,"backoff_seconds":0,"timeout_seconds":9,"max_stalls":0,"meta":{"a":"b"},"unique":"u","unique_for_seconds":5}`, payload).
		Is(201, `{"id":"1","outcome":"added"}`)
	c.Do(`POST /v1/jobs?wait=1ms {"kind":"mail","key":"acme","unique":"u"}`).Is(200, `"outcome":"skipped","id":"1"`)
	c.Do("GET /v1/jobs/1?explain").Is(200, `"state":"scheduled"`, `"max_attempts":3`, `"max_stalls":0`, `"backoff_seconds":0`, trace, "not_due")
	c.Do("GET /v1/jobs/1/payload").Is(200, payload)
	c.Do("GET /v1/jobs/1/result").Is(204)
	c.Do(`POST /v1/jobs/batch {"jobs":[{"kind":"sms"},{"kind":"sms","payload":null},{"kind":"sms","run_at":"2090-01-01T00:00:00Z"}]}`).Is(201, `"id":"5"`)

	c.Do("GET /v1/jobs?kind=sms&state=ready,scheduled&limit=2&newest=true").Is(200, `"next":"4"`, `"payload":null`)
	live.Equal(c.T, "the last page", c.Do("GET /v1/jobs?kind=sms&newest=true&cursor=4").Is(200, `"id":"3"`).Get("next"), "")
	c.Do("GET /v1/jobs?queue=none").Is(200, `{"jobs":[]}`)

	c.Do("POST /v1/jobs/3/retry").Is(409, "wrong_state")
	c.Do("POST /v1/jobs/3/cancel").Is(204)
	c.Do("POST /v1/jobs/3/retry").Is(204)
	c.Do(`POST /v1/jobs/cancel {"queues":["mail"],"keys":["acme"],"unique":"u"}`).Is(200, `{"count":1}`)
	c.Do(`POST /v1/jobs/cancel {"kinds":["sms"],"dry_run":true}`).Is(200, `{"count":3}`)
	c.Do(`POST /v1/jobs/retry {"ids":["999"],"dry_run":true}`).Is(200, `{"count":0,"passed_over":1,"reasons":[{"id":"999","reason":"there is no such job"}]}`)
	c.Do(`POST /v1/jobs/retry {"all":true}`).Is(200, `{"count":1}`)
	c.Do(`POST /v1/jobs/delete?progress {"ids":["4","5","99"]}`).Is(200, "event: done\ndata: {\"count\":2,\"passed_over\":1,")
	c.Do("DELETE /v1/jobs/3").Is(204)
	c.Do("GET /v1/jobs/3").Is(404, "not_found")
}

func settings(c api.Client) {
	c.Do("GET /v1/queues/a%%2Fb").Is(200, `"name":"a/b"`)
	c.Do(`PATCH /v1/queues/q {"paused":true,"rate":{"count":5},"key_max_backlog":1,"keep_seconds":null,"ordered":true}`).
		Is(200, `"paused":true`, `"rate":{"count":5,"per_seconds":1,"burst":1}`, `"keep_seconds":null`)
	c.Do(`PATCH /v1/queues/q {"rate":null}`).Is(200, `"rate":null`, `"key_max_backlog":1`)
	c.Do(`POST /v1/jobs {"kind":"q"}`).Is(201)
	full := c.Do(`POST /v1/jobs {"kind":"q"}`).Is(429, "too many pending jobs", `"limit":1`)
	live.Equal(c.T, "Retry-After", full.Header().Get("Retry-After"), "1")
	c.Do(`PATCH /v1/queues/q/default-key {"max_backlog":"unlimited"}`).Is(200, `"max_backlog":null`)
	c.Do(`POST /v1/jobs {"kind":"q"}`).Is(201)
	c.Do("GET /v1/queues/q/default-key").Is(200, `"ready":2`)
	c.Do(`PATCH /v1/queues/q/keys/Acme {"weight":2.5,"paused":true}`).Is(200, `"weight":2.5`)
	c.Do("GET /v1/queues/q/keys/Acme").Is(200, "key_paused", `"max_backlog":1`)
	c.Do("GET /v1/queues/q/keys?search=acm").Is(200, `"total":1`)
	c.Do("GET /v1/stats").Is(200, `"blocked":2`)
	c.Do("GET /healthz").Is(200)
	c.Do("GET /readyz").Is(200)
	c.Do("GET /v1/version").Is(200, `"version":"`, fmt.Sprintf(`"program_format":%d,"store_format":%[1]d`, store.CurrentFormat))
}

func schedules(c api.Client) {
	for _, name := range []string{"a", "b"} {
		c.Do(`PUT /v1/schedules/%s {"cron":"@yearly","zone":"Asia/Tokyo","job":{"kind":"q","unique":"u"}}`, name).Is(200, `T00:00:00+09:00"`)
	}
	c.Do("POST /v1/schedules/a/run").Is(200, "added")
	c.Do("POST /v1/schedules/a/pause").Is(204)
	c.Do("GET /v1/schedules?limit=1").Is(200, `"paused":true`, `"next":"a"`, `"job":"1"`)
	c.Do("GET /v1/schedules?cursor=a").Is(200, `{"schedules":[{"name":"b"`)
	c.Do("POST /v1/schedules/a/resume").Is(204)
	c.Do("GET /v1/schedules/a").Is(200, `"paused":false`)
	c.Do("DELETE /v1/schedules/a").Is(204)
	c.Do("GET /v1/schedules/a").Is(404)
}

func workers(c api.Client) {
	c.Do(`POST /v1/jobs {"kind":"q","meta":{"a":"b"}}`).Is(201)
	lease := c.Do(`POST /v1/leases {"queues":["q"],"name":"ann"}`).Is(201).Get("lease")
	orders := c.Do(`POST /v1/exchange {"lease":%q,"seq":1}`, lease).Is(200, `"attempt":1`)
	c.Do(`POST /v1/exchange {"lease":%q,"seq":1}`, lease).Is(409, "stale")
	c.Do("GET /v1/workers").Is(200, `"name":"ann"`, `"held":1`)
	c.Do(`POST /v1/exchange {"lease":%q,"seq":2,"close":true,"jobs":[{"claim":%q,"status":"succeeded","result":[ 1 ]}]}`,
		orders.Get("lease"), orders.Get("jobs.0.claim")).Is(200)
	c.Do("GET /v1/jobs/1/result").Is(200, "[ 1 ]")
	c.Do("GET /v1/jobs/1").Is(200, `"state":"succeeded"`)
	c.Do("GET /v1/workers").Is(200, `{"workers":[]}`)
}

func TestProblemsNameTheField(t *testing.T) {
	c, _ := serve(t, server.Config{})
	job := func(fields string) string { return `POST /v1/jobs {"kind":"q",` + fields + "}" }
	for _, want := range []struct {
		status         int
		field, request string
	}{
		{422, "kind", "POST /v1/jobs {}"},
		{422, "atempts", job(`"atempts":1`)},
		{422, "priority", job(`"priority":"high"`)},
		{422, "priority", job(`"priority":40000`)},
		{422, "max_attempts", job(`"max_attempts":0`)},
		{422, "delay_seconds", job(`"delay_seconds":1e300`)},
		{422, "run_at", job(`"run_at":"tomorrow"`)},
		{422, "key", job(`"key":"a\nb"`)},
		{422, "unique", job(`"on_duplicate":"replace"`)},
		{422, "payload", job(`"payload":"` + strings.Repeat("x", weir.DefaultMaxPayload) + `"`)},
		{413, "", job(`"payload":"` + strings.Repeat("x", 2*weir.DefaultMaxPayload) + `"`)},
		{400, "body", job(`"payload":` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000))},
		{422, "payload", job(`"payload":` + strings.Repeat("[", 501) + strings.Repeat("]", 501))},
		{400, "body", job("\"key\":\"\xff\"")},
		{400, "body", job(`"payload":`)},
		{400, "body", "POST /v1/jobs"},
		{400, "body", `POST /v1/jobs {"kind":"q"} {"kind":"q"}`},
		{422, "body", "POST /v1/jobs []"},
		{422, "wait", `POST /v1/jobs?wait=3 {"kind":"q"}`},
		{422, "jobs[1].timeout_seconds", `POST /v1/jobs/batch {"jobs":[{"kind":"q"},{"kind":"q","timeout_seconds":-1}]}`},
		{422, "jobs", `POST /v1/jobs/batch {"jobs":[` + strings.Repeat("{},", 10_000) + "{}]}"},
		{422, "id", "GET /v1/jobs/first"},
		{422, "stat", "GET /v1/jobs?stat=failed"},
		{422, "state", "GET /v1/jobs?state=dead"},
		{422, "limit", "GET /v1/jobs?limit=0"},
		{422, "filter", "POST /v1/jobs/delete {}"},
		{422, "until", `POST /v1/jobs/delete {"until":"","queues":["q"]}`},
		{422, "error", `POST /v1/jobs/delete {"error":"","queues":["q"]}`},
		{422, "unique", `POST /v1/jobs/cancel {"unique":"","queues":["q"]}`},
		{422, "concurrency", `PATCH /v1/queues/q {"concurrency":0}`},
		{422, "concurrency", `PATCH /v1/queues/q {"concurrency":-1}`},
		{422, "rate.count", `PATCH /v1/queues/q {"rate":{"count":-1}}`},
		{422, "weight", `PATCH /v1/queues/q/keys/a {"weight":5000}`},
		{422, "zone", `PUT /v1/schedules/s {"cron":"@daily","zone":"Mars","job":{"kind":"q"}}`},
		{422, "job.kind", `PUT /v1/schedules/s {"cron":"@daily","job":{}}`},
		{422, "queues", "POST /v1/leases {}"},
		{422, "lease", `POST /v1/exchange {"lease":"made up","seq":1}`},
		{422, "body", "POST /v1/store/enqueue not CBOR"},
		{404, "", "GET /v2/jobs"},
		{405, "", "PUT /v1/jobs"},
	} {
		answer := c.Do("%s", want.request)
		if answer.Code != want.status || answer.Get("field") != want.field || answer.Header().Get("Content-Type") != "application/problem+json" {
			t.Errorf("%.100s: got %.300s, want %d for %q", want.request, answer.Body, want.status, want.field)
		}
	}
	c.Do("GET /v1/stats").Is(200, `{"queues":[]}`)
}

func TestANullCheckpointLeavesTheLastOne(t *testing.T) {
	c, _ := serve(t, server.Config{})
	c.Do(`POST /v1/jobs {"kind":"q"}`).Is(201)
	orders := c.Do(`POST /v1/exchange {"lease":%q,"seq":1}`, c.Do(`POST /v1/leases {"queues":["q"]}`).Get("lease")).Is(200)
	claim := orders.Get("jobs.0.claim")
	for i, checkpoint := range []string{`{"row":7}`, "null"} {
		orders = c.Do(`POST /v1/exchange {"lease":%q,"seq":%d,"jobs":[{"claim":%q,"status":"running","checkpoint":%s}]}`, orders.Get("lease"), i+2, claim, checkpoint).Is(200)
	}
	c.Do("GET /v1/jobs/1").Is(200, `"checkpoint":{"row":7}`)
}

func TestTheOverviewHasPages(t *testing.T) {
	c, _ := serve(t, server.Config{})
	for i := range 21 {
		c.Do(`POST /v1/jobs {"kind":"q%02d"}`, i).Is(201)
	}
	c.Do("GET /ui/overview").Is(200, `"q19"],"pages":2`)
	c.Do("GET /ui/overview?page=2").Is(200, `"shown":["q20"],"pages":2`)
	c.Do("GET /ui/overview?search=q1").Is(200, `"pages":1`)
}

func TestWaitsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, server.Config{MaxWaiting: 1})
		go c.Do(`POST /v1/jobs?wait=1s {"kind":"q"}`)
		synctest.Wait()
		c.Do(`POST /v1/jobs?wait=1s {"kind":"q"}`).Is(503, "too_many_waiting")
		c.Do("GET /v1/stats").Is(200, `"ready":1`)
		time.Sleep(2 * time.Second)
		c.Do("GET /v1/jobs/1?wait=1s").Is(200)
	})
}

func TestChangesAreStreamed(t *testing.T) {
	c, db := serve(t, server.Config{})
	srv := httptest.NewServer(c.Handler)
	defer srv.Close()
	c.Do(`POST /v1/jobs {"kind":"q"}`)
	reply := must(http.Get(srv.URL + "/v1/events?job=1"))
	defer func() { _ = reply.Body.Close() }()
	lines := bufio.NewScanner(reply.Body)
	expect := func(event, part string) {
		t.Helper()
		for lines.Scan() && (lines.Text() != "event: "+event || !lines.Scan() || !strings.Contains(lines.Text(), part)) {
			continue
		}
		live.Equal(t, "a "+event+" event has "+part, strings.Contains(lines.Text(), part), true)
	}
	expect("stats", `"ready":1`)
	expect("job", `"state":"ready"`)
	c.Do("POST /v1/jobs/1/cancel")
	expect("job", `"state":"cancelled"`)
	c.Do("DELETE /v1/jobs/1")
	expect("gone", `"id":"1"`)

	must(0, db.Close())
	expect("problem", "unavailable")
	c.Do("GET /readyz").Is(503)
	c.Do("GET /healthz").Is(200)
}

func TestASlowBodyIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, server.Config{})
		network := api.NewNetwork()
		srv := &http.Server{Handler: c.Handler}
		go func() { _ = srv.Serve(network) }()
		defer func() { _ = srv.Close() }()

		conn := must(network.Dial(t.Context(), "", ""))
		fmt.Fprint(conn, "POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
		began, reply := time.Now(), must(http.ReadResponse(bufio.NewReader(conn), nil))
		live.Equal(t, "the status, and when", []any{reply.StatusCode, time.Since(began), conn.Close()}, []any{408, 10 * time.Second, nil})
	})
}
