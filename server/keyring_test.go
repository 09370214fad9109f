package server_test

import (
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
)

func TestARevokedTokensWaitsAndStreamsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admin := func(name string, queues ...string) server.Token {
			return server.Token{Secret: secretOf(name), Roles: []server.Role{server.Admin}, Queues: queues}
		}
		c, _ := serve(t, server.Config{Tokens: []server.Token{admin("kept"), admin("revoked"), admin("changed")}})
		s := c.Handler.(*server.Server)
		as := func(name string) api.Client { return c.With("Authorization", "Bearer "+secretOf(name)) }
		start := func(name, format string, args ...any) chan api.Answer {
			answer := make(chan api.Answer, 1)
			go func() { answer <- as(name).Do(format, args...) }()
			synctest.Wait()
			return answer
		}
		lease := as("kept").Do(`POST /v1/leases {"queues":["idle"]}`).Get("lease")
		submit := start("revoked", `POST /v1/jobs?wait=5m {"kind":"q"}`)
		wait := start("revoked", "GET /v1/jobs/1?wait=5m")
		worker := start("revoked", `POST /v1/exchange?wait=5m {"lease":%q,"seq":1}`, lease)
		events := start("revoked", "GET /v1/events?job=1")
		notices := start("revoked", "GET /v1/store/watch?topic=work&queue=q")
		changed := start("changed", "GET /v1/jobs/1?wait=5m")
		kept := start("kept", "GET /v1/jobs/1?wait=5m")

		live.WantError(t, s.SetTokens(nil), "there are none")
		live.WantError(t, s.SetTokens([]server.Token{admin("new"), {Secret: "short"}}), "token 2")
		as("revoked").Do("GET /v1/stats").Is(200)
		as("new").Do("GET /v1/stats").Is(401)

		must(0, s.SetTokens([]server.Token{admin("kept"), admin("changed", "other"), admin("new")}))
		synctest.Wait()
		live.Equal(t, "ended", []int{len(submit), len(wait), len(worker), len(events), len(notices), len(changed), len(kept)}, []int{1, 1, 1, 1, 1, 1, 0})
		(<-submit).Is(201, `{"id":"1","outcome":"added"}`)
		(<-wait).Is(401)
		(<-worker).Is(401)
		(<-changed).Is(503, "has changed")
		as("revoked").Do("GET /v1/stats").Is(401)
		as("changed").Do("GET /v1/jobs/1?wait=1s").Is(404)
		as("new").Do("POST /v1/jobs/1/cancel").Is(204)
		(<-kept).Is(200, "cancelled")
	})
}
