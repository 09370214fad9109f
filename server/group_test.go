package server_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
)

func groups(c api.Client) {
	c.Do(`POST /v1/jobs/batch {"jobs":[
		{"kind":"a","key":"acme","group":"in/1","label":"x","on_failure":{"kind":"alert"}},
		{"kind":"b","key":"acme","group":"in/1","after_label":["x"],"anyway":true,"delay_seconds":3600},
		{"kind":"c","group":"other"}]}`).Is(201)
	c.Do(`POST /v1/jobs {"kind":"d","after":["3"]}`).Is(201)
	c.Do("GET /v1/jobs/4?explain").Is(200, `"held":true`, `"run_at":null`, `"after":["3"]`, "it waits for job 3")
	c.Do("GET /v1/jobs/1").Is(200, `"group":"in/1"`, `"on_failure":"alert"`)
	c.Do("GET /v1/jobs?group=other").Is(200, `{"jobs":[{"id":"3"`)
	c.Do(`POST /v1/jobs/cancel {"group":"in/1","dry_run":true}`).Is(200, `"count":2`)
	c.Do(`POST /v1/jobs/4/signal {"name":"go"}`).Is(204)
	c.Do(`POST /v1/jobs/4/signal {"name":"go","value":1}`).Is(409, "wrong_state")

	for body, want := range map[string]string{
		`"after":["99"]`:           "there is no job 99",
		`"after":["x"]`:            `"field":"after"`,
		`"after_label":["y"]`:      "no job of the call has the label",
		`"group":""`:               `"field":"group"`,
		`"on_failure":{"kind":""}`: `"field":"on_failure.kind"`,
	} {
		c.Do(`POST /v1/jobs {"kind":"a",%s}`, body).Is(422, want)
	}

	for range 2 {
		c.Do(`POST /v1/groups/in/1/close?key=acme {"jobs":[{"kind":"report"}]}`).Is(204)
	}
	c.Do(`POST /v1/groups/in/1/close?key=acme {}`).Is(409, "group_closed")
	c.Do(`POST /v1/jobs {"kind":"a","key":"acme","group":"in/1"}`).Is(409, "group_closed")
	c.Do("GET /v1/groups/in/1?key=acme&wait=1ms").Is(200, `"closed":true,"done":false,"total":2`)
	c.Do("GET /v1/groups/in/1").Is(404, "no_group")
	c.Do("DELETE /v1/groups/in/1?key=acme").Is(409, "group_busy")

	first := c.Do("GET /v1/groups?limit=1").Is(200)
	second := c.Do("GET /v1/groups?limit=1&cursor=%s", first.Get("next")).Is(200)
	live.Equal(c.T, "the pages differ", first.Get("groups.0.name") != second.Get("groups.0.name"), true)
	live.Equal(c.T, "the cursor after the last", second.Get("next"), "")
	c.Do("GET /v1/groups?cursor=x").Is(422)

	c.Do("POST /v1/groups/in/1/cancel?key=acme").Is(204)
	c.Do("GET /v1/groups/in/1?key=acme&wait=1m").Is(200, `"done":true`, `"cancelled":2`)
	c.Do("GET /v1/groups/in/1/endings?key=acme&limit=1").Is(200, `[{"id":"1","state":"cancelled"`, `"next":"1"`)
	c.Do("GET /v1/groups/in/1/endings?key=acme&cursor=1").Is(200, `[{"id":"2","state":"cancelled"`)
	c.Do("DELETE /v1/groups/in/1?key=acme").Is(409, "group_busy", "final job")
	c.Do("POST /v1/jobs/%s/cancel", c.Do("GET /v1/jobs?key=acme&state=ready").Get("jobs.0.id")).Is(204)
	c.Do("DELETE /v1/groups/in/1?key=acme").Is(204)

	c.Do("POST /v1/jobs/3/restart").Is(409, "wrong_state")
	c.Do("POST /v1/jobs/1/restart").Is(204)
	c.Do(`POST /v1/jobs/restart {"ids":["2"]}`).Is(200, `"count":1`)
	c.Do("GET /v1/audit").Is(200,
		`"action":"cancel","subject":"group","key":"acme","name":"in/1"`,
		`"action":"delete","subject":"group"`,
		`"action":"restart"`)
	live.Equal(c.T, "an entry for what the engine did", c.Do("GET /v1/audit").Get("entries.5"), "")

	c.Do(`POST /v1/groups/other/close {}`).Is(204)
	c.Do("POST /v1/groups/other/cancel").Is(204)
	c.Do("GET /v1/groups/other?wait=1m").Is(200, `"done":true`)
	c.Do("GET /v1/groups/other/endings").Is(200, `"id":"3"`)
	c.Do("DELETE /v1/groups/other").Is(204)

	const schedule = `PUT /v1/schedules/s {"cron":"@yearly","job":{"kind":"a","on_failure":{"kind":"alert"}}}`
	live.Equal(c.T, "a schedule's hook", c.Do(schedule).Is(200).Get("job.on_failure.kind"), "alert")
}

func TestARunningMemberAddsToItsClosedGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, db := serve(t, server.Config{})
		c.Do(`POST /v1/jobs {"kind":%q,"payload":"","group":"g"}`, live.Kind.Spec("").Kind()).Is(201)
		c.Do(`POST /v1/groups/g/close {}`).Is(204)
		const add = `POST /v1/jobs?by_member=1 {"kind":"more","group":"g"}`
		c.Do(add).Is(409, "group_closed")

		q, _ := live.Client(db)
		live.Work(t, weir.Worker{Client: q}, workFor(time.Second))
		synctest.Wait()
		c.With("Idempotency-Key", "k").Do(add).Is(201)
		time.Sleep(2 * time.Second)
		c.Do(add).Is(409, "group_closed")
		c.With("Idempotency-Key", "k").Do(add).Is(200, "skipped")
		c.Do("GET /v1/groups/g").Is(200, `"done":false,"total":2`)
	})
}

func TestARepeatedRequestIsSkippedAlthoughWhatItWaitsForIsGone(t *testing.T) {
	c, _ := serve(t, server.Config{})
	c.Do(`POST /v1/jobs {"kind":"a"}`).Is(201)
	const add = `POST /v1/jobs {"kind":"b","after":["1"]}`
	c.With("Idempotency-Key", "k").Do(add).Is(201)
	c.Do("GET /v1/jobs/2").Is(200, `"held":true`)
	c.Do("DELETE /v1/jobs/1").Is(204)
	c.With("Idempotency-Key", "k").Do(add).Is(200, `{"id":"2","outcome":"skipped"}`)
	c.With("Idempotency-Key", "another").Do(add).Is(422, "there is no job 1")
}
