package server_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/schedule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

func auditLog(c api.Client) {
	c.Do(`PATCH /v1/queues/mail {"paused":true}`).Is(200)
	c.Do("GET /v1/audit?queue=mail").Is(200, `"by":"local"`, `"changes":{"paused":"true"}`)
}

// auditLines returns the log's entries after one, as `weir audit` words them.
func auditLines(t *testing.T, db weir.Store, after int64) (lines []string) {
	for _, e := range must(audit.Read(t.Context(), store.Of(db), audit.Filter{After: after})) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s: %s %s %s", e.By, e.Action, e.Target(), e.Details())))
	}
	return lines
}

func TestTheAuditLogHasEachChangeAndNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, db := serve(t, server.Config{})
		var want []string
		for _, step := range [][2]string{
			{`POST /v1/jobs/batch {"jobs":[{"kind":"mail","key":"a"},{"kind":"mail","key":"b"},{"kind":"mail"},{"kind":"mail"}]}`, ""},
			{"POST /v1/jobs/1/retry", ""},
			{`POST /v1/jobs/cancel {"all":true,"dry_run":true}`, ""},
			{"POST /v1/jobs/1/cancel", `cancel job 1 of key "a" in queue "mail"`},
			{"POST /v1/jobs/1/retry", `retry job 1 of key "a" in queue "mail"`},
			{"POST /v1/jobs/3/urge", `urge job 3 in queue "mail"`},
			{`POST /ui/jobs/delete?horizon=9 {"ids":["1","2","4"]}`, `delete 3 jobs in queue "mail" 1-2,4`},
			{`PATCH /v1/queues/mail {"key_rate":{"count":5},"concurrency":null,"keep_seconds":60}`, `set queue "mail" concurrency=unset keep=1m0s key_rate=5/1s`},
			{`PATCH /v1/queues/mail {"paused":true}`, `set queue "mail" paused=true`},
			{`PATCH /v1/queues/mail/keys/a {"weight":0.5,"max_backlog":"unlimited"}`, `set key "a" in queue "mail" max_backlog=unlimited weight=0.5`},
			{`PATCH /v1/plans/pro {"concurrency":9}`, `set plan "pro" concurrency=9`},
			{`PATCH /v1/plans/pro {"concurrency":9}`, ""},
			{`PATCH /v1/tenants/a {"plan":"pro"}`, `set tenant "a" plan=pro`},
			{`PATCH /v1/tenants/a {"plan":null}`, `set tenant "a" plan=default`},
			{"DELETE /v1/plans/pro", `delete plan "pro"`},
			{`PATCH /v1/limits/llm {"key_concurrency":2}`, `set limit "llm" key_concurrency=2`},
			{`PATCH /v1/queues/mail {"uses":["llm"]}`, `set queue "mail" uses=llm`},
			{`POST /v1/limits/llm/snooze {"delay_seconds":60}`, `set limit "llm" snooze=1m0s`},
			{`PUT /v1/schedules/s {"cron":"@every 1s","job":{"kind":"sms"}}`, `set schedule "s" in queue "sms" cron=@every 1s kind=sms missed=latest overlap=allow zone=UTC`},
			{`PUT /v1/schedules/s {"cron":"@every 1s","job":{"kind":"sms","payload":"secret"}}`, `set schedule "s" in queue "sms" job=changed`},
			{"POST /v1/schedules/s/run", ""},
			{"POST /v1/schedules/s/pause", `set schedule "s" in queue "sms" paused=true`},
			{"DELETE /v1/schedules/s", `delete schedule "s" in queue "sms"`},
		} {
			c.Do("%s", step[0])
			time.Sleep(2 * time.Second) // Schedules tick meanwhile.
			if step[1] != "" {
				want = append(want, "local: "+step[1])
			}
		}
		live.Equal(t, "the log", auditLines(t, db, 0), want)

		c.Do("GET /v1/audit?limit=2").Is(200, `"id":"1"`, `"via":"http","from":"127.0.0.1"`, `"next":"2"`)
		c.Do("GET /v1/audit?limit=1&cursor=4").Is(200, `"id":"5"`, `"changes":{"concurrency":"unset"`)
		c.Do("GET /v1/audit?limit=1&cursor=5&newest").Is(200, `"id":"4"`, `"jobs":"1-2,4","count":3`)
		live.Equal(t, "the last page", c.Do("GET /v1/audit?job=2").Is(200, `"id":"4"`).Get("next"), "")
		c.Do("GET /v1/audit?by=ann").Is(200, `{"entries":[]}`)
		c.Do("GET /v1/audit?key=").Is(422)
	})
}

func TestAnErasureLeavesItsEntryAndNotTheKey(t *testing.T) {
	for name, erase := range map[string]func(world){
		"a route":        func(w world) { w.as("admin").Do("POST /v1/tenants/acme/erase").Is(200) },
		"package remote": func(w world) { must(weir.New(w.open("admin"), nil).EraseTenant(w.T.Context(), "acme")) },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.as("admin").Do(`PUT /v1/schedules/export:acme {"cron":"@yearly","job":{"kind":"mail","key":"acme"}}`).Is(200)
			w.as("acme").Do("POST /v1/jobs/1/cancel").Is(204)
			w.as("admin").Do("GET /v1/audit?job=1").Is(200, `"by":"acme-api"`, `"by_tenant":true`)
			erase(w)

			for record, err := range store.RecordsWithPrefix(t.Context(), store.Of(w.db), store.InternalPrefix) {
				if text := record.Name + string(record.Value); err != nil || strings.Contains(text, "acme") {
					t.Errorf("after an erasure by %s there is %q, or %v", name, text, err)
				}
			}
			live.Equal(t, name, auditLines(t, w.db, 3), []string{
				`ann: set schedule "nightly" of key "globex" in queue "mail" cron=@yearly kind=mail missed=latest overlap=allow zone=UTC`,
				"ann: set schedule of an erased tenant",
				": cancel job 1 of an erased tenant",
				"ann: set tenant (erased)",
				"ann: delete schedule of an erased tenant",
				"ann: delete 2 jobs of an erased tenant 1-2",
				"ann: set tenant (erased)",
				"ann: erase tenant (erased) jobs=2",
			})
		})
	}
}

func TestNoTokenChangesTheAuditLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		ctx := t.Context()
		before := auditLines(t, w.db, 0)
		s := store.Of(w.open("admin"))
		job, events, _ := s.Get(ctx, 5)
		job.Seq = 0 // An archived job has no place in a lane.
		for record := range store.RecordsWithPrefix(ctx, s, store.InternalPrefix+"audit:") {
			deletion := store.Record{Name: record.Name, Version: record.Version}
			for _, swap := range []store.Swap{record.Next(), deletion.Next()} {
				_, swapErr := s.Swap(ctx, []store.Swap{swap}, nil)
				_, restoreErr := s.Restore(ctx, swap, []store.ArchivedJob{{Job: job, History: events}})
				if !errors.Is(swapErr, weir.ErrDenied) || !errors.Is(restoreErr, weir.ErrDenied) {
					t.Errorf("%q: got %v and %v", record.Name, swapErr, restoreErr)
				}
			}
		}
		live.Equal(t, "the log", auditLines(t, w.db, 0), before)
		live.Equal(t, "its entries", len(before), 4)
	})
}

func TestOnlyAnUnconfinedAdminReadsTheAuditLog(t *testing.T) {
	as := withTokens(t)
	for name, want := range map[string]int{"admin": 200, "confined": 403, "read": 403, "work": 403} {
		as(name).Do("GET /v1/audit").Is(want)
	}
}

func TestTheAccessLogHasNoSecretAndNoQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		c, _ := serve(t, server.Config{
			Tokens:    must(server.ParseTokens(worldTokens)),
			AccessLog: slog.New(slog.NewTextHandler(&log, nil)),
		})
		c.With("Authorization", "Bearer "+secretOf("acme")).Do("GET /v1/jobs?unique=private").Is(200)
		c.With("Authorization", "Bearer "+secretOf("nobody")).Do("DELETE /v1/jobs/1%%0A").Is(401)

		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		for i := range lines {
			_, lines[i], _ = strings.Cut(lines[i], "msg=request ")
		}
		live.Equal(t, "the log", lines, []string{
			"method=GET path=/v1/jobs status=200 bytes=12 seconds=0 from=127.0.0.1 by=acme-api key=acme",
			`method=DELETE path="/v1/jobs/1\n" status=401 bytes=147 seconds=0 from=127.0.0.1`,
		})
	})
}

func TestAnAdminsWorkerDeletesTheEntriesThatHaveExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memory.New()
		w := world{Client: api.Client{T: t, Handler: must(server.New(db, &server.Config{Tokens: must(server.ParseTokens(worldTokens))}))}}
		w.as("admin").Do(`PATCH /v1/queues/old {"paused":true}`).Is(200)
		time.Sleep(audit.KeepFor - time.Hour)
		w.as("admin").Do(`PATCH /v1/queues/new {"paused":true}`).Is(200)
		time.Sleep(2 * time.Hour)
		must(schedule.NewTicker(store.Of(w.open("admin")), event.NewReporter(slog.Default(), nil)).Tick(t.Context()))
		live.Equal(t, "the log", auditLines(t, db, 0), []string{`ann: set queue "new" paused=true`})
	})
}
