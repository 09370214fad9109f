package server_test

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
)

func order(c api.Client) {
	const options = `"sequence":"s","urgent":true,"costs":{"bytes":0,"tokens":1500}`
	c.Do(`POST /v1/jobs {"kind":"q",%s}`, options).Is(201)
	c.Do(`POST /v1/jobs/batch {"jobs":[{"kind":"q","sequence":"s"},{"kind":"q","meta":{"a":"b"},"costs":{"tokens":2}}]}`).Is(201)
	c.Do("GET /v1/jobs/1").Is(200, `"payload":{},`+options)
	c.Do("GET /v1/jobs/2?explain").Is(200, `"cause":"behind_job"`, `"job":"1"`)
	c.Do("GET /v1/jobs/3").Is(200, `"meta":{"a":"b"},"costs":{"tokens":2}`)
	c.Do(`PUT /v1/schedules/s {"cron":"@yearly","job":{"kind":"q",%s}}`, options).Is(200, `"payload":{},`+options)

	c.Do("POST /v1/jobs/3/urge").Is(204)
	c.Do("GET /v1/jobs/3").Is(200, `"urgent":true`)
	c.Do("POST /v1/jobs/3/cancel").Is(204)
	c.Do("POST /v1/jobs/3/urge").Is(409, "wrong_state")
	c.Do(`POST /v1/jobs/urge {"queues":["q"]}`).Is(200, `{"count":2}`)

	for fields, field := range map[string]string{
		`"costs":{"tokens":-1}`:                                "costs",
		`"costs":{"tokens":1000000000001}`:                     "costs",
		`"costs":{"":1}`:                                       "costs",
		`"meta":{"weir:cost:tokens":"0"}`:                      "meta",
		`"sequence":"s","unique":"u","on_duplicate":"replace"`: "sequence",
	} {
		live.Equal(c.T, fields, c.Do(`POST /v1/jobs {"kind":"q",%s}`, fields).Is(422).Get("field"), field)
	}
	c.Do(`POST /v1/jobs {"kind":"q","costs":{"tokens":1.5}}`).Is(422, "costs")
}

func filters(c api.Client) {
	c.Do(`POST /v1/jobs/batch {"jobs":[%s]}`, strings.Join([]string{
		`{"kind":"q","unique":"u","meta":{"a":"x=y","b":"2"}}`,
		`{"kind":"q","unique":"u","key":"acme","meta":{"a":"x=y"}}`,
		`{"kind":"q"}`,
	}, ",")).Is(201)
	c.Do("GET /v1/jobs?unique=u&limit=1").Is(200, `"id":"1"`, `"next":"1"`)
	c.Do("GET /v1/jobs?meta=a=x=y&newest&limit=1").Is(200, `"id":"2"`, `"next":"2"`)
	c.Do("GET /v1/jobs?meta=a=x=y&meta=b=3").Is(200, `{"jobs":[]}`)
	for _, query := range []string{"unique=", "meta=a", "meta=a=1&meta=a=2", "meta=weir:cost:tokens=1"} {
		c.Do("GET /v1/jobs?%s", query).Is(422)
	}

	c.Do(`POST /v1/jobs/delete {"all":true,"meta":{}}`).Is(422, `"field":"meta"`)
	c.Do(`POST /v1/jobs/delete {"unique":"u","dry_run":true}`).Is(200, `{"count":2}`)
	c.Do(`POST /v1/jobs/cancel {"queues":["q"],"unique":"u","dry_run":true}`).Is(200, `{"count":1}`)
	c.Do(`POST /v1/jobs/cancel {"queues":["q"],"unique":"u","meta":{"b":"3"}}`).Is(200, `{"count":0}`)
	c.Do(`POST /v1/jobs/cancel {"unique":"u","keys":["acme"]}`).Is(200, `{"count":1}`)
	c.Do(`POST /v1/jobs/delete {"meta":{"a":"x=y"}}`).Is(200, `{"count":2}`)
	c.Do("GET /v1/jobs").Is(200, `{"jobs":[{"id":"3"`)
}

func TestTheDashboardSearchesMetadata(t *testing.T) {
	c, _ := serve(t, server.Config{})
	c.Do(`POST /v1/jobs/batch {"jobs":[{"kind":"q","meta":{"a":"b"}},{"kind":"q"}]}`).Is(201)
	c.Do("GET /ui/jobs?meta=a=b").Is(200, `{"jobs":[{"id":"1"`, `"payload":null`)
}

func TestAWorkerOverHTTPSeesNoCostInMetadata(t *testing.T) {
	c, _ := serve(t, server.Config{})
	c.Do(`POST /v1/jobs {"kind":"q","meta":{"a":"b"},"costs":{"tokens":2}}`).Is(201)
	lease := c.Do(`POST /v1/leases {"queues":["q"],"name":"ann"}`).Is(201).Get("lease")
	c.Do(`POST /v1/exchange {"lease":%q,"seq":1}`, lease).Is(200, `"meta":{"a":"b"}`)
}
